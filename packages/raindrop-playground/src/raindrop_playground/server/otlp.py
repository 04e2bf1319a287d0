"""Reads an OTLP/HTTP trace export, protobuf or JSON, into span records."""

import base64
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json, dumps, encodable, loads
from raindrop_playground.server.foreign import mirrored

SERVICE = "service.name"
EVENTS, LINKS = "raindrop.span.events", "raindrop.span.links"
_CLIENT = (3, "SPAN_KIND_CLIENT")
_ERROR = (2, "STATUS_CODE_ERROR")


class BadExport(ValueError):
    """The body is not an OTLP trace export."""


def gunzip(body: bytes, most: int) -> bytes:
    """At most `most` bytes of the content, so that a small body cannot fill memory."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
    except (OSError, EOFError, zlib.error) as error:
        raise BadExport(f"the body is not gzip: {error}") from error


def read_export(body: bytes, *, as_json: bool) -> tuple[list[SpanRecord], list[str]]:
    """The export's spans, and for each span that cannot be stored, why."""
    records, rejected = [], []
    try:
        spans = list(_json_spans(body) if as_json else _protobuf_spans(body))
    except (DecodeError, ValueError, TypeError, AttributeError, KeyError, OverflowError, RecursionError) as error:
        raise BadExport(
            f"the body is not an OTLP trace export in {'JSON' if as_json else 'protobuf'}: {error}"
        ) from error
    for span in spans:
        if fault := _fault(span):
            rejected.append(f"span {span.name!r} {fault}")
        else:
            records.append(_mirror(span))
    return records, rejected


def receipt(rejected: list[str], *, as_json: bool) -> bytes:
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = len(rejected)
        response.partial_success.error_message = rejected[0]
    return MessageToJson(response).encode() if as_json else response.SerializeToString()


def _fault(span: SpanRecord) -> str | None:
    if not (0 < span.trace_id < 2**128 and 0 < span.span_id < 2**64 and 0 <= (span.parent_id or 0) < 2**64):
        return "has a missing or malformed id"
    if not (0 <= span.start_ns < 2**63 and 0 <= span.end_ns < 2**63):
        return "has a time that is out of range"
    return None


def _mirror(span: SpanRecord) -> SpanRecord:
    body = span.attributes.pop(names.BODY, None)
    span.body = body.encode() if isinstance(body, str) else None
    with contained("otlp.mirror"):  # one span that cannot be understood is kept as it came, and so are the rest
        span.attributes, span.tools = mirrored(span.attributes)
    return span


def _attributes(own: Json, resource: Json, events: list[Json], links: list[Json]) -> Json:
    """Values as a record holds them: anything structured, other than a list of texts, becomes JSON text."""
    flat: Json = {}
    for key, value in {SERVICE: resource.get(SERVICE), EVENTS: events or None, LINKS: links or None, **own}.items():
        if isinstance(value, str):
            flat[key] = encodable(value)
        elif isinstance(value, list) and all(isinstance(item, str) for item in value):
            flat[key] = [encodable(item) for item in value]
        elif value is not None:
            flat[key] = dumps(value) if isinstance(value, list | dict) else value
    return flat


def _event(name: str, time_ns: int, attributes: Json) -> Json:
    return {"name": name, "time_ns": time_ns, "attributes": attributes}


def _link(trace_id: int, span_id: int, attributes: Json) -> Json:
    return {"trace_id": f"{trace_id:032x}", "span_id": f"{span_id:016x}", "attributes": attributes}


def _protobuf_spans(body: bytes) -> Iterator[SpanRecord]:
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = _protobuf_pairs(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            events = [_event(it.name, it.time_unix_nano, _protobuf_pairs(it.attributes)) for it in span.events]
            links = [
                _link(int.from_bytes(it.trace_id), int.from_bytes(it.span_id), _protobuf_pairs(it.attributes))
                for it in span.links
            ]
            yield SpanRecord(
                name=span.name,
                trace_id=int.from_bytes(span.trace_id),
                span_id=int.from_bytes(span.span_id),
                parent_id=int.from_bytes(span.parent_span_id) or None,
                start_ns=span.start_time_unix_nano,
                end_ns=span.end_time_unix_nano,
                attributes=_attributes(_protobuf_pairs(span.attributes), resource, events, links),
                client=span.kind in _CLIENT,
                error=span.status.message if span.status.code in _ERROR else None,
            )


def _protobuf_pairs(pairs: Iterable[KeyValue]) -> Json:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs}


def _protobuf_value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _protobuf_pairs(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return kind and getattr(value, kind)


def _json_spans(body: bytes) -> Iterator[SpanRecord]:
    # Not protobuf's own JSON parser: it misreads hex ids, and refuses a whole export for one emoji cut in half.
    export = loads(body)
    if export and "resourceSpans" not in export:
        raise ValueError("it has no resourceSpans")
    for group in export.get("resourceSpans") or ():
        resource = _json_pairs((group.get("resource") or {}).get("attributes"))
        for span in (span for scope in group.get("scopeSpans") or () for span in scope.get("spans") or ()):
            status = span.get("status") or {}
            events = [
                _event(it.get("name") or "", int(it.get("timeUnixNano") or 0), _json_pairs(it.get("attributes")))
                for it in span.get("events") or ()
            ]
            links = [
                _link(_json_id(it.get("traceId"), 16), _json_id(it.get("spanId"), 8), _json_pairs(it.get("attributes")))
                for it in span.get("links") or ()
            ]
            yield SpanRecord(
                name=encodable(span.get("name") or ""),
                trace_id=_json_id(span.get("traceId"), 16),
                span_id=_json_id(span.get("spanId"), 8),
                parent_id=_json_id(span.get("parentSpanId"), 8) or None,
                start_ns=int(span.get("startTimeUnixNano") or 0),
                end_ns=int(span.get("endTimeUnixNano") or 0),
                attributes=_attributes(_json_pairs(span.get("attributes")), resource, events, links),
                client=span.get("kind") in _CLIENT,
                error=encodable(status.get("message") or "") if status.get("code") in _ERROR else None,
            )


def _json_id(text: str | None, size: int) -> int:
    """OTLP spells ids in hex; protobuf's generic JSON printers spell them in base64. A malformed id is negative."""
    if not text:
        return 0
    try:
        raw = bytes.fromhex(text) if len(text) == 2 * size else base64.b64decode(text, validate=True)
    except ValueError:
        return -1
    return int.from_bytes(raw) if len(raw) == size else -1


def _json_pairs(pairs: list[Json] | None) -> Json:
    return {encodable(pair["key"]): _json_value(pair.get("value")) for pair in pairs or ()}


def _json_value(value: Json | None) -> Any:
    match value:
        case {"stringValue": plain} | {"boolValue": plain} | {"bytesValue": plain}:
            return plain
        case {"intValue": number} if number is not None:
            return int(number)
        case {"doubleValue": number} if number is not None:
            return float(number)
        case {"arrayValue": dict(array)}:
            return [_json_value(item) for item in array.get("values") or ()]
        case {"kvlistValue": dict(pairs)}:
            return _json_pairs(pairs.get("values"))
    return None
