"""Spans into rows. The costly part, `prepare`, is done before the store is locked."""

import hashlib
import itertools
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from raindrop.records import attributes as names
from raindrop.records.mirror import TOOL_ATTRIBUTES
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json, dumps, encodable, loads
from raindrop_playground.store import bodies
from raindrop_playground.store.arguments import called_names, parts_of, tool_calls
from raindrop_playground.store.engine import ABOUT_OFFER, CALL_COLUMNS, LABELS, OFFER_COLUMNS, CallRow, Offer

_OTHER_TOOLS = tuple(name for name in TOOL_ATTRIBUTES if not name.startswith("ai.prompt."))
_SAME_OFFER = " AND ".join(f"{column} IS ?" for column in Offer.__struct_fields__)
_RESENT = (
    "SELECT trace_id, spans.id, spans.key, end_ns FROM json_each(?) AS new CROSS JOIN spans "
    "ON trace_id = json_extract(new.value, '$[0]') AND spans.id = json_extract(new.value, '$[1]')"
)
_MOST_VALUES = sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER

Shared = tuple[str, Callable[[], Iterable[bytes]]]  # a list's digest, and its pieces should it be new


class Prepared(msgspec.Struct):
    span: tuple[Any, ...]  # the columns up to `error`
    lists: tuple[Shared | None, ...]
    content: tuple[int | None, str, bytes | None]
    call: CallRow | None
    uses: Counter[tuple[str, str]]

    @property
    def end_ns(self) -> int:
        return int(self.span[5])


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
        body = bodies.pack(body)
        body_tools = (bodies.digest(array), lambda: bodies.pieces(array)) if array else None

    call, uses = None, Counter[tuple[str, str]]()
    if attributes.get(names.OPERATION) in names.MODEL_OPERATIONS:
        called = called_names(attributes.get(names.TOOLS_CALLED))
        answered = error is None and attributes.get(names.OUTCOME, "complete") == "complete"
        offer = Offer(digest=listed.digest if listed else None, answered=answered, **_texts(attributes, ABOUT_OFFER))
        call = CallRow(
            *(span_id, trace_id, record.start_ns, record.end_ns, error, dumps(called)),
            input_tokens=_count(attributes.get(names.INPUT_TOKENS)),
            output_tokens=_count(attributes.get(names.OUTPUT_TOKENS)),
            offer=offer,
            **_texts(attributes, LABELS),
        )
        if called:
            made = tool_calls(called, parts_of(attributes.get(names.OUTPUT_MESSAGES)), offer, listed)
            uses.update((each.name, each.status) for each in made)
    span = trace_id, span_id, parent_id, encodable(record.name), record.start_ns, record.end_ns, record.client, error
    return Prepared(span, (tools, other_tools, body_tools), (gap, dumps(attributes), body or None), call, uses)


def _texts(attributes: Json, columns: dict[str, str]) -> Json:
    return {column: _text(attributes.get(name)) for column, name in columns.items()}


def _text(value: Any) -> str | None:
    return None if value is None else encodable(value) if isinstance(value, str) else dumps(value)


def _count(value: Any) -> int | None:
    return int(value) if str(value).isdecimal() and len(str(value)) < 16 else None


def insert(db: sqlite3.Connection, rows: list[Prepared]) -> None:
    """A few statements for the whole batch: each gives up the GIL, which a busy program is slow to give back."""
    rows = _supersede(db, rows)
    lists = _lists(db, dict(shared for row in rows for shared in row.lists if shared))
    offers = {offer: _offer(db, offer) for offer in {row.call.offer for row in rows if row.call}}
    (last,) = db.execute("SELECT ifnull(max(seq), 0) FROM sqlite_sequence WHERE name = 'spans'").fetchone()

    spans, calls, uses = [], [], []
    for key, row in enumerate(rows, last + 1):
        spans.append((key, *row.span, *(shared and lists[shared[0]] for shared in row.lists), *row.content))
        if row.call:
            offer = offers[row.call.offer]
            calls.append((key, offer, *msgspec.structs.astuple(row.call)[:-1]))
            uses += [(name, status, offer, key, times) for (name, status), times in row.uses.items()]
    _insert(db, "spans", spans)
    _insert(db, f"calls (span, offer, {CALL_COLUMNS})", calls)
    _insert(db, "uses", uses)
    db.execute(
        "INSERT INTO traces SELECT trace_id, start_ns, end_ns FROM spans WHERE key > ? ON CONFLICT (id) DO UPDATE "
        "SET start_ns = min(start_ns, excluded.start_ns), end_ns = max(end_ns, excluded.end_ns)",
        [last],
    )


def _supersede(db: sqlite3.Connection, rows: list[Prepared]) -> list[Prepared]:
    """Of spans with the same ids, the one that ends last stays. Deletes those it replaces, and returns what is new."""
    fresh: dict[tuple[str, ...], Prepared] = {}
    for row in rows:
        if row.end_ns > fresh.setdefault(row.span[:2], row).end_ns:
            fresh[row.span[:2]] = row
    replaced = []
    for trace_id, span_id, key, end_ns in db.execute(_RESENT, [dumps(list(fresh))]).fetchall():
        if fresh[trace_id, span_id].end_ns > end_ns:
            replaced.append(key)
        else:
            del fresh[trace_id, span_id]
    if replaced:
        for rows_of in ("uses WHERE span", "calls WHERE span", "spans WHERE key"):
            db.execute(f"DELETE FROM {rows_of} IN (SELECT value FROM json_each(?))", [dumps(replaced)])
    return list(fresh.values())


def _lists(db: sqlite3.Connection, wanted: dict[str, Callable[[], Iterable[bytes]]]) -> dict[str, int]:
    """Looked up for every batch, as `prune` may have deleted a list since the last."""
    keys = _keys(db, "lists", wanted)
    if new := {digest: list(pieces()) for digest, pieces in wanted.items() if digest not in keys}:
        digests = {piece: hashlib.sha256(piece).hexdigest()[:32] for piece in set(itertools.chain(*new.values()))}
        _insert(db, "pieces (data, digest)", list(digests.items()), "ON CONFLICT DO NOTHING")
        known = _keys(db, "pieces", digests.values())
        members = [(digest, dumps([known[digests[piece]] for piece in pieces])) for digest, pieces in new.items()]
        _insert(db, "lists (digest, pieces)", members)
        keys |= _keys(db, "lists", new)
    return keys


def _keys(db: sqlite3.Connection, table: str, digests: Iterable[str]) -> dict[str, int]:
    query = f"SELECT json_group_object(digest, key) FROM {table} WHERE digest IN (SELECT value FROM json_each(?))"
    return dict(loads(db.execute(query, [dumps(list(digests))]).fetchone()[0]))


def _offer(db: sqlite3.Connection, offer: Offer) -> int:
    values = msgspec.structs.astuple(offer)
    while not (found := db.execute(f"SELECT offer FROM offers WHERE {_SAME_OFFER}", values).fetchone()):
        _insert(db, f"offers ({OFFER_COLUMNS})", [values])
    return int(found[0])


def _insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]], otherwise: str = "") -> None:
    if not rows:
        return
    marks, step = f"({','.join('?' * len(rows[0]))})", min(500, db.getlimit(_MOST_VALUES) // len(rows[0]))
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        db.execute(f"INSERT INTO {table} VALUES {','.join([marks] * len(some))} {otherwise}", [*itertools.chain(*some)])
