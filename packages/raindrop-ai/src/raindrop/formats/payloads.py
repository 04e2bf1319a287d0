"""From a response's bytes to JSON: one document, or the events of a stream that may be cut at any byte."""

import binascii
import codecs
import contextlib
import json
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from raindrop.formats.model import UNTYPED_ERROR
from raindrop.tools.jsonio import Json, loads, objects

DONE: Json = {"done": True}  # This stands for the `[DONE]` that closes some streams.

_DONE_LINE = re.compile(rb"(?m:^)data: ?\[DONE]\s*$").search
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(.?)", re.DOTALL).match
_BETWEEN = re.compile(r"[\s,\[\ufeff]*").match
_STRING_HEADER = re.compile(rb"(:(?:event-type|exception-type|error-code|error-message))\x07(..)", re.DOTALL).finditer
_PRELUDE = struct.Struct(">II4x")  # A frame starts with its length, the length of its headers, and a checksum.
_CHECKSUM_BYTES = 4


class Frames(list[Any]):
    """An AWS event stream that an SDK has split already: `(headers, payload)` for each frame."""


def decode(payload: bytes | list[Json]) -> Json | list[Json]:
    """One document, or a stream's events. The first byte says which, since gateways mislabel content types."""
    found: Any
    if isinstance(payload, Frames):
        found = _frame_events(payload)
    elif isinstance(payload, list):
        found = payload
    elif (opening := _OPENING(payload)[1]) == b"\0":  # type: ignore[index]
        found = _frame_events(_split_frames(payload))
    elif opening in (b"{", b"["):
        try:
            found = loads(payload)
        except ValueError:
            found = list(_documents(payload))
    else:
        return _server_sent(payload)
    if isinstance(found, dict):
        return found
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


def _server_sent(payload: bytes) -> list[Json]:
    payload = payload.removeprefix(codecs.BOM_UTF8)
    done = _DONE_LINE(payload, max(len(payload) - 24, 0))
    events = list(_each_event(payload[: done.start()] if done else payload))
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
    """The JSON object in these bytes, as a list that is empty if they hold none."""
    try:
        found = loads(data)
    except ValueError:
        return []
    return [found] if isinstance(found, dict) else []


def _documents(payload: bytes) -> Iterator[Any]:
    """JSON lines, or the elements of an array that was cut."""
    text = payload.decode(errors="replace")
    end = 0
    read = json.JSONDecoder().raw_decode
    with contextlib.suppress(ValueError):
        while True:
            document, end = read(text, _BETWEEN(text, end).end())  # type: ignore[union-attr]
            yield document


def _split_frames(payload: bytes) -> Iterator[tuple[Mapping[str, str], bytes]]:
    """The headers and payload of each whole frame. The SDK checks the checksums, so we do not."""
    start = 0
    while start + _PRELUDE.size <= len(payload):
        length, headers_length = _PRELUDE.unpack_from(payload, start)
        headers_start = start + _PRELUDE.size
        end = start + length
        body_start = headers_start + headers_length
        body_end = end - _CHECKSUM_BYTES
        if body_start > body_end or end > len(payload):
            return
        yield _string_headers(payload[headers_start:body_start]), payload[body_start:body_end]
        start = end


def _string_headers(headers: bytes) -> dict[str, str]:
    return {
        match[1].decode(): headers[match.end() : match.end() + int.from_bytes(match[2])].decode(errors="replace")
        for match in _STRING_HEADER(headers)
    }


def _frame_events(frames: Iterable[tuple[Mapping[str, str], bytes]]) -> list[Json]:
    """Each frame as `{event or exception type: payload}`."""
    events: list[Json] = []
    for headers, body in frames:
        if kind := headers.get(":event-type") or headers.get(":exception-type"):
            events += [{kind: event} for event in _object(body)]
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
