"""Try a change on recorded calls, and tell what it alters from noise: `assert trials.run(change, "cases.jsonl")`."""

from raindrop_playground.queries import Filter
from raindrop_playground.replay import Change
from raindrop_playground.trials.keeping import accept, kept, load
from raindrop_playground.trials.planning import EVERYTHING, LIMIT, Calls, Plan, plan
from raindrop_playground.trials.reports import write_report
from raindrop_playground.trials.results import Answer, Estimate, Result, Summary, TrialCall
from raindrop_playground.trials.running import CONCURRENCY, Trial

__all__ = [
    "CONCURRENCY",
    "LIMIT",
    "Answer",
    "Change",
    "Estimate",
    "Plan",
    "Result",
    "Summary",
    "Trial",
    "TrialCall",
    "accept",
    "kept",
    "load",
    "plan",
    "run",
    "write_report",
]


def run(
    change: Change,
    calls: Calls,
    filter: Filter = EVERYTHING,
    limit: int = LIMIT,
    *,
    concurrency: int = CONCURRENCY,
    max_requests: int | None = None,
    require_fixed: bool = False,
) -> Result:
    """Spends money without asking. `calls` is a store or an exported file. The result is true only for a pass."""
    chosen = plan(change, calls, filter, limit, require_fixed=require_fixed)
    trial = Trial(chosen, concurrency=concurrency, max_requests=max_requests)
    try:
        trial.wait()
    finally:
        trial.stop()  # The wait may have ended in Ctrl+C, or in a test's timeout.
    return trial.result()
