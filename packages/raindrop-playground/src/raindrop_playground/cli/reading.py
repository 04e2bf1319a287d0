"""`raindrop calls`, `show`, `why`, `tools` and `prune`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from raindrop_playground.cli.common import AsJson, Db, counted, notice, open_db, print_json, safe, say, table

if TYPE_CHECKING:
    from raindrop_playground.queries import Filter, Store

_TIME = "an age (30m, 2h, 7d) or a date (2027-01-31T14:00)"
_TABLE_ROWS = 50

Since = Annotated[str | None, typer.Option(metavar="TIME", help=f"Calls from this time on: {_TIME}.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Calls before this time.")]
User = Annotated[str | None, typer.Option(metavar="ID", help="Calls for this user.")]
Conversation = Annotated[str | None, typer.Option(metavar="ID", help="Calls in this conversation.")]
Event = Annotated[str | None, typer.Option(metavar="NAME", help="Calls in interactions with this event name.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="Calls that asked for this model.")]
Provider = Annotated[str | None, typer.Option(metavar="NAME", help="Calls to this provider.")]
Tool = Annotated[str | None, typer.Option(metavar="NAME", help="Calls that list this tool or called it.")]
Called = Annotated[str | None, typer.Option(metavar="NAME", help="Calls that called this tool.")]
Trace = Annotated[str | None, typer.Option(metavar="ID", help="Calls in this trace: its id, a prefix, or last.")]


def calls(
    ctx: typer.Context,
    since: Since = None,
    until: Until = None,
    user: User = None,
    conversation: Conversation = None,
    event: Event = None,
    model: Model = None,
    provider: Provider = None,
    tool: Tool = None,
    called: Called = None,
    trace: Trace = None,
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=0, help=f"The latest N; 0 for all. Default: {_TABLE_ROWS}, or all in JSON."),
    ] = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List model calls, oldest first."""
    from raindrop.tools.jsonio import dumps
    from raindrop_playground.cli.render import print_calls

    store = open_db(db)
    page = store.calls(_filter(ctx), _TABLE_ROWS if limit is None and not as_json else limit or sys.maxsize)
    found = page.items[::-1]
    if as_json:  # a call to a line, as the whole may be hundreds of megabytes
        for index, call in enumerate(found):
            sys.stdout.buffer.write((",\n" if index else "[\n").encode() + dumps(call).encode())
        typer.echo(b"\n]" if found else b"[]")
    elif found:
        print_calls(found)
    if not found:
        _explain_nothing(store)
    elif page.next and limit is None:
        notice(f"These are the latest {len(found)}; --limit 0 lists all.")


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


def why(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    verdict: Annotated[
        str | None,
        typer.Option(help="List only calls that are: called, not_called, barred, not_offered, catalog_only, unknown."),
    ] = None,
    since: Since = None,
    until: Until = None,
    user: User = None,
    conversation: Conversation = None,
    event: Event = None,
    model: Model = None,
    provider: Provider = None,
    tool: Tool = None,
    called: Called = None,
    trace: Trace = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="List the latest N calls; 0 for all.")] = 20,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Did the model not have a tool, or not use it?"""
    from raindrop_playground.cli.render import call_cells
    from raindrop_playground.queries.verdicts import VERDICTS

    store = open_db(db)
    found = store.why(name, _filter(ctx), verdict, limit or sys.maxsize)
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
    if found.similar:
        notice(f"No call has a tool named {name}. Did you mean {' or '.join(found.similar)}?")


def tools(
    ctx: typer.Context,
    since: Since = None,
    until: Until = None,
    user: User = None,
    conversation: Conversation = None,
    event: Event = None,
    model: Model = None,
    provider: Provider = None,
    tool: Tool = None,
    called: Called = None,
    trace: Trace = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Show what each tool cost and how it was used."""
    store = open_db(db)
    usage = store.tools(_filter(ctx))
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
    before: Annotated[str, typer.Option("--before", "--older-than", metavar="TIME", help=f"The limit: {_TIME}.")],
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


def _filter(ctx: typer.Context) -> "Filter":
    from raindrop_playground.queries import Filter

    return Filter(**{name: value for name, value in ctx.params.items() if name in Filter.__struct_fields__})


def _explain_nothing(store: "Store") -> None:
    if store.calls(limit=1).items:
        notice("No call matches.")
    else:
        notice(f"No calls in {store.location}." + " Record some with: raindrop run app.py" * store.writable)
