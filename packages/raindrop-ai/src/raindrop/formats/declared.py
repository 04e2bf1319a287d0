"""Parsing a request body without reading again a list of tools that an earlier request sent."""

import os
import re
from collections.abc import Callable
from typing import Any

import msgspec

from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import NO_TOOLS, Offered

_MAX_LISTS, _MAX_BYTES = 64, 8 << 20
_KEY = b'"tools":'
_SPACE = re.compile(rb"\s*").match
_STAND_IN = os.urandom(8).hex()  # no body holds this by chance
_QUOTED_STAND_IN = f'"{_STAND_IN}"'.encode()
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Declared(msgspec.Struct, frozen=True):
    """What a body's `tools` held."""

    tools: Offered
    clean: bool  # of credentials


_NONE = Declared(NO_TOOLS, clean=True)


class BodyParser:
    """Remembers the bytes of recent lists. `within` names the field that holds `tools`, if the top level does not."""

    def __init__(self, read: Callable[[Any], Declared], within: str | None) -> None:
        self._read, self._within = read, within
        self._recent: tuple[tuple[bytes, Declared], ...] = ()  # replaced whole, so threads need no lock

    def parse(self, body: bytes) -> tuple[Json, Declared]:
        """The body's fields less `tools`, and what that declared."""
        if self._recent and (found := self._cut_out_known(body)):
            return found
        fields = loads(body)
        entries = self._holder(fields).pop("tools", None)
        return fields, _NONE if entries is None else self._declared(body, entries)

    def _cut_out_known(self, body: bytes) -> tuple[Json, Declared] | None:
        """Comparing bytes is some fifty times faster than even skipping them as JSON."""
        start = body.find(_KEY)
        if start < 0:
            return None
        start = _SPACE(body, start + len(_KEY)).end()  # type: ignore[union-attr]
        for raw, declared in self._recent:
            if body.startswith(raw, start):
                fields = loads(b"".join((body[:start], _QUOTED_STAND_IN, body[start + len(raw) :])))
                # The key that was found may have been some other object's.
                return (fields, declared) if self._holder(fields).pop("tools", None) == _STAND_IN else None
        return None

    def _declared(self, body: bytes, entries: Any) -> Declared:
        try:
            top = _split(body)
            raw = bytes((_split(top[self._within]) if self._within else top)["tools"])
        except ValueError:  # a lone surrogate, say
            raw = dumps(entries).encode()
        for known, declared in self._recent:
            if known == raw:
                return declared
        declared = self._read(entries)
        if len(raw) <= _MAX_BYTES and isinstance(entries, list | dict):
            recent = [(raw, declared), *self._recent[: _MAX_LISTS - 1]]
            while sum(len(known) for known, _ in recent) > _MAX_BYTES:
                recent.pop()
            self._recent = tuple(recent)
        return declared

    def _holder(self, fields: Json) -> Json:
        holder = fields.get(self._within) if self._within else fields
        return {} if holder is None and self._within else holder  # type: ignore[return-value]
