"""The local store. Each operation has a connection of its own, so any thread or forked process may call."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import dumps, loads
from raindrop.tools.model import Tool, ToolList
from raindrop_playground.store import bodies
from raindrop_playground.store.engine import Engine, Parameters, Position, Selection, TraceRow
from raindrop_playground.store.schema import connect

_OLD = "SELECT id FROM traces WHERE start_ns < :before AND end_ns < :before"
_PRUNE = (
    f"DELETE FROM uses WHERE span IN (SELECT span FROM calls WHERE trace_id IN ({_OLD}))",
    f"DELETE FROM calls WHERE trace_id IN ({_OLD})",
    f"DELETE FROM spans WHERE trace_id IN ({_OLD})",
    f"DELETE FROM traces WHERE id IN ({_OLD})",
    "DELETE FROM offers WHERE offer NOT IN (SELECT offer FROM calls)",
    "DELETE FROM lists WHERE key IN (SELECT key FROM lists "
    "EXCEPT SELECT tools FROM spans EXCEPT SELECT other_tools FROM spans EXCEPT SELECT body_tools FROM spans)",
    "DELETE FROM pieces WHERE key NOT IN (SELECT value FROM lists, json_each(lists.pieces))",
)


class Sqlite(Engine):
    def __init__(self, path: Path) -> None:
        self.path, self.location = path, str(path)

    def write(self, records: Iterable[SpanRecord], patience: float = 30) -> None:
        """All or nothing. `patience` is how many seconds to wait for another process's lock."""
        from raindrop_playground.store.writing import insert, prepare

        rows = [prepare(record) for record in records]
        with connect(self.path, create=True, patience=patience) as db, db:
            db.execute("BEGIN IMMEDIATE")
            insert(db, rows)

    def prune(self, before: int, *, dry_run: bool) -> tuple[int, ...]:
        """Delete the traces that ended before a time, and count their calls, their spans and them."""
        values = {"before": before}
        with connect(self.path) as db:
            with db:
                db.execute("BEGIN" if dry_run else "BEGIN IMMEDIATE")
                counts = tuple(
                    db.execute(f"SELECT count(*) FROM {table} IN ({_OLD})", values).fetchone()[0]
                    for table in ("calls WHERE trace_id", "spans WHERE trace_id", "traces WHERE id")
                )
                if dry_run or not any(counts):
                    return counts
                for statement in _PRUNE:
                    db.execute(statement, values)
            db.execute("VACUUM")  # gives the space back, and leaves no deleted prompt in the file
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return counts

    def uses(self, selection: Selection) -> Iterable[Any]:
        values: Parameters = {}
        # Most selections hold nearly every call, so it is quicker to name the others.
        others = f"SELECT span FROM calls WHERE ({self._where(selection, values)}) IS NOT TRUE"
        query = f"SELECT offer, name, status, sum(times) FROM uses WHERE span NOT IN ({others}) GROUP BY 2, 3, 1"
        return self._rows(query, values)

    def lists(self, seen: Mapping[str, int]) -> dict[str, ToolList]:
        values: Parameters = {}
        with connect(self.path) as db:
            db.execute("BEGIN")
            chosen = f"FROM lists WHERE {self._among('digest', list(seen), values)}"
            lists = {digest: loads(keys) for digest, keys in db.execute(f"SELECT digest, pieces {chosen}", values)}
            wanted = self._among("key", list({key for keys in lists.values() for key in keys}), values)
            texts = dict(db.execute(f"SELECT key, CAST(data AS TEXT) FROM pieces WHERE {wanted}", values))
        tools = {key: _tool(text) for key, text in texts.items()}
        return {
            digest: ToolList.restored(map(tools.__getitem__, keys), map(texts.__getitem__, keys), digest)
            for digest, keys in lists.items()
        }

    def traces(self, selection: Selection | None, before: Position | None, limit: int) -> list[TraceRow]:
        values: Parameters = {}
        chosen = f"+id IN (SELECT trace_id FROM calls WHERE {self._where(selection, values)})" if selection else "1"
        inside = "FROM spans WHERE spans.trace_id = page.id"
        rows = self._rows(
            f"SELECT id, (SELECT name {inside} ORDER BY parent_id IS NOT NULL, start_ns, id LIMIT 1), "
            f"start_ns, end_ns, (SELECT count(*) {inside}), (SELECT count(error) > 0 {inside}) "
            f"FROM (SELECT * FROM traces WHERE {chosen} AND {self._before(before, values)} "
            f"ORDER BY start_ns DESC, id DESC LIMIT {limit:d}) AS page ORDER BY start_ns DESC, id DESC",
            values,
        )
        return [TraceRow(*row) for row in rows]

    def spans(self, trace_id: str, span_id: str | None = None) -> list[SpanRecord]:
        values: Parameters = {"trace": trace_id, "span": span_id}
        with connect(self.path) as db:
            db.execute("BEGIN")
            db.row_factory = sqlite3.Row
            query = "SELECT * FROM spans WHERE trace_id = :trace" + (" AND id = :span" if span_id else "")
            return [_record(db, row, whole=bool(span_id)) for row in db.execute(query, values)]

    def call_ids(self, prefix: str) -> list[tuple[str, str]]:
        query = "SELECT trace_id, id FROM calls WHERE id BETWEEN :id AND :id || 'g' ORDER BY id, trace_id LIMIT 20"
        return [(row[0], row[1]) for row in self._rows(query, {"id": prefix})]

    def trace_ids(self, prefix: str) -> list[str]:
        query = "SELECT id FROM traces WHERE id BETWEEN :id AND :id || 'g' ORDER BY id LIMIT 20"
        return [row[0] for row in self._rows(query, {"id": prefix})]

    def marker(self) -> str:
        (keys,) = self._rows("SELECT (SELECT min(key) FROM spans), (SELECT max(key) FROM spans)", {})
        return dumps(keys)

    def _rows(self, query: str, values: Parameters) -> Iterator[Sequence[Any]]:
        with connect(self.path) as db:
            yield from db.execute(query, values)

    def _calls(self, selection: Selection, values: Parameters) -> str:
        return f"calls CROSS JOIN offers USING (offer) WHERE {self._where(selection, values)}"

    def _bind(self, value: str | int, values: Parameters) -> str:
        values[name := f"p{len(values)}"] = value
        return f":{name}"

    def _among(self, column: str, choices: Sequence[str] | Sequence[int], values: Parameters) -> str:
        return f"{column} IN (SELECT value FROM json_each({self._bind(dumps(choices), values)}))"

    def _called(self, tool: str, values: Parameters) -> str:
        return f"(+span IN (SELECT span FROM uses WHERE name = {self._bind(tool, values)}))"


def _tool(document: bytes | str) -> Tool:
    return msgspec.convert(loads(document), Tool)


def _pieces(db: sqlite3.Connection, key: int | None) -> list[bytes]:
    query = "SELECT data FROM lists, json_each(lists.pieces) AS place JOIN pieces ON pieces.key = place.value"
    return [row[0] for row in db.execute(f"{query} WHERE lists.key = ? ORDER BY place.key", [key])]


def _record(db: sqlite3.Connection, row: sqlite3.Row, *, whole: bool) -> SpanRecord:
    record = SpanRecord(
        name=row["name"],
        trace_id=int(row["trace_id"], 16),
        span_id=int(row["id"], 16),
        parent_id=int(row["parent_id"], 16) if row["parent_id"] else None,
        start_ns=row["start_ns"],
        end_ns=row["end_ns"],
        attributes=loads(row["attributes"]),
        client=bool(row["client"]),
        error=row["error"],
    )
    if whole:
        record.attributes.update(map(loads, _pieces(db, row["other_tools"])))
        if row["tools"]:
            record.tools = ToolList(map(_tool, _pieces(db, row["tools"])))
        if row["body"]:
            rest, gap = bodies.unpack(row["body"]), row["body_gap"]
            record.body = b"".join([rest[:gap], *_pieces(db, row["body_tools"]), rest[gap:]])
    return record
