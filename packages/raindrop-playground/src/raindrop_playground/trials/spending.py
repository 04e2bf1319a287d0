"""Adding up requests, tokens and dollars, for each model."""

from collections.abc import Iterable, Mapping
from copy import copy

from raindrop.providers import owner
from raindrop_playground.prices import rounded, total
from raindrop_playground.replay import Prepared
from raindrop_playground.trials.results import Spend


class Ledger:
    def __init__(self) -> None:
        self._spends: dict[tuple[str, str], Spend] = {}

    @property
    def usage(self) -> list[Spend]:
        return [copy(spend) for _, spend in sorted(self._spends.items())]

    @property
    def requests(self) -> int:
        return sum(spend.requests for spend in self._spends.values())

    def add(self, request: Prepared, usage: Mapping[str, int], cost: float | None) -> None:
        """One request. `usage` is as a replay's `done` event has it."""
        provider, model = owner(request.provider).name, request.model
        spend = self._spends.setdefault((provider, model), Spend(provider=provider, model=model))
        spend.requests += 1
        spend.input_tokens += usage.get("input_tokens", 0)
        spend.output_tokens += usage.get("output_tokens", 0)
        spend.cache_read_tokens += usage.get("cache_read.input_tokens", 0)
        spend.cache_write_tokens += usage.get("cache_write.input_tokens", 0)
        if cost is None:
            spend.unpriced_requests += 1
        else:
            spend.cost_usd = rounded((spend.cost_usd or 0) + cost)


def cost_of(usage: Iterable[Spend]) -> float | None:
    return total(spend.cost_usd for spend in usage)[0]
