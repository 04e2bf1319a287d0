"""Cutting a span down to size, for a destination or a queue that has no room for all of it."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json, dumps

MAX_REQUEST_BYTES = 4_000_000

_MESSAGES = (names.SYSTEM, names.INPUT_MESSAGES, names.OUTPUT_MESSAGES)
_CONTENT_PREFIXES = (
    *_MESSAGES,
    names.ENTITY_INPUT,
    names.ENTITY_OUTPUT,
    "llm.input_messages.",
    "llm.output_messages.",
    "input.value",
    "output.value",
)
_TOOL_COPY_PREFIXES = ("gen_ai.tool.definitions", "llm.tools.")


def lighter(record: SpanRecord) -> Iterator[SpanRecord]:
    """Yield the span, and then versions with less and less content. Each says what it lacks, and all keep the tools."""
    yield record
    for what, remove in _STEPS.items():
        if (less := remove(record)) != record:
            shed = [*record.attributes.get(names.SHED, ()), what]
            record = replace(less, attributes={**less.attributes, names.SHED: shed})
            yield record


def _without_media(record: SpanRecord) -> SpanRecord:
    """Inline media lose their bytes, and keep their place in the conversation."""
    kept = {
        name: value
        for name, value in record.attributes.items()
        if not (name.startswith(_CONTENT_PREFIXES) and isinstance(value, str) and value.startswith("data:"))
    }
    for name in kept.keys() & _MESSAGES:
        with suppress(ValueError, TypeError):  # A `span_postprocess_callback` may have put anything there.
            kept[name] = _without_blobs(kept[name])
    return replace(record, attributes=kept)


def _without_blobs(messages: str) -> str:
    """These messages without their inline media; the same text if they hold none."""
    found = False

    def strip(part: Json) -> Json:
        nonlocal found
        if part.get("type") == "blob" and "content" in part:
            del part["content"]
            found = True
        return part

    stripped = json.loads(messages, object_hook=strip)
    return dumps(stripped) if found else messages


def _without(record: SpanRecord, prefixes: tuple[str, ...]) -> SpanRecord:
    kept = {name: value for name, value in record.attributes.items() if not name.startswith(prefixes)}
    return replace(record, attributes=kept)


_STEPS: dict[str, Callable[[SpanRecord], SpanRecord]] = {
    "media": _without_media,
    "body": lambda record: replace(_without(record, (names.BODY,)), body=None),
    "messages": lambda record: _without(record, _CONTENT_PREFIXES),
    "conventions": lambda record: _without(record, _TOOL_COPY_PREFIXES),
}
