"""Spans as an OTLP request. Joined protobuf messages merge, so each tool list is encoded once and then copied in."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status

from raindrop import __version__
from raindrop.export.spans import SCOPE
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import encodable

# The tag bytes of the three fields that enclose a span.
_RESOURCE_SPANS, _SCOPE_SPANS, _SPANS = b"\x0a", b"\x12", b"\x12"
_SAMPLED_LOCAL = 0x101
# These repeat from one model call to the next, and so are encoded once too.
_STEADY = (
    *(names.OPERATION, names.PROVIDER, names.FORMAT, names.URL_PATH, names.SERVER_ADDRESS, names.OUTCOME),
    *(names.REQUEST_MODEL, names.RESPONSE_MODEL, names.TOOLS_CAPTURE),
)


class Encoder:
    def __init__(self, resource: Mapping[str, Any], stamp: Mapping[str, Any]) -> None:
        """`stamp` holds attributes for every span."""
        holder = ResourceSpans()
        _fill(holder.resource, resource)
        self._resource = holder.SerializeToString()
        self._scope = ScopeSpans(scope=InstrumentationScope(name=SCOPE, version=__version__)).SerializeToString()
        self._stamp = stamp

    def request(self, records: Iterable[SpanRecord]) -> bytes:
        parts = [self._scope]
        for record in records:
            span, tools = self._span(record), _tools(record)
            parts += (_SPANS, _varint(len(span) + len(tools)), span, tools)
        size = sum(map(len, parts))
        head = self._resource + _SCOPE_SPANS + _varint(size)
        return b"".join([_RESOURCE_SPANS, _varint(len(head) + size), head, *parts])

    def _span(self, record: SpanRecord) -> bytes:
        span = Span(
            trace_id=record.trace_id.to_bytes(16),
            span_id=record.span_id.to_bytes(8),
            parent_span_id=record.parent_id.to_bytes(8) if record.parent_id else b"",
            flags=_SAMPLED_LOCAL,
            name=record.name,
            kind=Span.SPAN_KIND_CLIENT if record.client else Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=record.start_ns,
            end_time_unix_nano=record.end_ns,
        )
        if record.error is not None:
            span.status.code, span.status.message = Status.STATUS_CODE_ERROR, encodable(record.error)
        own = {**record.attributes, **self._stamp}
        steady = [(key, own.pop(key)) for key in _STEADY if type(own.get(key)) is str]
        _fill(span, own)
        return span.SerializeToString() + _encode_steady(*steady)


def rejected_spans(answer: bytes) -> int:
    """How many spans a successful answer says that it left out."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    try:
        return ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans
    except DecodeError:  # many servers answer in JSON
        return 0


@functools.lru_cache(maxsize=256)
def _encode_steady(*attributes: tuple[str, str]) -> bytes:
    _fill(span := Span(), dict(attributes))
    return span.SerializeToString()


def _tools(record: SpanRecord) -> bytes:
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
        target.array_value.SetInParent()  # or an empty array would arrive as no value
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
