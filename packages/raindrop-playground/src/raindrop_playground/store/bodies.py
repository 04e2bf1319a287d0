"""Cuts the tools out of a request body, so that each is stored once and the body can be put back byte for byte."""

import hashlib
import zlib
from collections import deque

import msgspec
from msgspec import Raw


class _Config(msgspec.Struct):
    tools: Raw = Raw()


class _Body(msgspec.Struct):
    tools: Raw = Raw()
    functions: Raw = Raw()
    toolConfig: _Config | None = None


_read_body = msgspec.json.Decoder(_Body).decode
_read_array = msgspec.json.Decoder(list[Raw]).decode
_read_object = msgspec.json.Decoder(dict[str, Raw]).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_recent: deque[tuple[bytes, str]] = deque(maxlen=16)


def cut(body: bytes) -> tuple[bytes, int, bytes]:
    """The body without its array of tools, where that array was, and the array. It is empty if none is found."""
    try:
        found = _read_body(body)
    except _UNREADABLE:
        return body, 0, b""
    array = bytes(max(found.tools, found.functions, (found.toolConfig or _Config()).tools, key=len))
    at = _find(array, body, 0)
    return body[:at] + body[at + len(array) :], at, array


def pack(rest: bytes) -> bytes:
    """A short one is not worth compressing. The first byte says which it is."""
    return b"z" + zlib.compress(rest, 1) if len(rest) > 4096 else b"=" + rest


def unpack(packed: bytes) -> bytes:
    return zlib.decompress(packed[1:]) if packed.startswith(b"z") else packed[1:]


def digest(array: bytes) -> str:
    """Comparing with recent arrays is many times cheaper than hashing."""
    for recent, its_digest in tuple(_recent):
        if recent == array:
            return its_digest
    _recent.appendleft((array, found := "body:" + hashlib.sha256(array).hexdigest()[:32]))
    return found


def pieces(array: bytes) -> list[bytes]:
    """Each tool and what stands between them; joined, they are the array."""
    found, end = [], 0
    for tool in _tools(array):
        start = _find(tool, array, end)
        found += [array[end:start], tool]
        end = start + len(tool)
    return [*found, array[end:]]


def _find(part: bytes, whole: bytes, start: int) -> int:
    """Searching for a long text is slow to set up, so first try the place where its beginning is."""
    at = whole.find(part[:48], start)
    return at if whole.startswith(part, at) else whole.index(part, start)


def _tools(array: bytes) -> list[bytes]:
    tools: list[Raw] = []
    try:
        for entry in _read_array(array):
            fields = _read_object(entry)
            grouped = fields.get("functionDeclarations") or fields.get("function_declarations")  # Gemini
            tools += _read_array(grouped) if grouped else [entry]
    except _UNREADABLE:
        return []
    return [bytes(tool) for tool in tools]
