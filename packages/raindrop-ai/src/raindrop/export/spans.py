"""What the span destinations share: their queue, sampler and resource, and cutting a span down to size."""

import functools
import json
import os
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from raindrop.export.batch import Batcher
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import ToolList

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource

SCOPE = "raindrop"
MAX_REQUEST_BYTES = 4_000_000

_MESSAGES = (names.SYSTEM, names.INPUT_MESSAGES, names.OUTPUT_MESSAGES)
_TEXTS = (*_MESSAGES, names.ENTITY_INPUT, names.ENTITY_OUTPUT, "llm.input_messages.", "llm.output_messages.")
_OTHER_TOOLS = ("gen_ai.tool.definitions", "llm.tools.")

Deliver = Callable[[list[SpanRecord]], object]

_lists: "weakref.WeakValueDictionary[str, ToolList]" = weakref.WeakValueDictionary()


class SpanQueue(Batcher[SpanRecord]):
    """A sink in which equal tool lists are held once, even if `scrub=` or an override made each anew."""

    keeps_body = False

    def __init__(
        self, deliver: Deliver, destination: Hashable = None, *, sampler: Any = None, wait: bool = False, **queue: Any
    ) -> None:
        """Queues with equal destinations are equal, so a route uses only the first. `wait` blocks the caller."""
        self._destination, self.sampler, self._waits = destination or object(), sampler, wait
        super().__init__(deliver, **queue)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SpanQueue) and other._destination == self._destination

    def __hash__(self) -> int:
        return hash(self._destination)

    def emit(self, record: SpanRecord) -> None:
        tools = record.tools and _lists.setdefault(record.tools.digest, record.tools)
        if tools is not record.tools or (record.body and not self.keeps_body):
            record = replace(record, tools=tools, body=record.body if self.keeps_body else None)
        super().emit(record)
        if self._waits:
            self.flush(10)


def resource(attributes: Mapping[str, Any] | None) -> "Resource":
    """The standard resource. A service that nobody named is named after its script."""
    from opentelemetry.sdk import resources

    # `create` runs its detectors in a thread pool, which is slow to start and refuses work at exit.
    if os.environ.get("OTEL_EXPERIMENTAL_RESOURCE_DETECTORS"):
        return resources.Resource.create(dict(attributes or {}))
    script = os.path.basename(sys.argv[0]) if sys.argv else ""
    named = resources.Resource({"service.name": script if script.endswith(".py") else "unknown_service"})
    found = resources._DEFAULT_RESOURCE.merge(named).merge(resources.OTELResourceDetector().detect())
    return found.merge(resources.Resource(dict(attributes or {})))


def lighter(record: SpanRecord) -> Iterator[SpanRecord]:
    """The span, and then less and less of it. Each says what it lacks, and all keep `ai.prompt.tools`."""
    yield record
    attributes, shed = record.attributes, []
    steps: dict[str, Callable[[Json], Json]] = {
        "media": _without_media,
        "body": functools.partial(_without, (names.BODY,)),
        "messages": functools.partial(_without, (*_TEXTS, "input.value", "output.value")),
        "conventions": functools.partial(_without, _OTHER_TOOLS),
    }
    for what, step in steps.items():
        if (less := step(attributes)) != attributes:
            attributes = less
            shed.append(what)
            yield replace(record, attributes={**attributes, names.SHED: shed.copy()})


def _without(prefixes: tuple[str, ...], attributes: Json) -> Json:
    return {name: value for name, value in attributes.items() if not name.startswith(prefixes)}


def _without_media(attributes: Json) -> Json:
    """Inline media lose their bytes, and keep their place in the conversation."""
    kept = {
        name: value
        for name, value in attributes.items()
        if not (name.startswith(_TEXTS) and isinstance(value, str) and value.startswith("data:"))
    }
    for name in kept.keys() & _MESSAGES:
        with suppress(ValueError, TypeError):  # span_postprocess_callback may have put anything there
            if (stripped := json.loads(kept[name], object_hook=_without_blob)) != loads(kept[name]):
                kept[name] = dumps(stripped)
    return kept


def _without_blob(part: Json) -> Json:
    return {key: value for key, value in part.items() if (part.get("type"), key) != ("blob", "content")}
