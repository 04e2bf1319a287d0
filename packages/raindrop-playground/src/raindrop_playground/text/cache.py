"""The breaks of prompt caches, for people."""

from raindrop_playground.prices.wording import dollars, left_out
from raindrop_playground.queries.results import BreakCause, CacheReport
from raindrop_playground.text.calls import ID_LENGTH, clock, names_within
from raindrop_playground.text.terminal import counted, notice, safe, say, table


def print_cache(report: CacheReport) -> None:
    if report.total:
        _print_breaks(report)
    else:
        say(f"Tools broke no cache in {counted(report.calls - report.unknown_calls, 'call')}.")
    if report.unknown_calls:
        say(f"Left out: {counted(report.unknown_calls, 'call')} whose exact tools are unknown.")


def _print_breaks(report: CacheReport) -> None:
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


def _print_cause(cause: BreakCause) -> None:
    cost = "" if cause.cost_usd is None else f", {dollars(cause.cost_usd)}"
    calls = f"{counted(cause.count, 'call')} ({cause.confirmed:,} confirmed by usage)"
    say(f"\n{cause.cause}: {calls}, {cause.tokens:,} tokens{cost}", fg="yellow")
    if at_fault := cause.paths or cause.tools:
        say(f"  {safe(names_within(at_fault, 110))}")
    say(f"  {cause.advice}")
