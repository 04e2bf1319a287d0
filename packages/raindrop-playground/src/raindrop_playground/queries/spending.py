"""What each cohort of calls cost, and how much of that went on its list of tools."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from raindrop_playground.prices import Prices, read_billing
from raindrop_playground.prices.rates import HALF_HOUR_NS
from raindrop_playground.queries.finding import Groups
from raindrop_playground.store.engine import DAY_NS, Bill, Engine, Group, Selection


class Spent(Struct):
    priced_calls: int = 0
    dollars: float = 0
    tool_tokens: int = 0  # never more, for any call, than the input tokens that it reports
    tool_dollars: float = 0
    lacks_price: bool = False  # It has calls that report their usage, and whose price is unknown.


def spending(engine: Engine, prices: Prices, selection: Selection, groups: Groups) -> dict[int, Spent]:
    """By the key of each of `groups`, which are those of the selection."""
    origins = {group.key: group.origin for group, _ in groups}
    found = {key: Spent() for key in origins}
    for bill in _bills(engine, prices, selection, groups):
        if not (spent := found.get(bill.cohort)):  # It was written after the groups were read.
            continue
        spent.tool_tokens += bill.tool_tokens
        if bill.tokens.input_tokens is None:
            continue
        if not (sheet := prices.sheet(origins[bill.cohort], bill.billing)):
            spent.lacks_price = True
            continue
        rates = sheet.rates(bill.start_ns, bill.tokens.input_tokens / bill.calls)
        spent.priced_calls += bill.calls
        spent.dollars += rates.of_calls(bill.tokens, read_billing(bill.billing)[0], bill.calls)
        written = bill.tools_read_or_written - bill.tools_read
        written_1h = min(bill.tools_read_or_written_1h - bill.tools_read, written)
        spent.tool_dollars += rates.of_input(bill.tool_tokens, bill.tools_read, written, written_1h)
    return found


def _bills(engine: Engine, prices: Prices, selection: Selection, groups: Groups) -> Iterator[Bill]:
    """Summed by the day, or by the half hour for a model that has off-peak prices."""
    periods = defaultdict[int, list[Group]](list)
    for group, _ in groups:
        sheet = prices.sheet(group.origin)
        periods[HALF_HOUR_NS if sheet and sheet.varies_within_a_day else DAY_NS].append(group)
    for period_ns, some in periods.items():
        part = replace(selection, cohorts=[group.key for group in some]) if len(periods) > 1 else selection
        yield from engine.bills(part, some, period_ns)
