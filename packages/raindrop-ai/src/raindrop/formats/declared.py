"""Parsing a request body without reading again a list of tools that an earlier request sent."""

import os
import re
from collections.abc import Callable
from typing import Any

import msgspec

from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import NO_TOOLS, Offered

_MAX_LISTS = 64
_MAX_BYTES = 8 << 20
_KEY = b'"tools":'
_SPACE = re.compile(rb"\s*").match
_STAND_IN = os.urandom(8).hex()  # It takes a known list's place while the rest is parsed. No body holds it by chance.
_QUOTED_STAND_IN = f'"{_STAND_IN}"'.encode()


class Declared(msgspec.Struct, frozen=True):
    """What a body's `tools` held."""

    tools: Offered
    clean: bool  # This is true if the list holds no credential.


_NONE = Declared(NO_TOOLS, clean=True)


class BodyParser:
    """Remembers the bytes of recent lists. `within` names the field that holds `tools`, if the top level does not."""

    def __init__(self, read: Callable[[bytes], Declared], within: str | None) -> None:
        self._read = read
        self._within = within
        # It is replaced and never edited, so threads need no lock.
        self._recent: tuple[tuple[bytes, Declared], ...] = ()
        holder = msgspec.defstruct("Holder", [("tools", msgspec.Raw)])
        self._locate = msgspec.json.Decoder(msgspec.defstruct("Body", [(within, holder)]) if within else holder).decode

    def parse(self, body: bytes) -> tuple[Json, Declared]:
        """The body's fields less `tools`, and what that declared."""
        if (key := body.find(_KEY)) >= 0:
            start = _SPACE(body, key + len(_KEY)).end()  # type: ignore[union-attr]
            raw, declared = self._list_at(body, start)
            if raw:
                fields = loads(b"".join((body[:start], _QUOTED_STAND_IN, body[start + len(raw) :])))
                # The first `"tools":` in the bytes may belong to some other object, such as a call's arguments.
                if self._holder(fields).pop("tools", None) == _STAND_IN:
                    return fields, declared
        fields = loads(body)
        entries = self._holder(fields).pop("tools", None)
        return fields, _NONE if entries is None else self._declared(self._raw(body) or dumps(entries).encode())

    def _list_at(self, body: bytes, start: int) -> tuple[bytes, Declared]:
        """The list that begins at `start`, if any. Comparing bytes is fifty times faster than skipping them as JSON."""
        for known in self._recent:
            if body.startswith(known[0], start):
                return known
        raw = self._raw(body)
        if raw.startswith(b"[") and body.startswith(raw, start):
            return raw, self._declared(raw)
        return b"", _NONE

    def _raw(self, body: bytes) -> bytes:
        """The bytes of `tools`, unparsed."""
        try:
            found: Any = self._locate(body)
        except ValueError:  # There are no tools, or the JSON is of a kind that only `loads` takes, such as NaN.
            return b""
        return bytes((getattr(found, self._within) if self._within else found).tools)

    def _declared(self, raw: bytes) -> Declared:
        """What these bytes declare. They are read only if no recent request sent the same."""
        for known, declared in self._recent:
            if known == raw:
                return declared
        declared = self._read(raw)
        if len(raw) <= _MAX_BYTES and raw.startswith((b"[", b"{")):
            recent = [(raw, declared), *self._recent[: _MAX_LISTS - 1]]
            size = sum([len(known) for known, _ in recent])
            while size > _MAX_BYTES:
                size -= len(recent.pop()[0])
            self._recent = tuple(recent)
        return declared

    def _holder(self, fields: Json) -> Json:
        holder = fields.get(self._within) if self._within else fields
        return {} if holder is None and self._within else holder  # type: ignore[return-value]
