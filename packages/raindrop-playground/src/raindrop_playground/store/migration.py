"""Brings a store of version 1 up to date, by reading each span back and writing it as a new one would be."""

import functools
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import loads
from raindrop.tools.model import ToolList
from raindrop_playground.store import StoreError, pieces, tables, writing

_OLD_TABLES = ("uses", "calls", "offers", "traces", "spans", "lists", "pieces")
_READ = ("spans", "lists", "pieces")  # The other tables hold nothing that these do not.
_BATCH_SPANS, _BATCH_BYTES = 500, 16 << 20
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


def _batches(db: sqlite3.Connection) -> Iterator[list[SpanRecord]]:
    @functools.lru_cache(maxsize=64)
    def members(key: int | None) -> list[bytes]:
        query = (
            "SELECT data FROM old_lists, json_each(old_lists.pieces) AS place "
            "JOIN old_pieces ON old_pieces.key = place.value WHERE old_lists.key = ? ORDER BY place.key"
        )
        return [data for (data,) in db.execute(query, [key])]

    @functools.lru_cache(maxsize=64)
    def tool_list(key: int) -> ToolList:
        return ToolList(documents=[document.decode() for document in members(key)])

    batch, size = [], 0
    rows = db.execute("SELECT * FROM old_spans ORDER BY key")
    rows.row_factory = sqlite3.Row
    for row in rows:
        batch.append(record := _record(row, members, tool_list))
        size += len(row["attributes"]) + len(record.body or b"")
        if len(batch) == _BATCH_SPANS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _record(
    row: sqlite3.Row, members: Callable[[int | None], list[bytes]], tool_list: Callable[[int], ToolList]
) -> SpanRecord:
    attributes, body = loads(row["attributes"]), None
    attributes.update(map(loads, members(row["other_tools"])))
    if row["body"]:
        rest, gap = pieces.unpack(row["body"]), row["body_gap"]
        body = b"".join([rest[:gap], *members(row["body_tools"]), rest[gap:]])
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
        tools=tool_list(row["tools"]) if row["tools"] else None,
        body=body,
        client=bool(row["client"]),
        error=row["error"],
    )


def _was_scrubbed(attributes: dict[str, object]) -> bool:
    """Of a span without a body. Version 1 marked no edit, but `scrub=` and length limits kept the body out."""
    ingested = "service.name" in attributes
    withheld = names.WITHHELD in attributes or attributes.get(names.TOOLS_CAPTURE) == "override"
    return names.FORMAT in attributes and not ingested and not withheld
