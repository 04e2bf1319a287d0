"""What a model charges, as plain data, and the arithmetic on it."""

from collections.abc import Mapping

from msgspec import Struct

from raindrop_playground.store.engine import DAY_NS, Tokens

HALF_HOUR_NS = DAY_NS // 48  # Off-peak prices begin and end on the half hour.


class Rates(Struct, frozen=True, kw_only=True):
    """Dollars for one of each."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float
    reasoning: float
    request: float
    surcharges: dict[str, float]  # by the name of a count under `raindrop.billing.`, on top of the rates above

    @classmethod
    def from_prices(cls, prices: Mapping[str, float]) -> "Rates":
        """The keys are those of genai-prices. A kind of token without a price has that of the kind it is part of."""

        def each(kind: str, otherwise: float) -> float:
            return prices[f"{kind}_mtok"] / 1e6 if f"{kind}_mtok" in prices else otherwise

        input, output = each("input", 0), each("output", 0)
        read, write = each("cache_read", input), each("cache_write", input)
        audio = each("input_audio", input) - input
        return cls(
            input=input,
            cache_read=read,
            cache_write=write,
            cache_write_1h=each("cache_write_1h", write),
            output=output,
            reasoning=each("output_reasoning", output),
            request=prices.get("requests_kcount", 0) / 1000,
            surcharges={
                "input_audio_tokens": audio,
                "cache_audio_read_tokens": each("cache_audio_read", read + audio) - (read + audio),
                "output_audio_tokens": each("output_audio", output) - output,
                "output_image_tokens": each("output_image", output) - output,
                "web_searches": prices.get("web_searches_kcount", 0) / 1000,
                "unbilled_input_tokens": -input,
                "unbilled_output_tokens": -output,
            },
        )

    def of_input(self, tokens: int, read: int = 0, written: int = 0, written_1h: int = 0) -> float:
        """`read` and `written` are among the tokens, and `written_1h` among those written."""
        fresh = (tokens - read - written) * self.input
        writes = (written - written_1h) * self.cache_write + written_1h * self.cache_write_1h
        return fresh + read * self.cache_read + writes

    def of_calls(self, tokens: Tokens, counts: Mapping[str, int], calls: int = 1) -> float:
        """`tokens` are summed over the calls, and `counts` are those of each."""
        written, output = tokens.cache_write_tokens or 0, tokens.output_tokens or 0
        written_1h, reasoning = (
            min(tokens.cache_write_1h_tokens or 0, written),
            min(tokens.reasoning_tokens or 0, output),
        )
        prompts = self.of_input(tokens.input_tokens or 0, tokens.cache_read_tokens or 0, written, written_1h)
        answers = (output - reasoning) * self.output + reasoning * self.reasoning
        fees = self.request + sum(count * self.surcharges.get(name, 0) for name, count in counts.items())
        return prompts + answers + calls * fees


class Tier(Struct, frozen=True):
    above: int  # A call whose input is longer than this pays these rates for all of its tokens.
    rates: Rates


class Period(Struct, frozen=True):
    start_ns: int
    times_of_day: list[list[Tier]]  # one for the whole day, or one for each half hour from midnight UTC


class Sheet(Struct, frozen=True):
    """All the prices that one model has had. Periods and tiers are in rising order, from zero."""

    periods: list[Period]

    @classmethod
    def flat(cls, rates: Rates) -> "Sheet":
        return cls([Period(0, [[Tier(0, rates)]])])

    @property
    def varies_within_a_day(self) -> bool:
        return any(len(period.times_of_day) > 1 for period in self.periods)

    def rates(self, start_ns: int, input_tokens: float) -> Rates:
        times = self.periods[0].times_of_day
        for period in self.periods:
            if period.start_ns <= start_ns:
                times = period.times_of_day
        tiers = times[start_ns // HALF_HOUR_NS % len(times)]
        rates = tiers[0].rates
        for tier in tiers:
            if tier.above < input_tokens:
                rates = tier.rates
        return rates
