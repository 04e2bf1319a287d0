"""`raindrop calls`, `show`, `why`, `tools` and `prune`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from raindrop_playground.cli.common import (
    AsJson,
    Db,
    counted,
    notice,
    open_db,
    print_json,
    print_json_array,
    safe,
    say,
    table,
)
from raindrop_playground.cli.filters import TIME, filtered

if TYPE_CHECKING:
    from raindrop_playground.queries import Filter, Store

_TABLE_ROWS = 50


@filtered
def calls(
    filter: "Filter",
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=0, help=f"The latest N; 0 for all. Default: {_TABLE_ROWS}, or all in JSON."),
    ] = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List model calls, oldest first."""
    from raindrop_playground.cli.render import print_calls

    store = open_db(db)
    latest = _TABLE_ROWS if limit is None and not as_json else limit
    page = store.calls(filter, latest or 1)
    found = reversed(page.items) if latest else store.every_call(filter)
    if as_json:
        print_json_array(found)
    elif page.items:
        print_calls(found)
    if not page.items:
        _explain_nothing(store)
    elif page.next and latest != limit:
        notice(f"These are the latest {latest}; --limit 0 lists all.")


def show(
    id: Annotated[str, typer.Argument(metavar="[ID]", help="A call's id, a unique prefix of it, or last.")] = "last",
    full: Annotated[bool, typer.Option("--full", help="Print every message and definition whole.")] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Show one call: its tools, messages and answer."""
    from raindrop_playground.cli.render import print_call

    call = open_db(db).call(id)
    if as_json:
        print_json(call)
    else:
        print_call(call, full)


@filtered
def why(
    filter: "Filter",
    name: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    verdict: Annotated[
        str | None,
        typer.Option(help="List only calls that are: called, not_called, barred, not_offered, catalog_only, unknown."),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="List the latest N calls; 0 for all.")] = 20,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Did the model not have a tool, or not use it?"""
    from raindrop_playground.cli.render import call_cells
    from raindrop_playground.queries.verdicts import VERDICTS

    store = open_db(db)
    found = store.why(name, filter, verdict, limit or sys.maxsize)
    found.calls.reverse()
    if as_json:
        print_json(found)
    elif found.total:
        say(f"{safe(found.tool)} in {counted(found.total, 'call')}", bold=True)
        width = len(f"{found.total:,}")
        for each, count in found.counts.items():
            say(f"  {count:>{width},}  {VERDICTS[each]}", dim=not count)
            for reason in found.reasons:
                if reason.verdict == each and reason.reason:
                    say(f"  {'':>{width}}    {reason.count:,}: {safe(reason.reason)}")
        if found.calls:
            say()
            rows = ([*call_cells(call), VERDICTS[call.verdict]] for call in found.calls)
            table(("id", "time", "model", "called", "verdict"), rows)
    if not found.total:
        _explain_nothing(store)
    if found.next:
        notice(f"The list holds the latest {len(found.calls)}; see --verdict and --limit.")
    if found.tool != name:
        notice(f"Answers name a tool without its namespace, so this counts every tool named {found.tool}.")
    if found.similar:
        notice(f"No call has a tool named {name}. Did you mean {' or '.join(found.similar)}?")


@filtered
def tools(
    filter: "Filter",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Show what each tool cost and how it was used."""
    store = open_db(db)
    usage = store.tools(filter)
    if as_json:
        print_json(usage)
    elif usage.calls:
        columns = {"offered": "offered", "listed": "listed only", "called": "called", "invalid_arguments": "invalid"}
        columns |= {"versions": "versions", "estimated_tokens_each": "est. tokens each"}
        columns |= {"estimated_tokens": "est. tokens spent"}
        if not any(row.listed for row in usage.tools):
            del columns["listed"]
        rows = ([row.name, *(f"{getattr(row, field):,}" for field in columns)] for row in usage.tools)
        table(("tool", *columns.values()), rows, right=range(1, 9))
        unknown = f" ({usage.unknown_calls:,} with unknown tools)" if usage.unknown_calls else ""
        say(f"\n{counted(usage.calls, 'call')}{unknown} spent an estimated {usage.estimated_tokens:,} tokens on tools.")
        for row in usage.tools:
            if row.never_offered:
                say(f"{safe(row.name)} was called {counted(row.never_offered, 'time')} without being offered.")
    if not usage.calls:
        _explain_nothing(store)


def prune(
    before: Annotated[str, typer.Option(metavar="TIME", help=f"The limit: {TIME}.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be deleted.")] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Delete the traces that ended before a time."""
    pruned = open_db(db).prune(before, dry_run=dry_run)
    if as_json:
        print_json(pruned)
    else:
        what = f"{counted(pruned.calls, 'call')} ({counted(pruned.spans, 'span')} in {counted(pruned.traces, 'trace')})"
        say(f"{'Would delete' if dry_run else 'Deleted'} {what}.")


def _explain_nothing(store: "Store") -> None:
    if store.calls(limit=1).items:
        notice("No call matches.")
    else:
        notice(f"No calls in {store.location}." + " Record some with: raindrop run app.py" * store.writable)
