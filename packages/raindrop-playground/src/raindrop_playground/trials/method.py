"""Which requests a trial sends, and what it concludes. docs/trials.md gives the reasoning. Nothing here does I/O.

Each test looks only at runs that were sent after its calls were picked, so picking the odd ones out cannot bias it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from raindrop_playground.trials.evidence import Arm, Evidence, commonest, meets
from raindrop_playground.trials.results import Answer, CallResult, Stage
from raindrop_playground.trials.statistics import chance_of_drop

ALPHA = 0.05  # the most often that a harmless change may fail
RUNS: dict[Stage, tuple[int, int]] = {"screen": (0, 1), "probe": (1, 3), "retest": (4, 4), "confirm": (8, 8)}
"""How many times each stage sends a call unchanged, and how many times changed."""
MOST_SUSPECTS = 5

_POOLED_SHARE = 0.5  # of `ALPHA`; the rest is for confirming single calls
_CLEAR = 0.75  # a difference between the arms that stands out, such as four runs of four against one

type Request = tuple[Evidence, Arm]
type Send = Callable[[Stage, list[Request]], None]
"""Adds an answer to the evidence for each request, unless the trial is stopped first."""


class Finding(NamedTuple):
    result: CallResult
    detail: str = ""
    harmed: bool = False


class Judgement(NamedTuple):
    p: float
    findings: dict[Evidence, Finding]  # a call that is unfinished has none


def conduct(calls: Sequence[Evidence], send: Send) -> None:
    def run(stage: Stage, chosen: list[Evidence]) -> None:
        send(stage, [(call, arm) for call in chosen for arm in _turns(stage)])

    run("screen", [call for call in calls if call.met_as_recorded])
    run("probe", [call for call in calls if any(each.refused for each in call.of("changed", "screen"))])
    run("retest", [call for call in calls if _needs_retest(call)])
    run("confirm", _suspects(calls))


def judge(calls: Sequence[Evidence], *, require_fixed: bool = False) -> Judgement:
    """It may be asked at any time, and concludes only what the runs so far show."""
    suspects = _suspects(calls)
    chances = {
        call: chance_of_drop([call.table(call.baseline, "confirm")]) * len(suspects) / (1 - _POOLED_SHARE)
        for call in suspects
        if _is_done(call, "confirm")
    }
    p = min(_pooled_chance(calls), *chances.values(), 1.0)
    drops = {call: call.table(call.baseline, "retest", "confirm").drop for call in calls if _is_done(call, "retest")}
    harmed = {call for call, chance in chances.items() if chance <= ALPHA}
    if p <= ALPHA:
        # The harm may be spread so thinly that no call stands out, and then the worst ones are named.
        least = min(_CLEAR, max(drops.values()))
        harmed |= {call for call, drop in drops.items() if drop >= least and drop > 0}
    findings = {}
    for call in calls:
        last: Stage = "confirm" if call in suspects else "retest" if _needs_retest(call) else "screen"
        if finding := _harm(call) if call in harmed else _finding(call, last):
            required = require_fixed and finding.result == "unfixed"
            findings[call] = finding._replace(harmed=True) if required else finding
    return Judgement(p, findings)


def _turns(stage: Stage) -> Iterator[Arm]:
    """The arms alternate, so that a provider's bad minute falls on both."""
    unchanged, changed = RUNS[stage]
    for turn in range(changed):
        if turn < unchanged:
            yield "unchanged"
        yield "changed"


def _needs_retest(call: Evidence) -> bool:
    return not call.met_as_recorded or (call.departed and not _is_always_refused(call))


def _is_always_refused(call: Evidence) -> bool:
    changed = call.runs["changed"]
    return len(changed) > RUNS["probe"][1] and all(run.refused for run in changed)


def _is_done(call: Evidence, stage: Stage) -> bool:
    """Whether the stage's runs are all in, with no more than a quarter of either arm lost to errors."""
    usable = len(call.usable("unchanged", stage)), len(call.usable("changed", stage))
    return _is_sent(call, stage) and all(got >= runs * 3 / 4 for got, runs in zip(usable, RUNS[stage], strict=True))


def _is_sent(call: Evidence, stage: Stage) -> bool:
    return (len(call.of("unchanged", stage)), len(call.of("changed", stage))) == RUNS[stage]


def _pooled_chance(calls: Sequence[Evidence]) -> float:
    """Calls that could be fixed are left out, so that a fix never cancels a break."""
    pooled = (call for call in calls if call.met_as_recorded and _is_done(call, "retest"))
    return chance_of_drop(call.table(call.reference, "retest") for call in pooled) / _POOLED_SHARE


def _suspects(calls: Sequence[Evidence]) -> list[Evidence]:
    """Calls that look harmed though the calls together do not. Noise in the others can drown out one broken call."""
    if _pooled_chance(calls) <= ALPHA:
        return []
    drops = {call: call.table(call.baseline, "retest").drop for call in calls if _is_done(call, "retest")}
    return sorted((call for call in drops if drops[call] >= _CLEAR), key=lambda call: -drops[call])[:MOST_SUSPECTS]


def _harm(call: Evidence) -> Finding:
    if _is_always_refused(call):
        return Finding("failed", str(call.runs["changed"][0].error), harmed=True)
    baseline = call.baseline
    result: CallResult = "changed" if call.expected is None else "broken"
    return Finding(result, f"{baseline.label} -> {_instead(call, baseline)}", harmed=True)


def _instead(call: Evidence, reference: Answer) -> str:
    """What the changed request did most often when it departed."""
    return commonest(run for run in call.usable("changed", "retest", "confirm") if not meets(run, reference)).label


def _finding(call: Evidence, last: Stage) -> Finding | None:
    """For a call that the tests did not find harmed. `last` is the last stage that it needs."""
    unchanged, changed = call.runs["unchanged"], call.runs["changed"]
    if _is_always_refused(call) and (last != "retest" or _is_sent(call, last)):
        if not unchanged:
            return None
        if any(run.error is None for run in unchanged):
            return _harm(call)
        return Finding("failed", str(changed[0].error))
    if not _is_sent(call, last):
        return None
    if not _is_done(call, last):
        return Finding("failed", next(run.error for run in changed + unchanged if run.error and not run.refused))
    if last == "screen":
        return Finding("same")

    reference, table = call.reference, call.table(call.reference, "retest", "confirm")
    if not call.met_as_recorded:
        if -table.drop >= _CLEAR:
            before = commonest(call.usable("unchanged", "retest"))
            return Finding("fixed", f"{before.label} -> {reference.label}")
        if table.changed_met < table.changed_runs * _CLEAR:
            return Finding("unfixed", f"{_instead(call, reference)} in place of {reference.label}")
    return Finding(
        "noisy",
        f"{reference.label} in {table.unchanged_met} of {table.unchanged_runs} runs without the change, "
        f"and {table.changed_met} of {table.changed_runs} with it",
    )
