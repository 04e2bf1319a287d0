"""OpenTelemetry's limits on the number and the length of a span's attributes, applied without breaking any JSON."""

from typing import Any

from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json

_INDEXED_TOOLS = "llm.tools."
_JSON_PREFIXES = (
    names.SYSTEM,
    names.INPUT_MESSAGES,
    names.OUTPUT_MESSAGES,
    names.BODY,
    names.ENTITY_INPUT,
    names.ENTITY_OUTPUT,
    names.MCP_TOOLS,
    _INDEXED_TOOLS,
    "llm.invocation_parameters",
    "gen_ai.tool.definitions",
)


def within_limits(attributes: Json, max_count: int | None, max_length: int | None) -> Json:
    """The attributes that fit; the same object if there is nothing to check.

    JSON that is too long is left out whole, and `names.SHED` says so. Other text is cut. If there are too many, the
    earliest go, as in the SDK. The attributes in `names.BEYOND_LIMITS` are always kept, and are not counted.
    """
    too_many = max_count is not None and len(attributes) > max_count
    if max_length is None and not too_many:
        return attributes

    exempt = {name: value for name, value in attributes.items() if name in names.BEYOND_LIMITS}
    shed = {name for name, value in attributes.items() if _is_long_json(name, value, max_length)}
    indexed = {name for name in attributes if name.startswith(_INDEXED_TOOLS)}
    if too_many or shed & indexed:
        shed |= indexed  # Part of a list would read as the whole of a shorter one.
    if shed:
        labels = {"llm.tools" if name in indexed else name for name in shed}
        exempt[names.SHED] = tuple(sorted(labels.union(exempt.get(names.SHED, ()))))

    rest = [(name, _cut(value, max_length)) for name, value in attributes.items() if name not in shed | exempt.keys()]
    if max_count is not None:
        rest = rest[max(len(rest) - max_count, 0) :]
    return dict(rest) | exempt


def _is_long_json(name: str, value: object, max_length: int | None) -> bool:
    too_long = max_length is not None and isinstance(value, str) and len(value) > max_length
    return too_long and name.startswith(_JSON_PREFIXES)


def _cut(value: Any, max_length: int | None) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_cut(item, max_length) for item in value)
    return value[:max_length] if isinstance(value, str) else value
