"""Spans into rows. The costly part, `prepare`, is done before the store is locked."""

import hashlib
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from raindrop.capture import attributes as names
from raindrop.capture.mirror import TOOL_ATTRIBUTES
from raindrop.capture.record import SpanRecord
from raindrop.tools.jsonio import Json, dumps, encodable
from raindrop_playground.store import bodies
from raindrop_playground.store.arguments import called_names, parts_of, tool_calls
from raindrop_playground.store.engine import ABOUT_OFFER, CALL_COLUMNS, LABELS, OFFER_COLUMNS, CallRow, Offer

_OTHER_TOOLS = tuple(name for name in TOOL_ATTRIBUTES if not name.startswith("ai.prompt."))
_SAME_OFFER = " AND ".join(f"{column} IS ?" for column in Offer.__struct_fields__)

Shared = tuple[str, Callable[[], Iterable[bytes]]]  # a list's digest, and its pieces should it be new


class Prepared(msgspec.Struct):
    span: tuple[Any, ...]  # the columns up to `error`
    lists: tuple[Shared | None, ...]
    content: tuple[int | None, str, bytes | None]
    call: CallRow | None
    uses: Counter[tuple[str, str]]


def prepare(record: SpanRecord) -> Prepared:
    trace_id, span_id = f"{record.trace_id:032x}", f"{record.span_id:016x}"
    parent_id = f"{record.parent_id:016x}" if record.parent_id else None
    error = record.error and encodable(record.error)
    attributes, body = dict(record.attributes), record.body
    if isinstance(exported := attributes.pop(names.BODY, None), str):
        body = body or exported.encode(errors="replace")

    tools: Shared | None = None
    other_tools: Shared | None = None
    body_tools: Shared | None = None
    gap = None
    if listed := record.tools:
        tools = listed.digest, lambda: (document.encode() for document in listed.documents)
    if others := [name for name in attributes if name.startswith(_OTHER_TOOLS)]:
        pairs = [dumps((name, attributes.pop(name))).encode() for name in others]
        other_tools = "attributes:" + hashlib.sha256(b"".join(pairs)).hexdigest()[:32], lambda: pairs
    if body:
        body, gap, array = bodies.cut(body)
        body = zlib.compress(body, 1)
        body_tools = (bodies.digest(array), lambda: bodies.pieces(array)) if array else None

    call, uses = None, Counter[tuple[str, str]]()
    if attributes.get(names.OPERATION) in names.MODEL_OPERATIONS:
        called = called_names(attributes.get(names.TOOLS_CALLED))
        labels = _texts(attributes, LABELS.values())
        answered = error is None and attributes.get(names.OUTCOME, "complete") == "complete"
        offer = Offer(tools and tools[0], *_texts(attributes, ABOUT_OFFER.values()), answered)
        tokens = [_count(attributes.get(name)) for name in (names.INPUT_TOKENS, names.OUTPUT_TOKENS)]
        call = CallRow(span_id, trace_id, record.start_ns, record.end_ns, error, dumps(called), *tokens, *labels, offer)
        if called:
            made = tool_calls(called, parts_of(attributes.get(names.OUTPUT_MESSAGES)), offer, listed)
            uses.update((each.name, each.status) for each in made)
    span = trace_id, span_id, parent_id, encodable(record.name), record.start_ns, record.end_ns, record.client, error
    return Prepared(span, (tools, other_tools, body_tools), (gap, dumps(attributes), body or None), call, uses)


def _texts(attributes: Json, wanted: Iterable[str]) -> list[Any]:
    values = map(attributes.get, wanted)
    return [value if value is None else encodable(value) if type(value) is str else dumps(value) for value in values]


def _count(value: Any) -> Any:
    return int(value) if str(value).isdecimal() and len(str(value)) < 16 else None


class Transaction:
    """Keys are remembered for one transaction only: between two, `prune` may have deleted their rows."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._lists: dict[str, int] = {}
        self._offers: dict[Offer, int] = {}

    def add(self, row: Prepared) -> None:
        execute = self._db.execute
        if execute("SELECT 1 FROM spans WHERE trace_id = ? AND id = ?", row.span[:2]).fetchone():
            return
        lists = [shared and self._list(*shared) for shared in row.lists]
        span = self._insert("spans", None, *row.span, *lists, *row.content)
        execute(
            "INSERT INTO traces VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE "
            "SET start_ns = min(start_ns, excluded.start_ns), end_ns = max(end_ns, excluded.end_ns)",
            (row.span[0], *row.span[4:6]),
        )
        if row.call:
            offer = self._offer(row.call.offer)
            self._insert(f"calls (span, offer, {CALL_COLUMNS})", span, offer, *msgspec.structs.astuple(row.call)[:-1])
            for (name, status), times in row.uses.items():
                self._insert("uses", name, status, offer, span, times)

    def _list(self, digest: str, pieces: Callable[[], Iterable[bytes]]) -> int:
        if digest not in self._lists:
            known = self._key("SELECT key FROM lists WHERE digest = ?", digest)
            self._lists[digest] = known or self._insert("lists", None, digest, dumps(list(map(self._piece, pieces()))))
        return self._lists[digest]

    def _piece(self, data: bytes) -> int:
        digest = hashlib.sha256(data).digest()[:16]
        return self._key("SELECT key FROM pieces WHERE hash = ?", digest) or self._insert("pieces", None, digest, data)

    def _offer(self, offer: Offer) -> int:
        if offer not in self._offers:
            values = msgspec.structs.astuple(offer)
            known = self._key(f"SELECT offer FROM offers WHERE {_SAME_OFFER}", *values)
            self._offers[offer] = known or self._insert(f"offers ({OFFER_COLUMNS})", *values)
        return self._offers[offer]

    def _key(self, query: str, *values: Any) -> int | None:
        row = self._db.execute(query, values).fetchone()
        return row[0] if row else None

    def _insert(self, table: str, *values: Any) -> int:
        return self._db.execute(f"INSERT INTO {table} VALUES ({'?,' * (len(values) - 1)}?)", values).lastrowid or 0
