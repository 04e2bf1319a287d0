"""Our spans on a tracer provider that belongs to the application."""

import threading
from collections.abc import Hashable, Mapping
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from raindrop.guard import warn_once
from raindrop.otel import ids
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.model import ToolList

_KINDS = (trace.SpanKind.INTERNAL, trace.SpanKind.CLIENT)
_JSON = frozenset(
    {names.SYSTEM, names.INPUT_MESSAGES, names.OUTPUT_MESSAGES, names.BODY, names.ENTITY_INPUT, names.ENTITY_OUTPUT}
)


class SharedProvider:
    def __init__(self, provider: trace.TracerProvider) -> None:
        self.provider = provider
        self.destination: Hashable = provider  # of providers with equal destinations, a route uses only the first
        self._tracer = provider.get_tracer("raindrop")
        self.neighbours = None
        if type(getattr(self._tracer, "id_generator", None)) is RandomIdGenerator:
            self._tracer.id_generator = ids  # type: ignore[attr-defined]
        if hasattr(provider, "add_span_processor"):
            from raindrop.sdks.neighbours import Neighbours

            self.neighbours = Neighbours(self)
            provider.add_span_processor(self.neighbours)

    def start(self, name: str, scope: context.Context, client: bool, start_ns: int) -> trace.Span:
        return self._tracer.start_span(name, scope, _KINDS[client], start_time=start_ns)

    def end(self, span: Any, record: SpanRecord) -> None:
        attributes, stored = record.attributes, getattr(span, "_attributes", None)
        if stored is None or not hasattr(stored, "_dict"):  # not the SDK's span, or not sampled
            span.update_name(record.name)
            span.set_attributes({**attributes, **tool_attributes(attributes, record.tools)})
        else:
            span._name, held = record.name, stored._dict
            fits = stored.maxlen is None or len(attributes) + len(held) < stored.maxlen
            if fits and stored.max_value_len is None:
                held |= attributes  # our values are valid as they are, and checking them is half a span's cost
                if record.tools is not None:
                    held[names.TOOLS] = record.tools.documents
            else:
                _write_within_limits(span, record, fits)
        if record.error is not None:
            span.set_status(trace.StatusCode.ERROR, record.error)
        span.end(record.end_ns)

    def emit(self, record: SpanRecord, scope: context.Context) -> None:
        """A model span that is already over."""
        self.end(self.start(record.name, scope, True, record.start_ns), record)


_shared: dict[trace.TracerProvider, SharedProvider] = {}
_sharing = threading.Lock()


def share(provider: trace.TracerProvider) -> SharedProvider:
    if provider not in _shared:
        with _sharing:
            if provider not in _shared:
                _shared[provider] = SharedProvider(provider)
    return _shared[provider]


def release_held_spans() -> None:
    for shared in list(_shared.values()):
        if shared.neighbours:
            shared.neighbours.release()


def tool_attributes(attributes: Mapping[str, Any], tools: ToolList | None) -> dict[str, Any]:
    picked = {name: attributes[name] for name in names.ABOUT_TOOLS if name in attributes}
    return picked if tools is None else {**picked, names.TOOLS: tools.documents}


def write_whole(span: Any, attributes: Mapping[str, Any]) -> None:
    """Past the SDK's limits, which would cut each document into broken JSON, or evict the list."""
    stored = span._attributes
    if stored.max_value_len is not None and any(
        len(each) > stored.max_value_len for each in attributes.get(names.TOOLS, ())
    ):
        warn_once("length", "raindrop: %s is kept whole, though it passes the attribute length limit", names.TOOLS)
    stored._dict.update(attributes)


def _write_within_limits(span: Any, record: SpanRecord, fits: bool) -> None:
    attributes = record.attributes
    about_tools = tool_attributes(attributes, record.tools)
    rest = {name: value for name, value in attributes.items() if name not in about_tools}
    limit = span._attributes.max_value_len
    shed = {name for name, value in rest.items() if limit is not None and _is_json(name) and len(value) > limit}
    indexed = {name for name in rest if name.startswith("llm.tools.")}
    if shed & indexed or not fits:  # part of a list would read as the whole of a shorter one
        shed |= indexed
    if shed:
        about_tools[names.SHED] = tuple(sorted({"llm.tools" if name in indexed else name for name in shed}))
    rest = {name: value for name, value in rest.items() if name not in shed}
    span.set_attributes(rest)
    write_whole(span, about_tools)


def _is_json(name: str) -> bool:
    return name in _JSON or name.startswith(("llm.tools.", "llm.invocation_parameters", "gen_ai.tool.definitions"))


def scope_under(parent: trace.Span | None, around: trace.Span | None, current: context.Context) -> context.Context:
    """`parent` is the enclosing span of ours, if any. The current one, `around`, is nearer if it is inside that."""
    if parent is None or parent is around or (around and _opened_inside(around, parent)):
        return current
    return trace.set_span_in_context(parent, current)


def _opened_inside(span: trace.Span, outer: trace.Span) -> bool:
    same_trace = span.get_span_context().trace_id == outer.get_span_context().trace_id
    return same_trace and getattr(span, "start_time", 0) > getattr(outer, "start_time", 0)
