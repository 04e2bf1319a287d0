"""How many tokens a change of tools kept a call from reading from the cache."""

from collections.abc import Callable

from msgspec import Struct

from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json, encode
from raindrop_playground.prices import Prices, rounded
from raindrop_playground.queries.cache.pairing import Pair, Step
from raindrop_playground.store.arguments import read_objects
from raindrop_playground.store.estimates import BYTES_PER_TOKEN, estimate_list
from raindrop_playground.store.prefixes import LONG

type Measure = Callable[[Step], "Opening"]

# An estimate of tokens may be off by these shares, so a loss within them proves nothing.
_DOUBT, _SCALED_DOUBT = 1 / 3, 1 / 10


class Opening(Struct, frozen=True):
    """Estimates for the parts of a prompt that stand before its conversation."""

    tools: int
    system: int
    scale: float  # by which the estimates were made to agree with the reported input tokens


def measure_opening(step: Step, attributes: Json) -> Opening:
    messages = read_objects(attributes.get(names.INPUT_MESSAGES))
    instructions = read_objects(attributes.get(names.SYSTEM))
    tools = _list_tokens(step)
    system = _text_tokens([*instructions, *(each for each in messages if each.get("role") == "system")])
    scale = (step.prompt.input_tokens or 0) / (tools + _text_tokens([*instructions, *messages]) or 1)
    if not (messages and 0.5 < scale < 2):  # Much of this prompt is images, or was not recorded.
        scale = 1
    return Opening(round(tools * scale), round(system * scale), scale)


def lost_tokens(pair: Pair, opening: Measure, *, only_choice: bool) -> int | None:
    """None if the cache held, or would have been missed with the same tools too."""
    before, after = pair.before, pair.after
    if not (_is_cached(before) and _is_cached(after)) or _uses_another_cache(before, after):
        return None
    same_system = before.prompt.instructions == after.prompt.instructions
    if pair.continued and same_system and _reaches_messages(before) and _reaches_messages(after):
        lost = _lost_conversation(pair, opening, only_choice=only_choice)
    else:
        lost = None if only_choice else _lost_opening(pair, opening, same_system=same_system)
    if lost is None or after.prompt.input_tokens is None:
        return lost
    unread = after.prompt.input_tokens - (after.prompt.cache_read_tokens or 0)
    return min(lost, unread) or None


def extra_cost(prices: Prices, step: Step, tokens: int) -> float | None:
    """What the tokens cost above the rate for reading them from the cache."""
    prompt = step.prompt
    if not (sheet := prices.sheet(step.cohort.origin, prompt.billing)):
        return None
    if prompt.cache_write_tokens is not None:
        written = min(tokens, prompt.cache_write_tokens)
        written_1h = min(written, prompt.cache_write_1h_tokens or 0)
    else:
        written = tokens if step.cohort.rules.starts == "marked" else 0
        written_1h = written if step.caching and step.caching.lifetimes == {LONG} else 0
    rates = sheet.rates(prompt.start_ns, prompt.input_tokens or tokens)
    return rounded(rates.of_input(tokens, 0, written, written_1h) - rates.of_input(tokens, tokens))


def _lost_conversation(pair: Pair, opening: Measure, *, only_choice: bool) -> int | None:
    """The call should have read all that the one before it left in the cache."""
    before, after = pair.before, pair.after
    left, read = _left_in_cache(before), _read(pair, opening)
    if left is None:
        return None if only_choice else _lost_opening(pair, opening, same_system=True)
    # The tokens of a new tool are not paid for again, unless another call had already put them in the cache.
    growth = _list_tokens(after) - _list_tokens(before)
    growth = growth if pair.warm else min(growth, 0)
    if after.prompt.cache_read_tokens is None and only_choice:
        read = opening(after).tools + opening(after).system
    lost = left + growth - (read or 0)
    if not read:
        return max(lost, 1)
    return lost if lost >= after.cohort.rules.block_tokens + _DOUBT * abs(growth) else None


def _lost_opening(pair: Pair, opening: Measure, *, same_system: bool) -> int | None:
    """The prompts have only their tools in common, and perhaps the system prompt; or no more than that was cached."""
    before, after = pair.before, pair.after
    rules, read, caching = after.cohort.rules, _read(pair, opening) or 0, before.caching
    with_system, exact = same_system, None
    if rules.starts == "marked":
        if caching and not (caching.tools or (caching.system and same_system)):
            return None  # Only what ends at a marker can be read.
        with_system = same_system and (caching is None or caching.system > 0)
        if caching and not caching.messages and (with_system or not caching.system):
            exact = _left_in_cache(before)
        if read or not (caching or (same_system and _ends_in_opening(before, opening(before)))):
            return None
    sizes = opening(before)
    shared = exact or sizes.tools + (sizes.system if with_system else 0)
    shared += round(min(_list_tokens(after) - _list_tokens(before), 0) * sizes.scale)
    if not exact and shared < rules.least_tokens:
        return None
    doubt = _DOUBT if pair.warm else _SCALED_DOUBT
    return None if read and read >= (1 - doubt) * shared - rules.block_tokens else max(shared - read, 1)


def _read(pair: Pair, opening: Measure) -> int | None:
    """Where usage has no count, a list that another call had just put in an automatic cache is taken to be read."""
    after, rules = pair.after, pair.after.cohort.rules
    if after.prompt.cache_read_tokens is None and pair.warm and rules.starts == "always":
        tools = opening(after).tools
        return tools if tools >= rules.least_tokens else None
    return after.prompt.cache_read_tokens


def _ends_in_opening(step: Step, sizes: Opening) -> bool:
    """Without a body, only the size of what was cached can tell that a marker stood before the messages."""
    return (_left_in_cache(step) or 0) <= (1 + _SCALED_DOUBT) * (sizes.tools + sizes.system)


def _is_cached(step: Step) -> bool:
    """Whether the provider put its prompt in a cache. Usage says so best, and otherwise the request and the rules."""
    prompt, rules, caching = step.prompt, step.cohort.rules, step.caching
    if prompt.cache_read_tokens or prompt.cache_write_tokens:
        return True
    if (_list_tokens(step) if prompt.input_tokens is None else prompt.input_tokens) < rules.least_tokens:
        return False
    match rules.starts:
        case "marked":
            return prompt.cache_write_tokens is None and bool(caching and caching.lifetimes)
        case "keyed":
            return bool(caching and caching.key)
    return rules.starts == "always"


def _uses_another_cache(before: Step, after: Step) -> bool:
    return bool(before.caching and after.caching and before.caching.key != after.caching.key)


def _reaches_messages(step: Step) -> bool:
    return step.cohort.rules.starts != "marked" or step.caching is None or step.caching.messages > 0


def _left_in_cache(step: Step) -> int | None:
    prompt = step.prompt
    if step.cohort.rules.starts == "marked" and (prompt.cache_read_tokens or prompt.cache_write_tokens):
        return (prompt.cache_read_tokens or 0) + (prompt.cache_write_tokens or 0)
    if prompt.input_tokens is None or not _reaches_messages(step):
        return None
    return prompt.input_tokens - prompt.input_tokens % step.cohort.rules.block_tokens


def _text_tokens(parts: list[Json]) -> float:
    return sum(len(encode(each)) for each in parts) / BYTES_PER_TOKEN


def _list_tokens(step: Step) -> int:
    tools = step.cohort.situation.tools
    return estimate_list(tools, step.cohort.origin.priced_model) if tools else 0
