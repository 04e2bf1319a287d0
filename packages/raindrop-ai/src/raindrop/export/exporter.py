"""Destinations and callbacks that take the OpenTelemetry SDK's spans."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from raindrop import __version__
from raindrop.export.failures import Retry, TooLarge
from raindrop.export.shedding import MAX_REQUEST_BYTES, lighter
from raindrop.export.spans import SCOPE, SpanQueue, resource
from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.records.record import Sink, SpanRecord
from raindrop.tools.jsonio import loads
from raindrop.tools.model import Tool, ToolList

_PATIENCE = 300  # These are seconds of retries. An exporter does not say whether its failure will pass.
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_SCOPE = InstrumentationScope(SCOPE, __version__)


def exporter_sink(exporter: SpanExporter, resource_attributes: Mapping[str, Any] | None = None, **queue: Any) -> Sink:
    if not callable(getattr(exporter, "export", None)) or isinstance(exporter, type):
        raise TypeError(f"exporter= takes an instance of a SpanExporter, not {type(exporter).__name__}")
    origin = resource(resource_attributes)

    def deliver(batch: list[SpanRecord]) -> None:
        if len(batch) == 1:
            batch = [_cut_to_fit(batch[0])]
        elif sum(map(_encoded_size, batch)) > MAX_REQUEST_BYTES:
            raise TooLarge("too large")
        spans = [readable(record, origin) for record in batch]
        try:
            failed = exporter.export(spans) is SpanExportResult.FAILURE
        except OSError as error:  # Older OTLP exporters let connection errors out.
            raise Retry(type(error).__name__, patience=_PATIENCE) from error
        if failed:
            raise Retry("the export failed", patience=_PATIENCE)

    return SpanQueue(deliver, id(exporter), name=type(exporter).__name__, **queue)


def readable(record: SpanRecord, origin: Resource | None = None) -> ReadableSpan:
    """A record as a span of the SDK. It is a copy, so its receiver may edit it."""
    attributes = {name: tuple(value) if type(value) is list else value for name, value in record.attributes.items()}
    if record.tools is not None:
        attributes[names.TOOLS] = record.tools.documents
    return ReadableSpan(
        name=record.name,
        context=SpanContext(record.trace_id, record.span_id, False, _SAMPLED),
        parent=SpanContext(record.trace_id, record.parent_id, False, _SAMPLED) if record.parent_id else None,
        resource=origin or Resource.get_empty(),
        attributes=attributes,
        kind=SpanKind.CLIENT if record.client else SpanKind.INTERNAL,
        status=Status() if record.error is None else Status(StatusCode.ERROR, record.error),
        start_time=record.start_ns,
        end_time=record.end_ns,
        instrumentation_scope=_SCOPE,
    )


def postprocessor(callback: Callable[[Any], object]) -> Callable[[SpanRecord], SpanRecord]:
    """Turn the user's `span_postprocess_callback` into an edit of each record."""

    def edit(record: SpanRecord) -> SpanRecord:
        """The callback may be there to hide data, so the raw body is dropped, and so is every attribute if it fails."""
        with contained("span_postprocess_callback"):
            span = readable(record)
            callback(span)
            attributes = dict(span.attributes or {})
            documents = attributes.pop(names.TOOLS, None)
            tools = record.tools
            if documents is None or tools is None or tuple(documents) != tools.documents:  # type: ignore[arg-type]
                tools = None
                attributes.pop(names.TOOLS_DIGEST, None)
                if isinstance(documents, list | tuple):
                    tools = ToolList(msgspec.convert(loads(document), Tool) for document in documents)
                    attributes[names.TOOLS_DIGEST] = tools.digest
            error = None if record.error is None else span.status.description or ""
            return replace(record, name=span.name, attributes=attributes, tools=tools, body=None, error=error)
        error = None if record.error is None else ""
        return replace(record, attributes={names.WITHHELD: "all"}, tools=None, body=None, error=error)

    return edit


def _cut_to_fit(record: SpanRecord) -> SpanRecord:
    """The fullest version of a span that fits in a request, or else the lightest."""
    for candidate in lighter(record):
        if _encoded_size(candidate) <= MAX_REQUEST_BYTES:
            break
    return candidate


def _encoded_size(record: SpanRecord) -> int:
    """About what an exporter makes of a span. Text can take more bytes there than in memory."""
    size = 200 + len(record.error or "")
    if record.tools:
        size += record.tools.size + 8 * len(record.tools.documents)
    for name, value in record.attributes.items():
        size += 16 + len(name) + len(str(value).encode(errors="replace"))
    return size
