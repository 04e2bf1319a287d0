"""Our spans on a tracer provider that belongs to the application."""

__lazy_modules__ = ["opentelemetry.sdk.trace.id_generator"]

import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol

from opentelemetry import context, trace
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from raindrop.guard import warn_once
from raindrop.otel import ids, private
from raindrop.records import attributes as names
from raindrop.records.limits import within_limits
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ToolList

TRACER_NAME = "raindrop"
KINDS = {False: trace.SpanKind.INTERNAL, True: trace.SpanKind.CLIENT}
"""A span's kind, by whether it is a model call's."""


class Adoption(Protocol):
    """A model call for which another instrumentation made the span. We add the tools to that span, and make none."""

    def expect(self, describe: Callable[[], tuple[Json, ToolList | None]]) -> None:
        """Learn how to get the call's tools, in case their span ends before our call does."""

    def finish(self, record: SpanRecord) -> None:
        """Our call has ended."""


class Neighbours(Protocol):
    """A span processor that looks after other instrumentations' model spans. It is in `sdks/neighbours.py`."""

    def adopt(self, span: trace.Span) -> Adoption | None:
        """Called as a model call starts inside `span`: is the call's span somebody else's?"""

    def release(self) -> None:
        """Make our own spans for the calls that still wait for somebody else's."""


make_neighbours: Callable[["SharedProvider"], Neighbours] | None = None
"""`client.py` sets this. Importing the class here would make a circle, since it needs the scopes, which need us."""


class SharedProvider:
    """One of the application's tracer providers, with our tracer on it. `share` makes one for each provider."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        self.provider = provider
        self.destination: Hashable = provider  # Of providers with equal destinations, a route uses only the first.
        self._tracer = provider.get_tracer(TRACER_NAME)
        if type(getattr(self._tracer, "id_generator", None)) is RandomIdGenerator:
            self._tracer.id_generator = ids  # type: ignore[attr-defined]
        self.neighbours: Neighbours | None = None
        if make_neighbours and hasattr(provider, "add_span_processor"):
            self.neighbours = make_neighbours(self)
            provider.add_span_processor(self.neighbours)

    def start(self, name: str, within: context.Context, client: bool, opening: Json, start_ns: int) -> trace.Span:
        return self._tracer.start_span(name, within, KINDS[client], opening, start_time=start_ns)

    def end(self, span: trace.Span, record: SpanRecord, opening: Json) -> None:
        """`opening` holds the attributes that the span was started with."""
        if span.is_recording():
            span.update_name(record.name)
            _write(span, record, opening)
            if record.error is not None:
                span.set_status(trace.StatusCode.ERROR, record.error)
        span.end(record.end_ns)

    def emit(self, record: SpanRecord, within: context.Context) -> None:
        """Start and end a span for a model call that is already over."""
        opening = {name: record.attributes[name] for name in names.OPENING if name in record.attributes}
        self.end(self.start(record.name, within, True, opening, record.start_ns), record, opening)


_shared: dict[trace.TracerProvider, SharedProvider] = {}
_sharing = threading.Lock()


def share(provider: trace.TracerProvider) -> SharedProvider:
    if provider not in _shared:
        with _sharing:
            if provider not in _shared:
                _shared[provider] = SharedProvider(provider)
    return _shared[provider]


def global_provider() -> trace.TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider


def release_held_spans() -> None:
    for shared in list(_shared.values()):
        if shared.neighbours:
            shared.neighbours.release()


def tool_attributes(attributes: Mapping[str, Any], tools: ToolList | None) -> Json:
    """The list, and those of the attributes that go with it."""
    picked = {name: attributes[name] for name in names.BEYOND_LIMITS if name in attributes}
    return picked if tools is None else {**picked, names.TOOLS: tools.documents}


def write_whole(span: trace.Span, attributes: Mapping[str, Any]) -> None:
    """Set attributes past the SDK's limits, which would cut each document into broken JSON, or evict the list."""
    _, max_length = private.attribute_limits(span) or (None, None)
    if max_length is not None and any(len(document) > max_length for document in attributes.get(names.TOOLS, ())):
        warn_once("length", "raindrop: %s is kept whole, though it passes the attribute length limit", names.TOOLS)
    private.stored_attributes(span).update(attributes)


def _write(span: trace.Span, record: SpanRecord, opening: Json) -> None:
    attributes = record.attributes
    if (limits := private.attribute_limits(span)) is None:  # It is another implementation's span.
        span.set_attributes(attributes | tool_attributes(attributes, record.tools))
        return
    stored = private.stored_attributes(span)
    for name in opening.keys() - attributes.keys():  # The user's callback has removed it.
        stored.pop(name, None)
    max_count, max_length = limits
    if max_count is not None:  # The application's processors may have added attributes, which keep their room.
        max_count = max(max_count - len(stored.keys() - opening.keys()), 0)
    attributes = within_limits(attributes, max_count, max_length)
    about_tools = tool_attributes(attributes, record.tools)
    span.set_attributes({name: value for name, value in attributes.items() if name not in about_tools})
    write_whole(span, about_tools)


def context_under(parent: trace.Span | None, around: trace.Span, within: context.Context) -> context.Context:
    """The context in which to start a span.

    `parent` is the enclosing span of ours, if any, and `around` is OpenTelemetry's current span. The nearer of the two
    becomes the new span's parent.
    """
    if parent is None or parent is around or _opened_inside(around, parent):
        return within
    return trace.set_span_in_context(parent, within)


def _opened_inside(span: trace.Span, outer: trace.Span) -> bool:
    same_trace = span.get_span_context().trace_id == outer.get_span_context().trace_id
    return same_trace and getattr(span, "start_time", 0) > getattr(outer, "start_time", 0)
