"""Spans as an OTLP request. Joined protobuf messages merge, so each tool list is encoded once and then copied in."""

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.message import DecodeError

from raindrop import __version__
from raindrop.export.otlp_types import (
    AnyValue,
    ExportTraceServiceResponse,
    InstrumentationScope,
    ResourceSpans,
    ScopeSpans,
    Span,
    Status,
)
from raindrop.export.spans import SCOPE
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import encodable

# The tag bytes of the three fields that enclose a span, and of the one that reports a partial success.
_RESOURCE_SPANS = b"\x0a"
_SCOPE_SPANS = b"\x12"
_SPANS = b"\x12"
_PARTIAL_SUCCESS = b"\x0a"
_SAMPLED_WITH_LOCAL_PARENT = 0x101


class Encoder:
    def __init__(self, resource: Mapping[str, Any], on_every_span: Mapping[str, Any]) -> None:
        """`on_every_span` holds attributes that are added to each span."""
        holder = ResourceSpans()
        _fill(holder.resource, resource)
        self._resource = holder.SerializeToString()
        self._scope = ScopeSpans(scope=InstrumentationScope(name=SCOPE, version=__version__)).SerializeToString()
        self._on_every_span = on_every_span

    def request(self, records: Iterable[SpanRecord]) -> bytes:
        parts = [self._scope]
        for record in records:
            span = self._span(record)
            tools = _tools(record)
            parts += (_SPANS, _varint(len(span) + len(tools)), span, tools)
        size = sum(map(len, parts))
        head = self._resource + _SCOPE_SPANS + _varint(size)
        return b"".join([_RESOURCE_SPANS, _varint(len(head) + size), head, *parts])

    @staticmethod
    def rejected_spans(answer: bytes) -> int:
        """How many spans a successful answer says that it left out."""
        if not answer.startswith(_PARTIAL_SUCCESS):
            return 0
        try:
            return ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans
        except DecodeError:  # Many servers answer in JSON.
            return 0

    def _span(self, record: SpanRecord) -> bytes:
        span = Span(
            trace_id=record.trace_id.to_bytes(16),
            span_id=record.span_id.to_bytes(8),
            parent_span_id=record.parent_id.to_bytes(8) if record.parent_id else b"",
            flags=_SAMPLED_WITH_LOCAL_PARENT,
            name=record.name,
            kind=Span.SPAN_KIND_CLIENT if record.client else Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=record.start_ns,
            end_time_unix_nano=record.end_ns,
        )
        if record.error is not None:
            span.status.code = Status.STATUS_CODE_ERROR
            span.status.message = encodable(record.error)
        _fill(span, {**record.attributes, **self._on_every_span})
        return span.SerializeToString()


def _tools(record: SpanRecord) -> bytes:
    """The encoding of a span that holds only `ai.prompt.tools`.

    It is cached on the list, and so lives no longer than that.
    """
    if (tools := record.tools) is None:
        return b""
    if tools.encoded is None:
        span = Span()
        documents = span.attributes.add(key=names.TOOLS).value.array_value
        documents.SetInParent()
        for document in tools.documents:
            documents.values.add(string_value=document)
        tools.encoded = span.SerializeToString()
    return tools.encoded


def _fill(message: Any, attributes: Mapping[str, Any]) -> None:
    add = message.attributes.add
    for key, value in attributes.items():
        if value is not None:
            _set(add(key=encodable(key)).value, value)


def _set(target: AnyValue, value: object) -> None:
    if isinstance(value, str):
        try:
            target.string_value = value
        except ValueError:
            target.string_value = encodable(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, (list, tuple)):
        target.array_value.SetInParent()  # Without this, an empty array would arrive as no value.
        add = target.array_value.values.add
        for item in value:
            _set(add(), item)
    elif value is not None:
        target.string_value = encodable(str(value))


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)
