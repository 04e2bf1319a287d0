"""What the span destinations share: their queue and their resource."""

__lazy_modules__ = ["opentelemetry.sdk.resources"]

import os
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from msgspec.structs import replace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.version import __version__ as sdk_version

from raindrop.export.batch import Batcher
from raindrop.export.pending import Weight
from raindrop.export.shedding import lighter
from raindrop.records.limits import within_limits
from raindrop.records.record import SpanRecord
from raindrop.tools.model import ToolList

SCOPE = "raindrop"
_UNBATCHED_SECONDS = 10

_lists: weakref.WeakValueDictionary[str, ToolList] = weakref.WeakValueDictionary()


class SpanQueue(Batcher[SpanRecord]):
    """A sink in which equal tool lists are held once, even if `scrub=` or an override made each anew."""

    keeps_body = False

    def __init__(
        self,
        deliver: Callable[[list[SpanRecord]], object],
        destination: Hashable = None,
        *,
        sampler: Any = None,
        wait: bool = False,
        max_attributes: int | None = None,
        max_attribute_length: int | None = None,
        **queue: Any,
    ) -> None:
        """Queues with equal destinations are equal, so a route uses only the first. `wait` blocks the caller."""
        self.sampler = sampler  # It is asked where a span starts, not here.
        self._destination = destination or object()
        self._waits = wait
        self._limits = (max_attributes, max_attribute_length)
        super().__init__(deliver, weigh=weigh_span, **queue)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SpanQueue) and other._destination == self._destination

    def __hash__(self) -> int:
        return hash(self._destination)

    def emit(self, record: SpanRecord) -> None:
        record = replace(
            record,
            attributes=within_limits(record.attributes, *self._limits),
            tools=record.tools and _lists.setdefault(record.tools.digest, record.tools),
            body=record.body if self.keeps_body else None,
        )
        super().emit(record)
        if self._waits:
            self.flush(_UNBATCHED_SECONDS)

    def _versions(self, item: SpanRecord) -> Iterable[SpanRecord]:
        return lighter(item)


def weigh_span(record: SpanRecord) -> Weight:
    """The bytes that a span takes in memory: those of its text, and an allowance for the objects around that."""
    size = 400 + 80 * len(record.attributes) + len(record.body or b"") + len(record.error or "")
    for value in record.attributes.values():
        if isinstance(value, str):
            size += len(value) if value.isascii() else sys.getsizeof(value)
        elif isinstance(value, (list, tuple)):
            size += sum(map(sys.getsizeof, value))
    return size, record.tools


def resource(attributes: Mapping[str, Any] | None) -> "Resource":
    """The standard resource. A service that nobody named is named after its script."""
    given = dict(attributes or {})
    # `create` runs its detectors in a thread pool, which is slow to start and refuses work at exit.
    if os.environ.get("OTEL_EXPERIMENTAL_RESOURCE_DETECTORS"):
        return Resource.create(given)
    script = os.path.basename(sys.argv[0]) if sys.argv else ""
    defaults = {
        "telemetry.sdk.language": "python",
        "telemetry.sdk.name": "opentelemetry",
        "telemetry.sdk.version": sdk_version,
        "service.name": script if script.endswith(".py") else "unknown_service",
    }
    return Resource(defaults).merge(OTELResourceDetector().detect()).merge(Resource(given))
