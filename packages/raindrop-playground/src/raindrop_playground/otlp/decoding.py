"""Reads OTLP's JSON, as exporters send it and as collectors and back ends save it.

Protobuf's own JSON parser is not used: it misreads hex ids, and refuses a whole export for one emoji cut in half.
"""

import base64
import io
import itertools
import json
import re
from collections.abc import Generator, Iterator
from typing import Any

from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json, encodable, loads
from raindrop_playground.otlp.spans import CLIENT, ERROR, BadExport, Problem, completed, event, flattened, link

MAX_DOCUMENT = 512 << 20  # characters of one JSON document, which must be parsed whole

_MALFORMED = (ValueError, TypeError, AttributeError, KeyError, OverflowError, RecursionError)
_NOT_SPACE = re.compile(r"\S").search


def read_json(stream: "io.BufferedReader[Any]") -> Generator[SpanRecord | Problem]:
    """One export, an array of them, or one on each line. Lines are read one at a time, so they may be any number."""
    text = io.TextIOWrapper(stream, encoding=json.detect_encoding(stream.peek(4)[:4]))
    try:
        for place, document in _documents(text):
            if isinstance(document, Problem):
                yield document
                continue
            for export in document if isinstance(document, list) else [document]:
                try:
                    yield from _spans(export)
                except _MALFORMED as error:
                    yield Problem(f"{place} is not an OTLP trace export: {error}")
    except UnicodeError as error:
        raise BadExport(f"it is not JSON text: {error}") from error
    finally:
        text.detach()  # The stream is the caller's to close.


def _documents(text: io.TextIOBase) -> Iterator[tuple[str, Any]]:
    """Each JSON document, or the problem with it, after where it is."""
    first = True
    for number in itertools.count(1):
        if not (line := _within_limit(text.readline(MAX_DOCUMENT + 1))):
            return
        if line.isspace():
            continue
        try:
            yield f"line {number}", loads(line)
        except (ValueError, RecursionError) as error:
            if first:  # A document that does not end with its first line is spread over many.
                yield from _spread_documents("\n" * (number - 1) + _within_limit(line + text.read(MAX_DOCUMENT)))
                return
            yield "", Problem(f"line {number} is not JSON: {getattr(error, 'msg', error)}")
        first = False


def _spread_documents(text: str) -> Iterator[tuple[str, Any]]:
    """Indented documents, of which `jq` prints one after another."""
    end, decode = 0, json.JSONDecoder().raw_decode
    for number in itertools.count(1):
        if not (start := _NOT_SPACE(text, end)):
            return
        try:
            document, end = decode(text, start.start())
        except (ValueError, RecursionError) as error:
            yield "", Problem(f"it is not JSON: {error}")
            return
        yield f"document {number}", document


def _within_limit(text: str) -> str:
    if len(text) > MAX_DOCUMENT:
        raise BadExport(f"one JSON document is larger than {MAX_DOCUMENT >> 20} MiB; put each export on its own line")
    return text


def _spans(export: Any) -> Iterator[SpanRecord | Problem]:
    if not isinstance(export, dict):
        raise TypeError("it is not an object")
    export = export.get("trace") or export.get("result") or export  # the envelopes of Tempo's and Jaeger's newer APIs
    if "next_cursor" in export and "data" in export:
        export = _from_phoenix(export["data"])
    if "resourceSpans" not in export and "batches" not in export:
        raise ValueError("it has no resourceSpans")
    for group in export.get("resourceSpans") or export.get("batches") or ():
        resource = flattened(_pairs((group.get("resource") or {}).get("attributes")))
        # OTLP renamed instrumentation libraries to scopes in 2022, and some back ends kept the old key.
        for scope in group.get("scopeSpans") or group.get("instrumentationLibrarySpans") or ():
            scope_name = (scope.get("scope") or {}).get("name")
            for span in scope.get("spans") or ():
                try:
                    yield _span(span, resource, scope_name)
                except _MALFORMED as error:
                    yield Problem(f"a span is malformed: {error!r}")


def _from_phoenix(spans: list[Json]) -> Json:
    """Phoenix's API gives bare spans, with no resource."""
    if any("context" in span for span in spans):
        raise ValueError("it is from Phoenix's /spans; ask for /spans/otlpv1")
    return {"resourceSpans": [{"scopeSpans": [{"spans": _respelled(spans)}]}]}


def _respelled(value: Any) -> Any:
    """Phoenix writes OTLP's keys in snake case, and null for each field that is unset."""
    if isinstance(value, list):
        return [_respelled(item) for item in value]
    if isinstance(value, dict):
        return {_camel_case(key): _respelled(item) for key, item in value.items() if item is not None}
    return value


def _camel_case(key: str) -> str:
    first, *others = key.split("_")
    return first + "".join(map(str.title, others))


def _span(span: Json, resource: Json, scope: str | None) -> SpanRecord | Problem:
    status = span.get("status") or {}
    failed = status.get("code") in (ERROR, "STATUS_CODE_ERROR")
    record = SpanRecord(
        name=encodable(span.get("name") or ""),
        trace_id=_id(span.get("traceId"), 16),
        span_id=_id(span.get("spanId"), 8),
        parent_id=_id(span.get("parentSpanId"), 8) or None,
        start_ns=int(span.get("startTimeUnixNano") or 0),
        end_ns=int(span.get("endTimeUnixNano") or 0),
        attributes=_pairs(span.get("attributes")),
        client=span.get("kind") in (CLIENT, "SPAN_KIND_CLIENT"),
        error=encodable(status.get("message") or "") if failed else None,
        resource=resource,
    )
    events = [
        event(it.get("name") or "", int(it.get("timeUnixNano") or 0), _pairs(it.get("attributes")))
        for it in span.get("events") or ()
    ]
    links = [
        link(_id(it.get("traceId"), 16), _id(it.get("spanId"), 8), _pairs(it.get("attributes")))
        for it in span.get("links") or ()
    ]
    return completed(record, scope, events, links)


def _id(text: str | None, size: int) -> int:
    """OTLP spells ids in hex; protobuf's generic JSON printers spell them in base64. A malformed id is negative."""
    if not text:
        return 0
    try:
        raw = bytes.fromhex(text) if len(text) == 2 * size else base64.b64decode(text, validate=True)
    except ValueError:
        return -1
    return int.from_bytes(raw) if len(raw) == size else -1


def _pairs(pairs: list[Json] | None) -> Json:
    return {encodable(pair["key"]): _value(pair.get("value")) for pair in pairs or ()}


def _value(value: Json | None) -> Any:
    match value:
        case {"stringValue": plain} | {"boolValue": plain} | {"bytesValue": plain}:
            return plain
        case {"intValue": number} if number is not None:
            return int(number)
        case {"doubleValue": number} if number is not None:
            return float(number)
        case {"arrayValue": dict(array)}:
            return [_value(item) for item in array.get("values") or ()]
        case {"kvlistValue": dict(pairs)}:
            return _pairs(pairs.get("values"))
    return None
