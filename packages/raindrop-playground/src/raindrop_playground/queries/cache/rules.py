"""How each provider's prompt cache works, as its documentation says. docs/costs.md has the same as a table."""

import functools
import re

from msgspec import Struct

from raindrop_playground.store.engine import Origin
from raindrop_playground.store.prefixes import SHORT

DAY = 86_400


class Rules(Struct, frozen=True, kw_only=True):
    """The defaults are for a model of which we know nothing, and whose cache only its usage can show."""

    starts: str = "unknown"  # always; marked, by a marker in the request; keyed, by `prompt_cache_key`; or unknown
    seconds: int = SHORT  # how long an unused prompt is sure to be kept
    responses_seconds: int | None = None  # the same in OpenAI's Responses API, if that differs
    least_tokens: int = 0  # a shorter prompt is not cached
    block_tokens: int = 128  # reads are rounded down to a multiple of this
    choice_breaks: bool = False  # another `tool_choice` loses the messages


def _claude(least_tokens: int) -> Rules:
    return Rules(starts="marked", least_tokens=least_tokens, block_tokens=1, choice_breaks=True)


_OPENAI = Rules(starts="always", least_tokens=1024)

# The first pattern that is found in "PROVIDER MODEL" applies.
_RULES = {
    r"claude-(opus-4[-.][56]|haiku-4[-.]5)(?!\d)": _claude(4096),
    r"claude-(opus-4[-.]7(?!\d)|3([-.]5)?-haiku)": _claude(2048),
    r"claude-(sonnet-5[-.]\d(?!\d)|(?!sonnet)[a-z]+-5)": _claude(512),
    r"claude|^anthropic ": _claude(1024),
    r"^aws\.bedrock (?!.*openai)": Rules(starts="marked", least_tokens=1000, block_tokens=1),
    r"^groq .*gpt-oss": Rules(starts="always", seconds=7200, least_tokens=1024),
    r"gpt-oss|gpt-3|gpt-4(?![o.])|gemini-(1|2\.0)": Rules(),
    r"gpt-(5\.[6-9]|[6-9])": Rules(starts="always", seconds=1800, responses_seconds=DAY // 2, least_tokens=1024),
    r"gemini-2\.5": Rules(starts="always", least_tokens=2048),
    r"gemini-": Rules(starts="always", least_tokens=4096),
    r"^mistral_ai ": Rules(starts="keyed", least_tokens=64, block_tokens=64),
    r"^x_ai ": Rules(starts="always"),
    r"gpt-|^(azure\.ai\.)?openai ": _OPENAI,
}


def rules_for(origin: Origin) -> Rules:
    return _rules(origin.provider, origin.priced_model)


@functools.lru_cache(maxsize=1024)
def _rules(provider: str | None, model: str | None) -> Rules:
    name = f"{provider} {model}".lower()
    return next((rules for pattern, rules in _RULES.items() if re.search(pattern, name)), Rules())
