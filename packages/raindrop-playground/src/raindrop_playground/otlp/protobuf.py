"""OTLP's protobuf, which only the receiver speaks. It is apart because protobuf is slow to import."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import DecodeError

from raindrop.export.otlp_types import AnyValue, ExportTraceServiceRequest, ExportTraceServiceResponse, KeyValue
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json
from raindrop_playground.otlp.spans import CLIENT, ERROR, BadExport, Problem, completed, event, flattened, link


def read_protobuf(body: bytes) -> Iterator[SpanRecord | Problem]:
    try:
        export = ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise BadExport(f"it is not an OTLP trace export in protobuf: {error}") from error
    for group in export.resource_spans:
        resource = flattened(_pairs(group.resource.attributes))
        for scope in group.scope_spans:
            for span in scope.spans:
                record = SpanRecord(
                    name=span.name,
                    trace_id=int.from_bytes(span.trace_id),
                    span_id=int.from_bytes(span.span_id),
                    parent_id=int.from_bytes(span.parent_span_id) or None,
                    start_ns=span.start_time_unix_nano,
                    end_ns=span.end_time_unix_nano,
                    attributes=_pairs(span.attributes),
                    client=span.kind == CLIENT,
                    error=span.status.message if span.status.code == ERROR else None,
                    resource=resource,
                )
                events = [event(it.name, it.time_unix_nano, _pairs(it.attributes)) for it in span.events]
                links = [
                    link(int.from_bytes(it.trace_id), int.from_bytes(it.span_id), _pairs(it.attributes))
                    for it in span.links
                ]
                yield completed(record, scope.scope.name, events, links)


def receipt(rejected: list[str], *, as_json: bool) -> bytes:
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = len(rejected)
        response.partial_success.error_message = rejected[0]
    return MessageToJson(response).encode() if as_json else response.SerializeToString()


def _pairs(pairs: Iterable[KeyValue]) -> Json:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _pairs(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return kind and getattr(value, kind)
