"""From a response's bytes to JSON: one document, or the events of a stream that may be cut at any byte."""

import binascii
import codecs
import contextlib
import json
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from raindrop.formats.model import UNTYPED_ERROR
from raindrop.tools.jsonio import Json, loads, objects

DONE: Json = {"done": True}  # stands for the `[DONE]` that closes some streams

Parsers = Mapping[str, Callable[[bytes], Any]]
"""Quicker ways than `loads` to read an array of events, by the type of their AWS frames, or else "data"."""

_DATA_LINES = re.compile(rb"\ndata: ?(\{[^\n]*)").findall
_DONE_LINE = re.compile(rb"(?m:^)data: ?\[DONE]\s*$").search
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(.?)", re.DOTALL).match
_BETWEEN = re.compile(r"[\s,\[\ufeff]*").match
_STRING_HEADER = re.compile(rb"(:(?:event-type|exception-type|error-code|error-message))\x07(..)", re.DOTALL).finditer
_PRELUDE = struct.Struct(">II4x")


class Frames(list[Any]):
    """An AWS event stream, as runs of frames that have the same headers: `(headers, payloads)`."""


def decode(payload: bytes | list[Json], parsers: Parsers) -> Json | list[Json]:
    """The payload's own first byte says what it is: gateways and mocks mislabel content types."""
    found: Any = _framed(payload, parsers) if isinstance(payload, Frames) else payload
    if not isinstance(payload, list):
        opening = b"{" if payload.startswith(b"{") else _OPENING(payload)[1]  # type: ignore[index]
        if opening in (b"{", b"["):
            try:
                found = loads(payload) if opening == b"{" else parsers.get("data", loads)(payload)
            except ValueError:
                found = list(_documents(payload))
            if isinstance(found, dict):
                return found
        elif opening == b"\0":
            found = _framed(_frames(payload), parsers)
        else:
            return _server_sent(payload, parsers.get("data", loads))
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


def _server_sent(payload: bytes, parse_events: Callable[[bytes], Any]) -> list[Json]:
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


def _frames(payload: bytes) -> Frames:
    """Checksums are the SDK's business."""
    runs, start, last_headers = Frames(), 0, None
    while start + 12 <= len(payload):
        length, headers_length = _PRELUDE.unpack_from(payload, start)
        body, end = start + 12 + headers_length, start + length
        if not body + 4 <= end <= len(payload):
            break
        if (headers := payload[start + 12 : body]) != last_headers:
            runs.append((_string_headers(last_headers := headers), []))
        runs[-1][1].append(payload[body : end - 4])
        start = end
    return runs


def _string_headers(headers: bytes) -> dict[str, str]:
    return {
        match[1].decode(): headers[match.end() : match.end() + int.from_bytes(match[2])].decode(errors="replace")
        for match in _STRING_HEADER(headers)
    }


def _framed(runs: Frames, parsers: Parsers) -> list[Json]:
    """Each frame as `{event or exception type: payload}`."""
    events: list[Json] = []
    for headers, bodies in runs:
        if kind := headers.get(":event-type") or headers.get(":exception-type"):
            try:  # one parse for all, unless one of them is broken
                found = parsers.get(kind, loads)(b"[%b]" % b",".join(bodies))
            except ValueError:
                found = [event for each in bodies for event in _object(each)]
            events += [{kind: event} for event in found if type(event) is dict]
        elif code := headers.get(":error-code"):
            events.append({"error": {"type": code, "message": headers.get(":error-message")}})
    return events


def _unwrapped(events: list[Json]) -> Iterator[Json]:
    """InvokeModel wraps each of the model's own events in a base64 chunk."""
    for event in events:
        if "chunk" not in event:
            yield event
        else:
            with contextlib.suppress(ValueError, TypeError, KeyError):
                yield from _object(binascii.a2b_base64(event["chunk"]["bytes"]))
