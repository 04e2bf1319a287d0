"""From a response's bytes to JSON: one document, or the events of a stream that may be cut at any byte."""

import binascii
import codecs
import contextlib
import functools
import json
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

from raindrop.formats.model import UNTYPED_ERROR
from raindrop.tools.jsonio import Json, loads, objects

DONE: Json = {"done": True}  # stands for the `[DONE]` that closes some streams

Parse = Callable[[bytes], Any]

_DATA_LINES = re.compile(rb"\ndata: ?(\{[^\n]*)").findall
_DONE_LINE = re.compile(rb"(?m:^)data: ?\[DONE]\s*$").search
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(.?)", re.DOTALL).match
_BETWEEN = re.compile(r"[\s,\[\ufeff]*").match
_STRING_HEADER = re.compile(rb":(event-type|exception-type|error-code|error-message)\x07(..)", re.DOTALL).finditer
_PRELUDE = struct.Struct(">II4x")


def decode(payload: bytes | list[Json], parse_events: Parse = loads) -> Json | list[Json]:
    """The payload's own first byte says what it is: gateways and mocks mislabel content types."""
    found: Any = payload
    if not isinstance(payload, list):
        opening = b"{" if payload.startswith(b"{") else _OPENING(payload)[1]  # type: ignore[index]
        if opening in (b"{", b"["):
            try:
                found = loads(payload)
            except ValueError:
                found = list(_documents(payload))
            if isinstance(found, dict):
                return found
        elif opening == b"\0":
            found = _frames(payload, parse_events)
        else:
            return _server_sent(payload, parse_events)
    events = objects(found)
    return list(_unwrapped(events)) if events and "chunk" in events[0] else events


def error_in(document: Json) -> tuple[str, str] | None:
    """The type and message of an error document or event, in any provider's shape."""
    error = document.get("error")
    if not error:
        if isinstance(document.get("message"), str) or "detail" in document or "Message" in document:
            error = document
        elif len(document) == 1 and (kind := next(iter(document))).endswith(("Exception", "Error")):
            return kind, _message(document[kind])
        else:
            return None
    kinds = map(error.get, ("type", "status", "code", "__type")) if isinstance(error, dict) else ()
    return next((str(kind) for kind in kinds if kind and kind != "error"), UNTYPED_ERROR), _message(error)


def _message(error: Any) -> str:
    if isinstance(error, dict):
        error = error.get("message") or error.get("Message") or error.get("detail") or ""
    return str(error)


def _server_sent(payload: bytes, parse_events: Parse) -> list[Json]:
    payload = payload.removeprefix(codecs.BOM_UTF8)
    done = _DONE_LINE(payload, max(len(payload) - 24, 0))
    if done:
        payload = payload[: done.start()]
    try:  # nearly always each event is one whole line, and one parse reads them all
        if payload.startswith(b"data:"):
            joined = payload[5:].replace(b"\ndata:", b",     ")  # fastest when both are of one length
        else:
            joined = b",".join(_DATA_LINES(payload))
        events = objects(parse_events(b"[%b]" % joined))
    except ValueError:
        events = []
    events = events or list(_each_event(payload))
    return [*events, DONE] if done else events


def _each_event(payload: bytes) -> Iterator[Json]:
    data: list[bytes] = []
    for line in [*payload.splitlines(), b""]:
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif data and not line:
            yield from _object(b"\n".join(data))
            data = []


def _object(data: bytes) -> list[Json]:
    with contextlib.suppress(ValueError):
        if isinstance(found := loads(data), dict):
            return [found]
    return []


def _documents(payload: bytes) -> Iterator[Any]:
    """JSON lines, or the elements of an array that was cut."""
    text, end, read = payload.decode(errors="replace"), 0, json.JSONDecoder().raw_decode
    with contextlib.suppress(ValueError):
        while True:
            document, end = read(text, _BETWEEN(text, end).end())  # type: ignore[union-attr]
            yield document


def _frames(payload: bytes, parse_deltas: Parse) -> list[Json]:
    """An AWS event stream, as `{event or exception type: payload}`. Checksums are the SDK's business."""
    runs: list[tuple[bytes, list[bytes]]] = []  # of frames with the same headers, as most in a row have
    start, size, last_headers, prelude = 0, len(payload), None, _PRELUDE.unpack_from
    while start + 12 <= size:
        length, headers_length = prelude(payload, start)
        body, end = start + 12 + headers_length, start + length
        if not body + 4 <= end <= size:
            break
        if (headers := payload[start + 12 : body]) != last_headers:
            bodies: list[bytes] = []
            runs.append((last_headers := headers, bodies))
        bodies.append(payload[body : end - 4])
        start = end

    events: list[Json] = []
    for headers, bodies in runs:
        fields = _string_headers(headers)
        if kind := fields.get(b"event-type") or fields.get(b"exception-type"):
            try:  # one parse for all, unless one of them is broken
                found = (parse_deltas if kind == "contentBlockDelta" else loads)(b"[%b]" % b",".join(bodies))
            except ValueError:
                found = [event for each in bodies for event in _object(each)]
            events += [{kind: event} for event in found if type(event) is dict]
        elif code := fields.get(b"error-code"):
            events.append({"error": {"type": code, "message": fields.get(b"error-message")}})
    return events


@functools.lru_cache(maxsize=32)
def _string_headers(headers: bytes) -> dict[bytes, str]:
    return {
        match[1]: headers[match.end() : match.end() + int.from_bytes(match[2])].decode(errors="replace")
        for match in _STRING_HEADER(headers)
    }


def _unwrapped(events: list[Json]) -> Iterator[Json]:
    """InvokeModel wraps each of the model's own events in a base64 chunk."""
    for event in events:
        if "chunk" not in event:
            yield event
        else:
            with contextlib.suppress(ValueError, TypeError, KeyError):
                yield from _object(binascii.a2b_base64(event["chunk"]["bytes"]))
