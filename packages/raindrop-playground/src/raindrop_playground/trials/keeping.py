"""The trials that a store keeps."""

import msgspec

from raindrop.tools.jsonio import loads
from raindrop_playground.queries import Store
from raindrop_playground.trials.results import Result, Summary


def kept(store: Store, limit: int = 50) -> list[Summary]:
    """Newest first."""
    return [msgspec.convert(loads(summary), Summary) for summary in store.trial_summaries(limit)]


def load(store: Store, id: str = "last") -> Result:
    """The id may be a unique prefix."""
    summary, calls = store.trial(id)
    return msgspec.convert(loads(summary) | {"calls": loads(calls)}, Result)
