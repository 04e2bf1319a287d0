"""Texts are kept as trees of pieces, each stored once, so that a message costs its size however often it is resent.

JSON is cut at its messages, tools and long strings. A piece is its own bytes with a NUL for each piece inside it, so
putting it together again gives the same bytes. No JSON holds a NUL, and bytes that do hold one are not cut.
"""

import hashlib
import itertools
import re
import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec
from msgspec import Raw

from raindrop.tools.jsonio import dumps, loads
from raindrop_playground.store import sql

SMALLEST = 32  # Fewer bytes than this stay where they are.
_LONG_STRING = 256
_LARGE_OBJECT = 4096  # An object inside a text is cut at its values from this size on.
_BRANCHES = 16  # Elements are gathered in runs of this many, so that conversations share their beginnings.
_WORTH_COMPRESSING = 512
_HOLE = b"\0"

_STRING = re.compile(rb'"(?:data:[^",\\]{0,200};base64,)?+([^"\\]*+(?:\\.[^"\\]*+)*+)"?')
_read_array = msgspec.json.Decoder(list[Raw]).decode
_read_object = msgspec.json.Decoder(dict[str, Raw]).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_DEEPEST = 24


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Piece:
    """Some bytes to store. They are cut only if the store turns out to lack them."""

    __slots__ = ("_depth", "_elements", "data", "digest")

    def __init__(self, data: bytes, depth: int = 0, elements: Sequence[bytes] = ()) -> None:
        """`elements` are given for a run of an array's elements, which is no JSON by itself."""
        self.data, self.digest, self._depth, self._elements = data, digest(data), depth, elements

    @classmethod
    def uncut(cls, data: bytes) -> "Piece":
        return cls(data, _DEEPEST)

    def cut(self) -> tuple[bytes, list["Piece"]]:
        """Its own bytes with their holes, and the pieces that go in them."""
        around, inside, end = [], [], 0
        for start, piece in self._inside():
            around.append(self.data[end:start])
            inside.append(piece)
            end = start + len(piece.data)
        return _HOLE.join([*around, self.data[end:]]), inside

    def _inside(self) -> list[tuple[int, "Piece"]]:
        data = self.data
        if self._elements:
            return self._runs(self._elements)
        if self._depth >= _DEEPEST or _HOLE in data:
            return []
        if data.startswith(b"["):
            elements = _elements_of(data)
            worth_cutting = len(data) >= SMALLEST * len(elements)  # An array of numbers is best left whole.
            return self._runs(elements) if worth_cutting else []
        if self._depth == 0 or len(data) >= _LARGE_OBJECT:
            # A repeated key can put the values out of order, and one of them is then not found.
            with suppress(ValueError):
                if found := self._each([bytes(value) for value in values_of(data).values()]):
                    return found
        return self._strings()

    def _strings(self) -> list[tuple[int, "Piece"]]:
        """An image is the same piece in a body, where it may be a `data:` address, as in a message."""
        if len(self.data) < _LONG_STRING or not self.data.startswith((b"{", b'"')):
            return []
        long = (found for found in _STRING.finditer(self.data) if found.end(1) - found.start(1) >= _LONG_STRING)
        return [(found.start(1), Piece.uncut(found[1])) for found in long]

    def _each(self, parts: Sequence[bytes]) -> list[tuple[int, "Piece"]]:
        places = zip(_starts(parts, self.data), parts, strict=True)
        return [(start, Piece(part, self._depth + 1)) for start, part in places if len(part) >= SMALLEST]

    def _runs(self, elements: Sequence[bytes]) -> list[tuple[int, "Piece"]]:
        size = 1
        while size * _BRANCHES < len(elements):
            size *= _BRANCHES
        if size == 1:
            return self._each(elements)
        starts, runs = _starts(elements, self.data), []
        for first in range(0, len(elements), size):
            run = elements[first : first + size]
            end = starts[first + len(run) - 1] + len(run[-1])
            # A run of one has the same bytes as its element, and so is that element.
            piece = Piece(self.data[starts[first] : end], self._depth + 1, run if len(run) > 1 else ())
            runs.append((starts[first], piece))
        return runs


def values_of(data: bytes | Raw) -> dict[str, Raw]:
    """The fields of a JSON object, unparsed. Anything else has none."""
    try:
        return _read_object(data)
    except _UNREADABLE:
        return {}


def _elements_of(data: bytes) -> list[bytes]:
    try:
        return [bytes(element) for element in _read_array(data)]
    except _UNREADABLE:
        return []


def _starts(parts: Sequence[bytes], whole: bytes) -> list[int]:
    """Where each part is, after the one before it."""
    starts, end = [], 0
    for part in parts:
        # A search for a long text is slow to set up, so first try the place where its beginning is.
        start = whole.find(part[:48], end)
        if start < 0 or not whole.startswith(part, start):
            start = whole.index(part, end)
        starts.append(start)
        end = start + len(part)
    return starts


def save(db: sqlite3.Connection, pieces: Iterable[Piece]) -> dict[str, int]:
    """Store those that are new, and give the keys of all by digest."""
    keys: dict[str, int] = {}
    new: list[tuple[Piece, bytes, list[Piece]]] = []
    free_keys = itertools.count(db.execute("SELECT ifnull(max(key), 0) + 1 FROM pieces").fetchone()[0])
    level = {piece.digest: piece for piece in pieces}
    while level:
        keys |= dict(sql.fetch(db, "digest, key", f"pieces WHERE digest {sql.AMONG}", list(level)))
        lacking = [(piece, *piece.cut()) for piece in level.values() if piece.digest not in keys]
        keys.update((piece.digest, next(free_keys)) for piece, _, _ in lacking)
        new += lacking
        level = {piece.digest: piece for _, _, inside in lacking for piece in inside if piece.digest not in keys}
    rows = [
        (keys[piece.digest], piece.digest, dumps([keys[each.digest] for each in inside]) if inside else None, pack(own))
        for piece, own, inside in new
    ]
    sql.insert(db, "pieces", rows)
    return keys


def load(db: sqlite3.Connection, keys: Iterable[int | None]) -> dict[int, bytes]:
    wanted = {key for key in keys if key is not None}
    stored: dict[int, tuple[bytes, list[int]]] = {}
    level = wanted
    while level:
        rows = sql.run(db, f"SELECT key, inside, data FROM pieces WHERE key {sql.AMONG}", list(level))
        found = {key: (unpack(data), loads(inside) if inside else []) for key, inside, data in rows}
        stored |= found
        level = {key for _, inside in found.values() for key in inside if key not in stored}

    def whole(key: int) -> bytes:
        own, inside = stored[key]
        if not inside:
            return own
        first, *others = own.split(_HOLE)
        return b"".join([first, *itertools.chain(*zip(map(whole, inside), others, strict=True))])

    return {key: whole(key) for key in wanted}


def pack(data: bytes) -> bytes:
    """The first byte says whether the rest is compressed."""
    return b"z" + zlib.compress(data, 1) if len(data) >= _WORTH_COMPRESSING else b"=" + data


def unpack(packed: bytes) -> bytes:
    return zlib.decompress(packed[1:]) if packed.startswith(b"z") else packed[1:]
