"""How many tokens a tool's definition takes. docs/costs.md gives the error of this estimate."""

import functools
import re

from msgspec.structs import replace

from raindrop.tools.model import Tool, ToolList

BYTES_PER_TOKEN = 4.6

# Prose costs much the same everywhere, but the rest of a definition does not. OpenAI rewrites a schema in a terse
# notation before the model reads it, and Claude reads the JSON.
_STRUCTURE_BYTES_PER_TOKEN = {r"claude": 3.6, r"gpt-|^o\d|^codex": 10.4}
_DESCRIPTION = re.compile(rb'"description":"([^"\\]*+(?:\\.[^"\\]*+)*+)"')

_sizes: dict[str, tuple[int, int]] = {}
_MOST_SIZES = 20_000


def estimate_each(tools: ToolList, model: str | None) -> list[int]:
    """Lists share most of their tools, so each document is measured once."""
    if len(_sizes) > _MOST_SIZES:
        _sizes.clear()
    pairs = zip(tools.documents, tools.tools, strict=True)
    return [_tokens(*(_sizes.get(text) or _sizes.setdefault(text, _measure(tool))), model) for text, tool in pairs]


def estimate_within(tools: ToolList, model: str | None, input_tokens: int | None) -> list[int]:
    """For one call: scaled down, if need be, so that the tools in its prompt take no more than its input tokens."""
    sizes, whole = estimate_each(tools, model), estimate_list(tools, model)
    if input_tokens is None or whole <= input_tokens:
        return sizes
    pairs = zip(sizes, tools.tools, strict=True)
    return [size if tool.defer_loading else size * input_tokens // whole for size, tool in pairs]


@functools.lru_cache(maxsize=256)
def estimate_list(tools: ToolList, model: str | None) -> int:
    """A deferred tool is left out, since it is not in the prompt until the model looks for it."""
    pairs = zip(estimate_each(tools, model), tools.tools, strict=True)
    return sum(tokens for tokens, tool in pairs if not tool.defer_loading)


def _measure(tool: Tool) -> tuple[int, int]:
    """The bytes of its descriptions, and the other bytes."""
    shown = replace(tool, provider=None, provider_options=None)  # No model reads these, such as MCP's icons.
    document = shown.to_json().encode()
    prose = sum(map(len, _DESCRIPTION.findall(document)))
    return prose, len(document) - prose


def _tokens(prose: int, structure: int, model: str | None) -> int:
    return round(prose / BYTES_PER_TOKEN + structure / _structure_rate(model))


@functools.lru_cache(maxsize=256)
def _structure_rate(model: str | None) -> float:
    rates = _STRUCTURE_BYTES_PER_TOKEN.items()
    return next((rate for pattern, rate in rates if re.search(pattern, (model or "").lower())), BYTES_PER_TOKEN)
