"""The local store. Each operation has a connection of its own, so any thread or forked process may call."""

__lazy_modules__ = ["raindrop_playground.store.writing"]

import itertools
import sqlite3
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import dumps, loads
from raindrop.tools.model import ToolList
from raindrop_playground.store import loading, pieces, pruning
from raindrop_playground.store.conditions import Query, is_broad, split
from raindrop_playground.store.engine import (
    CALL_COLUMNS,
    COHORT_COLUMNS,
    DAY_NS,
    PURPOSES,
    Bill,
    CallRow,
    Engine,
    Group,
    Outcome,
    Position,
    Prompt,
    Selection,
    TraceRow,
    UseCount,
    read_bill,
    read_call,
    read_cohort,
)
from raindrop_playground.store.schema import connect, create_tables, memory_address, open_database
from raindrop_playground.store.tables import CALL_KEYS, CALL_SUMS, LATEST_LISTINGS, SPANS_BY_IDS, USE_SUMS
from raindrop_playground.store.writing import Prepared, Written, insert, prepare

type Connecting = AbstractContextManager[sqlite3.Connection]

_SPELLED = {
    "trace_id": "(SELECT id FROM traces WHERE key = calls.trace)",
    "failed_tools": "ifnull(failed_tools, '[]')",
}
_CALL = ", ".join(_SPELLED.get(column, column) for column in CALL_COLUMNS)
_NEWEST_FIRST, _OLDEST_FIRST = "calls.start_ns DESC, calls.id DESC", "calls.start_ns, calls.id"
_HAS_IDS = f"spans.key IN (SELECT spans.key FROM {SPANS_BY_IDS})"
_MARK_CHANGE = "UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'spans'"  # `marker` reads this.


class Sqlite(Engine):
    counts_outcomes = True

    def __init__(self, path: Path) -> None:
        self.path, self.location = path, str(path)

    def write(self, records: Iterable[SpanRecord], patience: float | None = None) -> "Written":
        """`patience` is how many seconds to wait for another process's lock."""
        prepared, refused = prepare(records)
        return Written(self.insert(prepared, patience), refused)

    def insert(self, spans: "list[Prepared]", patience: float | None = None) -> int:
        """All or nothing. Returns how many were new."""
        with self._connect(create=True, patience=patience) as db, db:
            db.execute("BEGIN IMMEDIATE")
            return insert(db, spans)

    def expect(self, trace_id: str, span_id: str, tools: Sequence[str] | None) -> None:
        with self._connect() as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute(
                "UPDATE calls SET expected = ? WHERE id = ? AND trace = (SELECT key FROM traces WHERE id = ?)",
                [None if tools is None else dumps(tools), span_id, trace_id],
            )
            db.execute(_MARK_CHANGE)

    def keep_trial(self, id: str, start_ns: int, summary: str, calls: str) -> None:
        with self._connect(create=True) as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("REPLACE INTO trials VALUES (?, ?, ?, ?)", [id, start_ns, summary, calls])
            db.execute(_MARK_CHANGE)

    def trials(self, prefix: str, limit: int) -> list[tuple[str, str]]:
        """The id and the summary of each trial whose id starts so, newest first."""
        statement = "SELECT id, summary FROM trials WHERE instr(id, ?) = 1 ORDER BY start_ns DESC LIMIT ?"
        with self._reading() as db:
            return db.execute(statement, [prefix, min(limit, 2**62)]).fetchall()

    def trial(self, id: str) -> tuple[str, str] | None:
        with self._reading() as db:
            found: tuple[str, str] | None = db.execute(
                "SELECT summary, calls FROM trials WHERE id = ?", [id]
            ).fetchone()
            return found

    def prune(self, before: int, *, dry_run: bool) -> tuple[int, ...]:
        """Delete the traces that ended before a time, and count the calls, spans, traces and trials that go."""
        with self._connect() as db:
            with db:
                db.execute("BEGIN" if dry_run else "BEGIN IMMEDIATE")
                counts = pruning.choose(db, before)
                if dry_run or not any(counts):
                    return counts
                pruning.delete(db)
                db.execute(_MARK_CHANGE)
            db.execute("VACUUM")  # This gives the space back, and leaves no deleted prompt in the file.
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return counts

    def calls(self, selection: Selection, limit: int | None) -> list[CallRow]:
        with self._reading() as db:
            return list(_calls(db, selection, _NEWEST_FIRST, limit))

    def every_call(self, selection: Selection) -> Iterator[CallRow]:
        with self._reading() as db:
            yield from _calls(db, selection, _OLDEST_FIRST, None)

    def prompts(self, selection: Selection) -> Iterator[Prompt]:
        columns = ", ".join(_SPELLED.get(column, f"calls.{column}") for column in Prompt.__struct_fields__)
        with self._reading() as db:
            query = Query(db)
            rows = query.rows(f"SELECT {columns} FROM {query.calls(selection)} ORDER BY {_OLDEST_FIRST}")
            yield from itertools.starmap(Prompt, rows)

    def groups(self, selection: Selection, tool: str | None = None) -> list[Group]:
        counts, called, latest = Counter[int](), Counter[int](), dict[int, int]()
        days, rest = split(selection)
        with self._reading() as db:
            query = Query(db)
            if days:
                tallies = query.tallies("call_tallies", selection, days)
                counts.update(dict(query.rows(f"SELECT cohort, sum(calls) FROM {tallies} GROUP BY cohort")))
                before = query.bind(2**63 - 1 if selection.until is None else selection.until)
                last = f"SELECT max(start_ns) FROM calls WHERE cohort = cohorts.cohort AND start_ns < {before}"
                latest.update(query.rows(f"SELECT cohort, ({last}) FROM cohorts WHERE cohort {query.among(counts)}"))
            for part in rest:
                statement = (
                    f"SELECT calls.cohort, count(*), max(start_ns) FROM {query.calls(part)} GROUP BY +calls.cohort"
                )
                for cohort, count, start_ns in query.rows(statement):
                    counts[cohort] += count
                    latest[cohort] = max(start_ns, latest.get(cohort) or 0)
            for cohort, *_, callers in _use_sums(db, selection, tool) if tool is not None else ():
                called[cohort] += callers
            columns = ", ".join(COHORT_COLUMNS)
            rows = query.rows(f"SELECT cohort, {columns} FROM cohorts WHERE cohort {query.among(+counts)}")
            return [Group(key, counts[key], called[key], latest[key], *read_cohort(values)) for key, *values in rows]

    def uses(self, selection: Selection, groups: Sequence[Group], tool: str | None = None) -> list[UseCount]:
        with self._reading() as db:
            return [UseCount(*row[:-1]) for row in _use_sums(db, selection, tool) if row[2]]

    def bills(self, selection: Selection, groups: Sequence[Group], period_ns: int) -> list[Bill]:
        with self._reading() as db:
            return list(map(read_bill, _call_sums(db, selection, period_ns)))

    def turns(self, selection: Selection, tool: str) -> list[tuple[Sequence[int], int, int]]:
        with self._reading() as db:
            query = Query(db)
            calling = f"SELECT uses.trace FROM {query.uses(selection)} AND name = {query.bind(tool)}"
            if is_broad(selection) and selection.since is None and selection.until is None:
                statement = (
                    "SELECT cohorts, count(*), 0 FROM traces WHERE cohorts IS NOT NULL GROUP BY cohorts UNION ALL "
                    f"SELECT cohorts, 0, count(*) FROM traces WHERE key IN ({calling}) GROUP BY +cohorts"
                )
            else:
                statement = (
                    f"SELECT cohorts, count(*), sum(trace IN ({calling})) FROM (SELECT trace, group_concat(DISTINCT "
                    f"calls.cohort) AS cohorts FROM {query.calls(selection)} GROUP BY +trace) GROUP BY cohorts"
                )
            return [(loads(f"[{cohorts}]"), count, called) for cohorts, count, called in query.rows(statement)]

    def common_errors(self, selection: Selection, tool: str | None, most: int) -> list[tuple[str, str, int]]:
        with self._reading() as db:
            query = Query(db)
            named = "" if tool is None else f"AND name = {query.bind(tool)}"
            rows = query.rows(
                "SELECT name, error, times FROM (SELECT *, row_number() OVER (PARTITION BY name ORDER BY times DESC, "
                f"error) AS rank FROM (SELECT name, uses.error, count(*) AS times FROM {query.uses(selection)} {named} "
                f"AND uses.error IS NOT NULL GROUP BY name, uses.error)) WHERE rank <= {most:d} ORDER BY name, rank"
            ).fetchall()
            texts = pieces.load(db, [key for _, key, _ in rows])
        return [(name, texts[key].decode(), times) for name, key, times in rows]

    def usual_results(self, selection: Selection, returned: Mapping[str, int]) -> list[tuple[str, Any, int]]:
        with self._reading() as db:
            query = Query(db)
            rows = query.rows(
                f"SELECT name, result, max(times) FROM (SELECT name, result, count(*) AS times "
                f"FROM {query.uses(selection)} AND name {query.among(returned)} AND uses.outcome = 'returned' "
                "AND result IS NOT NULL GROUP BY name, result HAVING times > 1) GROUP BY name"
            )
            usual = [(name, key, times) for name, key, times in rows if 2 * times > returned[name]]
            texts = pieces.load(db, [key for _, key, _ in usual])
        return [(name, loads(texts[key]), times) for name, key, times in usual]

    def switches(
        self, selection: Selection, lanes: Sequence[Mapping[int, int]], limit: int
    ) -> list[list[tuple[CallRow | None, CallRow]]]:
        with self._reading() as db:
            return [_switches(db, selection, lane, limit) for lane in lanes]

    def outcomes(self, trace_id: str, span_id: str | None = None) -> dict[str, list[Outcome]]:
        with self._reading() as db:
            return loading.outcomes(db, trace_id, span_id)

    def lists(self, seen: Mapping[str, int]) -> dict[str, ToolList]:
        with self._reading() as db:
            return loading.lists(db, seen)

    def listings(self, ids: Sequence[str]) -> list[SpanRecord]:
        with self._reading() as db:
            return list(loading.spans(db, f"spans.key IN ({LATEST_LISTINGS})", list(ids)).values())

    def traces(self, selection: Selection, before: Position | None, limit: int) -> list[TraceRow]:
        with self._reading() as db:
            query = Query(db)
            if selection == Selection(purposes=selection.purposes):
                others = Selection(purposes=[each for each in PURPOSES if each not in selection.purposes])
                terms = [f"NOT EXISTS (SELECT 1 FROM {query.calls(others)} AND trace = traces.key)"]
                terms.append("NOT EXISTS (SELECT 1 FROM spans WHERE trace = traces.key AND kind = 'listing')")
            elif is_broad(selection) and selection.since is None and selection.until is None:
                cohorts = "json_each('[' || traces.cohorts || ']')"
                terms = [f"EXISTS (SELECT 1 FROM {cohorts} WHERE +value IN ({query.cohorts(selection)}))"]
            else:
                terms = [f"+key IN (SELECT trace FROM {query.calls(selection)})"]
            if before:
                terms.append(f"(start_ns, id) < {query.position(before)}")
            inside = "FROM spans WHERE spans.trace = page.key"
            rows = query.rows(
                f"SELECT id, (SELECT name {inside} ORDER BY parent_id IS NOT NULL, start_ns, id LIMIT 1), "
                f"start_ns, end_ns, (SELECT count(*) {inside}), (SELECT count(error) > 0 {inside}) "
                f"FROM (SELECT * FROM traces WHERE {' AND '.join(terms)} ORDER BY start_ns DESC, id DESC "
                f"LIMIT {limit:d}) AS page ORDER BY start_ns DESC, id DESC"
            )
            return [TraceRow(*row) for row in rows]

    def spans(self, trace_id: str, span_id: str | None = None, *, whole: bool = True) -> list[SpanRecord]:
        where, values = ("traces.id = ? AND spans.id = ?", [span_id]) if span_id else ("traces.id = ?", [])
        with self._reading() as db:
            return list(loading.spans(db, where, trace_id, *values, whole=whole).values())

    def whole_spans(self, ids: Sequence[tuple[str, str]]) -> list[SpanRecord]:
        with self._reading() as db:
            return list(loading.spans(db, _HAS_IDS, list(ids)).values())

    def spans_of(self, calls: Sequence[CallRow]) -> list[SpanRecord]:
        with self._reading() as db:
            return list(loading.spans(db, _HAS_IDS, [(row.trace_id, row.id) for row in calls], whole=False).values())

    def call_ids(self, prefix: str) -> list[tuple[str, str]]:
        source = "calls CROSS JOIN traces ON key = trace WHERE calls.id BETWEEN :id AND :id || 'g'"
        with self._reading() as db:
            return db.execute(
                f"SELECT traces.id, calls.id FROM {source} ORDER BY 2, 1 LIMIT 20", {"id": prefix}
            ).fetchall()

    def trace_ids(self, prefix: str) -> list[str]:
        statement = "SELECT id FROM traces WHERE id BETWEEN :id AND :id || 'g' ORDER BY id LIMIT 20"
        with self._reading() as db:
            return [id for (id,) in db.execute(statement, {"id": prefix})]

    def marker(self) -> str:
        with self._reading() as db:
            return dumps(db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'spans'").fetchone())

    def _connect(self, *, create: bool = False, patience: float | None = None) -> Connecting:
        return connect(self.path, create=create, patience=patience)

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """All that is read in the block is of one moment."""
        with self._connect() as db:
            db.execute("BEGIN")
            yield db


class InMemory(Sqlite):
    """A store that touches no disk, and lasts as long as this object. It is for one thread at a time."""

    def __init__(self, name: str) -> None:
        super().__init__(Path(name))
        self._address = memory_address()
        keeper = open_database(self._address, None)
        weakref.finalize(self, keeper.close)
        create_tables(keeper)

    def _connect(self, *, create: bool = False, patience: float | None = None) -> Connecting:
        return closing(open_database(self._address, patience))


def _calls(db: sqlite3.Connection, selection: Selection, order: str, limit: int | None) -> Iterator[CallRow]:
    query = Query(db)
    statement = f"SELECT {_CALL} FROM {query.calls(selection)} ORDER BY {order}"
    return map(read_call, query.rows(statement if limit is None else f"{statement} LIMIT {limit:d}"))


def _call_sums(db: sqlite3.Connection, selection: Selection, period_ns: int) -> Iterator[Any]:
    """A cohort, the start of a period, the billing, and the values of CALL_SUMS."""
    query = Query(db)
    days, rest = split(selection) if period_ns == DAY_NS else (None, [selection])
    sources = [f"SELECT * FROM {query.tallies('call_tallies', selection, days)}"] if days else []
    for part in rest:
        keys = [f"{term.format(row='calls')} AS {key.split()[0]}" for key, term in CALL_KEYS.items()]
        sums = [f"sum({term.format(row='calls')}) AS {column}" for column, term in CALL_SUMS.items()]
        columns = ", ".join([*keys, f"calls.start_ns / {period_ns:d} AS day", *sums])
        sources.append(f"SELECT {columns} FROM {query.calls(part)} GROUP BY 2, 1, 3, 4")
    summed = ", ".join("iif(band < 0, NULL, input_tokens)" if it == "input_tokens" else it for it in CALL_SUMS)
    for source in sources:
        yield from query.rows(f"SELECT cohort, day * {period_ns:d}, billing, {summed} FROM ({source}) WHERE calls")


def _use_sums(db: sqlite3.Connection, selection: Selection, tool: str | None) -> Iterator[Any]:
    """A cohort, a name, and the values of USE_SUMS."""
    query = Query(db)
    named = "" if tool is None else f"AND name = {query.bind(tool)}"
    days, rest = split(selection)
    if days:
        sums = ", ".join(f"sum({column})" for column in USE_SUMS)
        tallies = query.tallies("use_tallies", selection, days)
        yield from query.rows(f"SELECT cohort, name, {sums} FROM {tallies} {named} GROUP BY name, cohort")
    for part in rest:
        sums = ", ".join(f"sum({term.format(row='uses')})" for term in USE_SUMS.values())
        source = query.calls(part, "CROSS JOIN uses ON call = span")
        yield from query.rows(f"SELECT uses.cohort, name, {sums} FROM {source} {named} GROUP BY name, uses.cohort")


def _switches(
    db: sqlite3.Connection, selection: Selection, lane: Mapping[int, int], limit: int
) -> list[tuple[CallRow | None, CallRow]]:
    """Goes back from one switch to the one before through the index, and so reads none of the calls between."""

    def nearest(order: str, cohorts: Iterable[int], term: str, row: CallRow | None) -> tuple[int, CallRow] | None:
        query = Query(db)
        source = query.calls(replace(selection, cohorts=list(cohorts)))
        if row:
            source += f" AND (calls.start_ns, calls.id) {term} {query.position(row.position)}"
        found = query.rows(f"SELECT calls.cohort, {_CALL} FROM {source} ORDER BY {order} LIMIT 1").fetchone()
        return found and (lane[found[0]], read_call(found[1:]))

    switches: list[tuple[CallRow | None, CallRow]] = []
    last = nearest(_NEWEST_FIRST, lane, "<", None)
    while last and len(switches) < limit:
        version, row = last
        last = nearest(_NEWEST_FIRST, (key for key in lane if lane[key] != version), "<", row)
        before = last[1] if last else None
        first = nearest(_OLDEST_FIRST, (key for key in lane if lane[key] == version), ">", before)
        switches.append((before, first[1] if first else row))
    return switches
