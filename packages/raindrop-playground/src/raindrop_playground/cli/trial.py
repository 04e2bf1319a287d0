"""`raindrop trial`."""

__lazy_modules__ = [
    "raindrop_playground.cli.progress",
    "raindrop_playground.prices.wording",
    "raindrop_playground.queries",
    "raindrop_playground.trials",
    "raindrop_playground.trials.results",
]

import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from raindrop_playground.cli import changes
from raindrop_playground.cli.common import AsJson, Db, fail, open_db
from raindrop_playground.cli.filters import filtered
from raindrop_playground.cli.progress import progress_bar
from raindrop_playground.cli.trials import Reports, check_reports, present
from raindrop_playground.prices.wording import dollars, left_out
from raindrop_playground.queries import Filter
from raindrop_playground.text.terminal import counted, notice, print_json, safe, say
from raindrop_playground.trials import Change, Estimate, Plan, Trial, plan
from raindrop_playground.trials.results import EXIT_STATUS, Stage

_MOST_LINES = 5  # of reasons for skipping, and of notes
_STAGES: "dict[Stage | None, str]" = {
    "probe": "Checking refusals",
    "retest": "Retesting departures",
    "confirm": "Confirming",
}


@filtered
@changes.changing
def trial(
    filter: "Filter",
    *,
    change: "Change",
    cases: Annotated[
        str | None, typer.Option(metavar="FILE", help="Take the calls from an export, and use no store.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="Try at most this many calls.")] = 100,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Send this many requests at a time.")] = 8,
    max_requests: Annotated[int | None, typer.Option(min=0, help="Never send more, retries included.")] = None,
    require_fixed: Annotated[
        bool, typer.Option("--require-fixed", help="Fail if a call still misses its expectation, as CI should.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Spend without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the estimate and send nothing.")] = False,
    reports: Reports = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Try a change on recorded calls, and tell what it alters from noise. Your tools are never run.

    Exits 0 for a pass, 1 if the change does harm, and 2 if the trial is inconclusive.
    """
    if not change.describe():
        fail("give a change to try, such as --edit FILE, --add FILE, --without TOOL, --only-called or --model NAME")
    check_reports(reports)
    with progress_bar() as show:
        chosen = plan(
            change,
            open_db(db) if cases is None else cases,
            filter,
            limit,
            require_fixed=require_fixed,
            progress=lambda count: show("Choosing calls", count, limit),
        )
    if dry_run and as_json:
        print_json(chosen.estimate)
    for line in _estimate_lines(chosen.estimate, max_requests):
        say(safe(line), err=as_json or not dry_run)
    if dry_run:
        raise typer.Exit(0 if chosen.cases else EXIT_STATUS["inconclusive"])
    if chosen.cases and not yes:
        _ask()
    result = _run(chosen, concurrency, max_requests).result()
    if chosen.cases and not (cases or result.kept):
        notice("warning: the store cannot be written, so this trial is not kept")
    present(result, db, as_json, reports)
    raise typer.Exit(EXIT_STATUS[result.verdict])


def _estimate_lines(estimate: "Estimate", max_requests: int | None) -> Iterator[str]:
    yield f"The change: {'; '.join(estimate.change)}"
    passed_over = {"not touched by the change": estimate.untouched, "identical to another": estimate.duplicates}
    expected = f", {estimate.expected:,} with an expectation" if estimate.expected else ""
    yield f"Calls: {estimate.calls:,} of {estimate.matched:,}{expected}"
    yield from (f"  {count:,} left out: {why}" for why, count in passed_over.items() if count)
    skipped = [f"  {count:,} skipped: {changes.with_options(why)}" for why, count in estimate.skipped.items()]
    for lines in (skipped, [f"  note: {note}" for note in estimate.notes]):
        yield from lines[:_MOST_LINES]
        if lines[_MOST_LINES:]:
            yield f"  and {len(lines) - _MOST_LINES:,} more of other kinds, which --json lists"
    if not estimate.calls:
        return
    if estimate.tokens_saved > 0:
        yield f"The shorter list saves about {counted(estimate.tokens_saved, 'token')} a call."
    most = estimate.most_requests if max_requests is None else min(estimate.most_requests, max_requests)
    yield f"Requests: {estimate.requests:,}, and 8 more for each call that departs; at most {most:,}"
    for spend in estimate.usage:
        tokens = f"about {spend.input_tokens:,} tokens in and {spend.output_tokens:,} out"
        yield f"  {spend.requests:,} to {spend.model} ({spend.provider}): {tokens}"
    if estimate.cost_usd is None:
        yield "Cost: unknown. Give your prices in RAINDROP_PRICES."
    else:
        unpriced = left_out(sum(spend.unpriced_requests for spend in estimate.usage), "request")
        highest = estimate.cost_usd * most / estimate.requests
        yield f"Cost: about {dollars(estimate.cost_usd)}{unpriced}; about {dollars(highest)} for {most:,} requests"
    if most < estimate.requests:
        yield "warning: --max-requests is too low for this trial to pass. Raise it, or lower --limit."


def _ask() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        fail("a trial spends money, and there is no terminal to ask on. Give --yes, or --dry-run")
    say("Send them? [y/N] ", err=True, nl=False)  # Typer's own prompt writes to stdout, and exits 1 as a failure does.
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        notice("Nothing was sent.")
        raise typer.Exit(EXIT_STATUS["inconclusive"])


def _run(chosen: "Plan", concurrency: int, max_requests: int | None) -> "Trial":
    running = Trial(chosen, concurrency=concurrency, max_requests=max_requests)
    try:
        with progress_bar() as show:
            while not running.wait(0.1):
                show(_STAGES.get(running.stage, "Sending"), running.answered, running.answered + running.waiting)
    except KeyboardInterrupt:
        running.stop()
    return running
