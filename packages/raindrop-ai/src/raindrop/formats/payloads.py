"""From a response's bytes to JSON: one document, or the events of a stream that may be cut at any byte."""

import binascii
import codecs
import contextlib
import json
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

from raindrop.formats.model import UNTYPED_ERROR
from raindrop.formats.parts import objects
from raindrop.tools.jsonio import Json, loads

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
        opening = _OPENING(payload)[1]  # type: ignore[index]
        if opening in (b"{", b"["):
            try:
                found = loads(payload)
            except ValueError:
                found = list(_documents(payload))
            if isinstance(found, dict):
                return found
        elif opening == b"\0":
            found = list(_frames(payload))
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


def _frames(payload: bytes) -> Iterator[Json]:
    """An AWS event stream, as `{event or exception type: payload}`. Checksums are the SDK's business."""
    start, last_block = 0, None
    while start + _PRELUDE.size <= len(payload):
        length, headers_length = _PRELUDE.unpack_from(payload, start)
        body, end = start + _PRELUDE.size + headers_length, start + length
        if not body + 4 <= end <= len(payload):
            return
        if (block := payload[start + _PRELUDE.size : body]) != last_block:  # most frames repeat the one before
            last_block = block
            headers = {
                match[1]: block[match.end() : match.end() + int.from_bytes(match[2])].decode(errors="replace")
                for match in _STRING_HEADER(block)
            }
        if kind := headers.get(b"event-type") or headers.get(b"exception-type"):
            yield from ({kind: event} for event in _object(payload[body : end - 4]))
        elif code := headers.get(b"error-code"):
            yield {"error": {"type": code, "message": headers.get(b"error-message")}}
        start = end


def _unwrapped(events: list[Json]) -> Iterator[Json]:
    """InvokeModel wraps each of the model's own events in a base64 chunk."""
    for event in events:
        if "chunk" not in event:
            yield event
        else:
            with contextlib.suppress(ValueError, TypeError, KeyError):
                yield from _object(binascii.a2b_base64(event["chunk"]["bytes"]))
