"""`raindrop cache`."""

__lazy_modules__ = ["raindrop_playground.cli.render", "raindrop_playground.prices.wording"]

from typing import TYPE_CHECKING, Annotated

import typer

from raindrop_playground.cli.common import (
    AsJson,
    Db,
    counted,
    notice,
    open_db,
    print_json,
    progress,
    safe,
    say,
    suggest,
    table,
)
from raindrop_playground.cli.filters import filtered
from raindrop_playground.cli.reading import explain_nothing
from raindrop_playground.cli.render import ID_LENGTH, clock, names_within
from raindrop_playground.prices.wording import dollars, left_out

if TYPE_CHECKING:
    from raindrop_playground.queries import Filter
    from raindrop_playground.queries.results import BreakCause, CacheReport

_TABLE_ROWS = 10


@filtered
def cache(
    filter: "Filter",
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=0, help=f"The costliest N; 0 for all. Default: {_TABLE_ROWS}; all in JSON."),
    ] = None,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit with 1 if tools broke a cache.")] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Find the changes of tools that broke a prompt cache, and their cost."""
    store = open_db(db)
    most = _TABLE_ROWS if limit is None and not as_json else limit
    report = store.cache(filter, most or None, progress("Read", "call"))
    if as_json:
        print_json(report)
    elif report.calls:
        print_cache(report)
    if not report.calls:
        explain_nothing(store)
    if report.breaks and not as_json:
        worst = report.breaks[0]
        ids = f"{worst.previous[:ID_LENGTH]} {worst.call[:ID_LENGTH]}"
        suggest(db, f"show {worst.call[:ID_LENGTH]}" if worst.cause in ("choice", "key_order") else f"diff {ids}")
    if exit_code and report.total:
        raise typer.Exit(1)
    if exit_code and report.calls == report.unknown_calls:  # A check that saw nothing must not pass.
        notice("error: there is no call to check")
        raise typer.Exit(2)


def print_cache(report: "CacheReport") -> None:
    if report.total:
        _print_breaks(report)
    else:
        say(f"Tools broke no cache in {counted(report.calls - report.unknown_calls, 'call')}.")
    if report.unknown_calls:
        say(f"Left out: {counted(report.unknown_calls, 'call')} whose exact tools are unknown.")


def _print_breaks(report: "CacheReport") -> None:
    cost = f", which cost {dollars(report.cost_usd)} more{left_out(report.unpriced_calls)}" if report.cost_usd else ""
    broke = f"Tools broke the cache in {report.total:,} of {counted(report.calls, 'call')}"
    say(f"{broke}: {report.tokens:,} tokens were paid for again{cost}.", bold=True)
    for cause in report.causes:
        _print_cause(cause)
    say()
    rows = (
        (
            each.call[:ID_LENGTH],
            each.previous[:ID_LENGTH],
            clock(each.start),
            " and ".join([each.cause, *each.also]),
            each.evidence,
            f"{each.tokens:,}",
            dollars(each.cost_usd),
            names_within(each.paths or each.tools or ["-"], 50),
        )
        for each in report.breaks
    )
    table(("call", "previous", "time", "cause", "evidence", "tokens", "cost", "tools"), rows, right=(5, 6))
    if len(report.breaks) < report.total:
        notice(f"These are the costliest {len(report.breaks):,}; --limit 0 lists all.")


def _print_cause(cause: "BreakCause") -> None:
    cost = "" if cause.cost_usd is None else f", {dollars(cause.cost_usd)}"
    calls = f"{counted(cause.count, 'call')} ({cause.confirmed:,} confirmed by usage)"
    say(f"\n{cause.cause}: {calls}, {cause.tokens:,} tokens{cost}", fg="yellow")
    if at_fault := cause.paths or cause.tools:
        say(f"  {safe(names_within(at_fault, 110))}")
    say(f"  {cause.advice}")
