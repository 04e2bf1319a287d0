"""An open span of ours. An OpenTelemetry span is started only where a tracer provider is a destination."""

from collections.abc import Collection
from time import time_ns
from typing import Any

from msgspec.structs import replace
from opentelemetry import context, trace

from raindrop.context.routing import Route
from raindrop.guard import contained, report
from raindrop.otel import ids
from raindrop.otel.provider import KINDS, Adoption, SharedProvider, context_under
from raindrop.records import attributes as names
from raindrop.records import credentials
from raindrop.records.record import Sink, SpanRecord
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ToolList

_PROVIDER = "the application's tracer provider"


class Span:
    span_id = 0
    # There is one for each provider on which another instrumentation has made this call's span.
    adoptions: tuple[Adoption, ...] = ()

    def __init__(
        self,
        route: Route,
        name: str,
        parent: "Span | None",
        attributes: Json,
        *,
        client: bool = False,
        start_ns: int | None = None,
        within: context.Context | None = None,
    ) -> None:
        """Samplers see `attributes` as they are now. `within` is the OpenTelemetry context, if not the current one."""
        self.route = route
        self.name = name
        self.attributes = attributes
        self.client = client
        self.start_ns = start_ns or time_ns()
        self.otel_spans: dict[SharedProvider, trace.Span] = {}
        self._opening = _before_edits(attributes) if route.edits else dict(attributes)
        within = context.get_current() if within is None else within
        around = trace.get_current_span(within)

        outer = parent or around.get_span_context()
        self.trace_id: int = outer.trace_id
        self.parent_id: int | None = outer.span_id or None
        for provider in route.providers:
            try:
                self._start_on(provider, parent, around, within)
            except Exception as failure:
                report(_PROVIDER, failure)
        self.trace_id = self.trace_id or ids.generate_trace_id()
        self.span_id = self.span_id or ids.generate_span_id()

        self.sinks = route.sinks
        for sink, sampler in route.samplers:
            with contained("a sampler"):
                if not self._is_sampled(sink, sampler, parent, within):
                    self.sinks = tuple(each for each in self.sinks if each is not sink)

    def _start_on(
        self, provider: SharedProvider, parent: "Span | None", around: trace.Span, within: context.Context
    ) -> None:
        """Start the OpenTelemetry span on one provider, unless another instrumentation has one there for this call."""
        if self.client and provider.neighbours and (adoption := provider.neighbours.adopt(around)):
            self.adoptions += (adoption,)
            return
        if parent:
            within = context_under(parent.otel_spans.get(provider), around, within)
        otel_span = provider.start(self.name, within, self.client, self._opening, self.start_ns)
        self.otel_spans[provider] = otel_span
        # Every destination gets the ids of the first provider. One that is switched off makes no ids.
        made = otel_span.get_span_context()
        if not self.span_id and made.span_id != (self.parent_id or 0):
            self.span_id = made.span_id
            self.trace_id = self.trace_id if parent else made.trace_id

    def _is_sampled(self, sink: Sink, sampler: Any, parent: "Span | None", within: context.Context) -> bool:
        """Ask a sink's sampler, showing it what it decided for the parent, as a parent-based sampler expects."""
        if parent and sink in parent.route.sinks:
            flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if sink in parent.sinks else trace.TraceFlags.DEFAULT)
            decided = trace.SpanContext(parent.trace_id, parent.span_id, is_remote=False, trace_flags=flags)
            within = trace.set_span_in_context(trace.NonRecordingSpan(decided), within)
        result = sampler.should_sample(within, self.trace_id, self.name, KINDS[self.client], self._opening)
        return bool(result.decision.is_sampled())

    def as_context(self) -> context.Context | None:
        """The current OpenTelemetry context with this span in it; None if the span is on no provider."""
        for otel_span in self.otel_spans.values():
            if otel_span.get_span_context().is_valid:
                return trace.set_span_in_context(otel_span)
        return None

    def end(
        self,
        end_ns: int,
        error: str | None,
        tools: ToolList | None = None,
        body: bytes | None = None,
        *,
        keys: Collection[str] = (),
    ) -> None:
        """Send the span to every destination. `keys` are credentials that it must not hold."""
        original = SpanRecord(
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
            resource=self.route.resource,
        )
        record = credentials.remove_from_record(keys, original)
        for edit in self.route.edits:
            record = edit(record)
        emptied = record.attributes.get(names.WITHHELD) == "all"
        if record is not original and not emptied and _content(record) != _content(original):
            record = replace(record, attributes={**record.attributes, names.EDITED: True})

        for sink in self.sinks:
            try:
                sink.emit(record)
            except Exception as failure:
                report("a destination", failure)
        for provider, otel_span in self.otel_spans.items():
            try:
                provider.end(otel_span, record, self._opening)
            except Exception as failure:
                report(_PROVIDER, failure)
        for adoption in self.adoptions:
            with contained("another instrumentation's span"):
                adoption.finish(record)


def _before_edits(attributes: Json) -> Json:
    """The attributes without the user's properties, which no sampler or processor may see before `scrub=` has."""
    return {name: value for name, value in attributes.items() if not name.startswith(names.ASSOCIATION)}


def _content(record: SpanRecord) -> tuple[object, ...]:
    return record.tools, record.attributes.get(names.INPUT_MESSAGES), record.attributes.get(names.OUTPUT_MESSAGES)
