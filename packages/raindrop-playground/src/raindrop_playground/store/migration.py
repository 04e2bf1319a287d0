"""Brings a store of version 1 up to date, by reading each span back and writing it as a new one would be."""

import functools
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import loads
from raindrop.tools.model import Tool, ToolList
from raindrop_playground.store import StoreError, pieces, tables, writing

_OLD_TABLES = ("uses", "calls", "offers", "traces", "spans", "lists", "pieces")
_READ = ("spans", "lists", "pieces")  # The other tables hold nothing that these do not.
_BATCH_SPANS, _BATCH_BYTES = 500, 16 << 20
_CACHED = 4096
_SECONDS_BETWEEN_REPORTS = 2


def report(text: str) -> None:
    with suppress(OSError, ValueError):  # A program may have closed its stderr.
        if sys.stderr:
            print(f"raindrop: {text}", file=sys.stderr, flush=True)


def upgrade(db: sqlite3.Connection, location: object) -> None:
    """Within the caller's transaction, so that the file is of one version or the other whatever happens."""
    for table in _OLD_TABLES:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}" if table in _READ else f"DROP TABLE {table}")
    for statement in tables.STATEMENTS:
        db.execute(statement)

    (total,) = db.execute("SELECT count(*) FROM old_spans").fetchone()
    report(f"upgrading {location} to the current format: {total:,} spans")
    done, reported = 0, time.monotonic()
    for batch in _batches(db):
        prepared, refused = writing.prepare(batch)
        if refused:
            raise StoreError(f"cannot upgrade {location}, which is left as it was: {refused[0]}")
        writing.insert(db, prepared)
        done += len(batch)
        if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            report(f"upgraded {done:,} of {total:,} spans ({done / total:.0%})")
            reported = time.monotonic()
    for table in _READ:
        db.execute(f"DROP TABLE old_{table}")


class _OldLists:
    """Version 1's lists of pieces. Many spans share a list and many lists a tool, so each is read and parsed once."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._piece = functools.lru_cache(_CACHED)(self._read_piece)
        self._tool = functools.lru_cache(_CACHED)(_read_tool)
        self.members = functools.lru_cache(_CACHED)(self._read_members)
        self.tools = functools.lru_cache(_CACHED)(self._read_tools)

    def _read_piece(self, key: int) -> bytes:
        return bytes(self._db.execute("SELECT data FROM old_pieces WHERE key = ?", [key]).fetchone()[0])

    def _read_members(self, key: int | None) -> list[bytes]:
        row = self._db.execute("SELECT pieces FROM old_lists WHERE key = ?", [key]).fetchone()
        return [self._piece(each) for each in loads(row[0])] if row else []

    def _read_tools(self, key: int) -> ToolList:
        parsed = [self._tool(member) for member in self.members(key)]
        documents = [document for _, document in parsed]
        return ToolList([tool for tool, _ in parsed], documents=documents)


def _read_tool(data: bytes) -> tuple[Tool, str]:
    return msgspec.convert(loads(data), Tool), data.decode()


def _batches(db: sqlite3.Connection) -> Iterator[list[SpanRecord]]:
    lists = _OldLists(db)
    batch, size = [], 0
    rows = db.execute("SELECT * FROM old_spans ORDER BY key")
    rows.row_factory = sqlite3.Row
    for row in rows:
        batch.append(record := _record(row, lists))
        size += len(row["attributes"]) + len(record.body or b"")
        if len(batch) == _BATCH_SPANS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _record(row: sqlite3.Row, lists: _OldLists) -> SpanRecord:
    attributes, body = loads(row["attributes"]), None
    attributes.update(map(loads, lists.members(row["other_tools"])))
    if row["body"]:
        rest, gap = pieces.unpack(row["body"]), row["body_gap"]
        body = b"".join([rest[:gap], *lists.members(row["body_tools"]), rest[gap:]])
    elif _was_scrubbed(attributes):
        attributes[names.EDITED] = True
    return SpanRecord(
        name=row["name"],
        trace_id=int(row["trace_id"], 16),
        span_id=int(row["id"], 16),
        parent_id=int(row["parent_id"], 16) if row["parent_id"] else None,
        start_ns=row["start_ns"],
        end_ns=row["end_ns"],
        attributes=attributes,
        tools=lists.tools(row["tools"]) if row["tools"] else None,
        body=body,
        client=bool(row["client"]),
        error=row["error"],
    )


def _was_scrubbed(attributes: dict[str, object]) -> bool:
    """Of a span without a body. Version 1 marked no edit, but `scrub=` and length limits kept the body out."""
    ingested = "service.name" in attributes
    withheld = names.WITHHELD in attributes or attributes.get(names.TOOLS_CAPTURE) == "override"
    return names.FORMAT in attributes and not ingested and not withheld
