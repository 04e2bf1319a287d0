"""Our spans on a tracer provider that belongs to the application."""

import functools

from opentelemetry import context, trace

from raindrop.capture import attributes as names
from raindrop.capture.record import SpanRecord


class SharedProvider:
    def __init__(self, provider: trace.TracerProvider) -> None:
        self.provider = provider
        self._tracer = provider.get_tracer("raindrop")

    def start(self, name: str, parent: trace.Span | None, *, client: bool, start_ns: int) -> trace.Span:
        """`parent` is the enclosing span of ours, if any; a span that the application opened inside it is nearer."""
        current = trace.get_current_span()
        scope = None
        if parent is not None and not _opened_inside(current, parent):
            scope = trace.set_span_in_context(parent, context.get_current())
        kind = trace.SpanKind.CLIENT if client else trace.SpanKind.INTERNAL
        return self._tracer.start_span(name, scope, kind, start_time=start_ns)

    def end(self, span: trace.Span, record: SpanRecord) -> None:
        if span.is_recording():
            span.update_name(record.name)
            span.set_attributes(record.attributes)
            if record.tools is not None:
                span.set_attribute(names.TOOLS, record.tools.documents)
            if record.error is not None:
                span.set_status(trace.StatusCode.ERROR, record.error)
        span.end(record.end_ns)


@functools.lru_cache(maxsize=64)
def share(provider: trace.TracerProvider) -> SharedProvider:
    return SharedProvider(provider)


def _opened_inside(span: trace.Span, outer: trace.Span) -> bool:
    same_trace = span.get_span_context().trace_id == outer.get_span_context().trace_id
    return same_trace and getattr(span, "start_time", 0) > getattr(outer, "start_time", 0)
