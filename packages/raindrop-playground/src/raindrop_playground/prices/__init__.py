"""What calls cost: by the user's own prices, or else by those of genai-prices. Nothing here uses the network."""

import functools
import os
import time
from collections.abc import Iterable
from pathlib import Path

from raindrop.records import attributes as names
from raindrop.tools.jsonio import loads
from raindrop_playground.prices.own import read_prices
from raindrop_playground.prices.rates import Sheet
from raindrop_playground.prices.remembered import published_sheet
from raindrop_playground.store.engine import CallRow, Origin, Tokens

type Terms = tuple[tuple[str, str], ...]


class Prices:
    """A cost is None where the price or the usage is unknown."""

    def __init__(self, file: str | os.PathLike[str] | None = None) -> None:
        """The file of the user's own prices is by default `RAINDROP_PRICES`. It is read on first use."""
        given = file or os.environ.get("RAINDROP_PRICES")
        self._file = Path(given).expanduser().absolute() if given else None

    def estimate(
        self, provider: str | None, models: list[str | None], input_tokens: int, output_tokens: int
    ) -> float | None:
        """Of one call made now, with no cache. `models` holds the model's name in a response, then in the request."""
        sheet = self._sheet(provider, models, ())
        tokens = Tokens(input_tokens, output_tokens, None, None, None, None)
        return rounded(sheet.rates(time.time_ns(), input_tokens).of_calls(tokens, {})) if sheet else None

    def of_call(self, row: CallRow) -> float | None:
        if row.tokens.input_tokens is None or not (sheet := self.sheet(row.origin, row.billing)):
            return None
        rates = sheet.rates(row.start_ns, row.tokens.input_tokens)
        return rounded(rates.of_calls(row.tokens, read_billing(row.billing)[0]))

    def sheet(self, origin: Origin, billing: str | None = None) -> Sheet | None:
        return self._sheet(origin.provider, [origin.response_model, origin.model], read_billing(billing)[1])

    def _sheet(self, provider: str | None, models: list[str | None], terms: Terms) -> Sheet | None:
        if provider == "aws.bedrock":  # Only the request's name tells of a region, which changes the price.
            models = models[::-1]
        for model in filter(None, models):
            if sheet := self._own.get(model.lower()):
                return sheet
        for model in filter(None, models):
            if sheet := published_sheet(provider, model, terms):
                return sheet
        return None

    @functools.cached_property
    def _own(self) -> dict[str, Sheet]:
        return read_prices(self._file) if self._file else {}


@functools.lru_cache(maxsize=1024)
def read_billing(billing: str | None) -> tuple[dict[str, int], Terms]:
    """The counts and the terms in a call's column `billing`."""
    values = {name.removeprefix(names.BILLING): str(value) for name, value in loads(billing or "{}").items()}
    counts = {name: int(value) for name, value in values.items() if value.isdecimal() and len(value) < 13}
    return counts, tuple(sorted((name, value) for name, value in values.items() if name not in counts))


def total(costs: Iterable[float | None]) -> tuple[float | None, int]:
    """The sum of the costs that are known, which is None if there are only others; and how many it leaves out."""
    listed = list(costs)
    known = [cost for cost in listed if cost is not None]
    return rounded(sum(known)) if known or not listed else None, len(listed) - len(known)


def rounded(dollars: float) -> float:
    """Without the noise of binary fractions, which JSON would show."""
    return round(float(dollars), 12)
