"""Writes stored spans as OTLP JSON lines, which is what the Collector's file exporter writes and its receiver reads."""

import base64
from collections.abc import Iterator
from typing import Any

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json, encode
from raindrop_playground.otlp.spans import BINARY_BODY, CLIENT, ERROR, EXPORT_SCOPE, INTERNAL

LINE_BYTES = 4 << 20  # A long trace goes on several lines, since readers hold a line whole.


def lines(trace: list[SpanRecord]) -> Iterator[bytes]:
    """One line for each of the trace's resources, or more if it is long."""
    by_resource: dict[bytes, list[SpanRecord]] = {}
    for record in trace:
        by_resource.setdefault(encode(_pairs(record.resource)), []).append(record)
    for resource, records in by_resource.items():
        spans: list[bytes] = []
        size = 0
        for span in map(encode, map(_span, records)):
            if spans and size + len(span) > LINE_BYTES:
                yield _line(resource, spans)
                spans, size = [], 0
            spans.append(span)
            size += len(span)
        yield _line(resource, spans)


def _line(resource: bytes, spans: list[bytes]) -> bytes:
    scope = b'{"scope":{"name":%b},"spans":[%b]}' % (encode(EXPORT_SCOPE), b",".join(spans))
    return b'{"resourceSpans":[{"resource":{"attributes":%b},"scopeSpans":[%b]}]}\n' % (resource, scope)


def _span(record: SpanRecord) -> Json:
    attributes = dict(record.attributes)
    if record.tools:
        attributes[names.TOOLS] = record.tools.documents
    if record.body:
        try:
            attributes[names.BODY] = record.body.decode()
        except UnicodeDecodeError:
            attributes[BINARY_BODY] = base64.b64encode(record.body).decode()
    return {
        "traceId": f"{record.trace_id:032x}",
        "spanId": f"{record.span_id:016x}",
        "parentSpanId": f"{record.parent_id:016x}" if record.parent_id else "",
        "name": record.name,
        "kind": CLIENT if record.client else INTERNAL,
        "startTimeUnixNano": str(record.start_ns),
        "endTimeUnixNano": str(record.end_ns),
        "status": {} if record.error is None else {"code": ERROR, "message": record.error},
        "attributes": _pairs(attributes),
    }


def _pairs(attributes: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value: Any) -> Json:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list() | tuple():
            return {"arrayValue": {"values": [_value(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": _pairs(value)}}
    return {}
