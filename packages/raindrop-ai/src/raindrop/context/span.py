"""An open span of ours. It costs an SDK span only where the application's provider is a destination."""

from time import time_ns
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace

from raindrop.context.routing import Route
from raindrop.guard import contained, report
from raindrop.otel import ids
from raindrop.otel.provider import SharedProvider, scope_under
from raindrop.records.record import SpanRecord
from raindrop.tools.model import ToolList

if TYPE_CHECKING:
    from raindrop.sdks.neighbours import Adoption

_PROVIDER = "the application's tracer provider"


class Span:
    trace_id: int
    span_id = 0
    adoptions: "tuple[Adoption, ...]" = ()

    def __init__(
        self,
        route: Route,
        name: str,
        parent: "Span | None",
        attributes: dict[str, Any],
        client: bool = False,
        start_ns: int | None = None,
    ) -> None:
        self.route, self.name, self.attributes, self.client = route, name, attributes, client
        self.start_ns = start_ns or time_ns()
        current = context.get_current()
        around = trace.get_current_span(current) if current else None
        # A span context is a tuple that begins with these two.
        outer_ids = (parent.trace_id, parent.span_id) if parent else around.get_span_context()[:2] if around else (0, 0)
        self.trace_id, parent_id = outer_ids
        self.parent_id: int | None = parent_id or None
        self.live: dict[SharedProvider, trace.Span] = {}
        for provider in route.providers:
            try:
                if client and provider.neighbours and (adoption := provider.neighbours.adopt(around)):
                    self.adoptions += (adoption,)
                    continue
                scope = scope_under(parent.live.get(provider), around, current) if parent else current
                self.live[provider] = live = provider.start(name, scope, client, self.start_ns)
                trace_id, span_id = live.get_span_context()[:2]
                if not self.span_id and span_id != parent_id:  # a provider that is switched off makes no ids
                    self.trace_id, self.span_id = self.trace_id if parent else trace_id, span_id
            except Exception as failure:
                report(_PROVIDER, failure)
        self.trace_id = self.trace_id or ids.generate_trace_id()
        self.span_id = self.span_id or ids.generate_span_id()

    def end(self, end_ns: int, error: str | None, tools: ToolList | None = None, body: bytes | None = None) -> None:
        record = SpanRecord(
            name=self.name,
            trace_id=self.trace_id,
            span_id=self.span_id,
            parent_id=self.parent_id,
            start_ns=self.start_ns,
            end_ns=end_ns,
            attributes=self.attributes,
            tools=tools,
            body=body,
            client=self.client,
            error=error,
        )
        for edit in self.route.edits:
            record = edit(record)
        for sink in self.route.sinks:
            try:
                sink.emit(record)
            except Exception as failure:
                report("a destination", failure)
        for provider, live in self.live.items():
            try:
                provider.end(live, record)
            except Exception as failure:
                report(_PROVIDER, failure)
        for adoption in self.adoptions:
            with contained("another instrumentation's span"):
                adoption.finish(record)
