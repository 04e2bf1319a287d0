"""The trials that a store keeps."""

import msgspec

from raindrop.tools.jsonio import loads
from raindrop_playground.queries import BadQuery, Store
from raindrop_playground.trials.evidence import commonest
from raindrop_playground.trials.results import Answer, Result, Summary, TrialCall


def kept(store: Store, limit: int = 50) -> list[Summary]:
    """Newest first."""
    return [msgspec.convert(loads(summary), Summary) for summary in store.trial_summaries(limit)]


def load(store: Store, id: str = "last") -> Result:
    """The id may be a unique prefix."""
    summary, calls = store.trial(id)
    return msgspec.convert(loads(summary) | {"calls": loads(calls)}, Result)


def new_decision(call: TrialCall) -> Answer | None:
    """What a changed call now does most often, if that is something that an expectation can state."""
    if call.result != "changed":
        return None
    answer = commonest(call.changed)
    return None if answer.error is not None or answer.invalid or answer.called == call.recorded.called else answer


def accept(store: Store, result: Result, decision: str) -> list[TrialCall]:
    """Makes a decision, spelled as the trial reports it, the expectation of each call that changed to it."""
    changed = [(call, answer) for call in result.calls if (answer := new_decision(call)) is not None]
    chosen = [(call, answer) for call, answer in changed if answer.label == decision]
    if not chosen:
        others = ", ".join(sorted({repr(answer.label) for _, answer in changed}))
        raise BadQuery(f"no call of this trial changed to {decision!r}" + (f"; some did to {others}" if others else ""))
    for call, answer in chosen:
        store.expect(f"{call.trace_id}:{call.id}", answer.called)
    return [call for call, _ in chosen]
