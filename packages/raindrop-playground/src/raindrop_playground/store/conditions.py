"""A selection as SQL for SQLite. The file has no statistics, so the order of each join is chosen here."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from raindrop.tools.jsonio import dumps
from raindrop_playground.store.engine import DAY_NS, ORIGIN_COLUMNS, Position, Selection

_FEW = 5000  # Up to this many calls are quicker to fetch and sort than to come upon in the order of time.


def is_broad(selection: Selection) -> bool:
    """Whether it goes by cohorts and time alone, which is all that the tallies know."""
    broad = Selection(
        purposes=selection.purposes,
        equal={column: value for column, value in selection.equal.items() if column in ORIGIN_COLUMNS},
        since=selection.since,
        until=selection.until,
        cohorts=selection.cohorts,
    )
    return selection == broad


def split(selection: Selection) -> tuple[range | None, list[Selection]]:
    """The whole days that the tallies can answer for, and the selections that make up the rest."""
    since, until = selection.since, selection.until
    days = range(-(-(since or 0) // DAY_NS), (2**63 if until is None else until) // DAY_NS)
    if not (is_broad(selection) and days):
        return None, [selection]
    rest = [replace(selection, until=days.start * DAY_NS)] if since is not None else []
    return days, rest + ([replace(selection, since=days.stop * DAY_NS)] if until is not None else [])


class Query:
    """Writes the parts of one statement, and gathers their parameters."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._values: dict[str, Any] = {}

    def rows(self, statement: str) -> sqlite3.Cursor:
        return self._db.execute(statement, self._values)

    def bind(self, value: str | int | None) -> str:
        self._values[name := f"p{len(self._values)}"] = value
        return f":{name}"

    def position(self, position: Position) -> str:
        start_ns, id = position
        return f"({self.bind(start_ns)}, {self.bind(id)})"

    def among(self, choices: Iterable[str | int]) -> str:
        return f"IN (SELECT value FROM json_each({self.bind(dumps(list(choices)))}))"

    def calls(self, selection: Selection, joined: str = "") -> str:
        """What follows FROM to give the selected calls beside their cohorts, and beside what is `joined`."""
        indexed, others = self._call_terms(selection)
        by_cohort = selection.cohorts is not None or not selection.equal.keys().isdisjoint(ORIGIN_COLUMNS)
        if by_cohort and not indexed:
            tables = "cohorts CROSS JOIN calls INDEXED BY calls_by_cohort ON calls.cohort = cohorts.cohort"
        else:
            tables = "calls CROSS JOIN cohorts ON cohorts.cohort = +calls.cohort"
        terms = [self._cohort_terms(selection), *indexed, *others, *self._time_terms(selection, "calls")]
        return f"{tables} {joined} WHERE {' AND '.join(terms)}"

    def uses(self, selection: Selection) -> str:
        """What follows FROM to give the tool calls of the selected calls."""
        if not is_broad(selection):
            return self.calls(selection, "CROSS JOIN uses ON call = span")
        terms = [f"+uses.cohort IN ({self.cohorts(selection)})", *self._time_terms(selection, "uses")]
        return f"uses WHERE {' AND '.join(terms)}"

    def tallies(self, table: str, selection: Selection, days: range) -> str:
        """What follows FROM to give the tallies of a broad selection."""
        return f"{table} WHERE +cohort IN ({self.cohorts(selection)}) AND day >= {days.start} AND day < {days.stop}"

    def cohorts(self, selection: Selection) -> str:
        """A query for the keys of the cohorts that may hold selected calls."""
        return f"SELECT cohort FROM cohorts WHERE {self._cohort_terms(selection)}"

    def _cohort_terms(self, selection: Selection) -> str:
        terms = [f"purpose IN ({', '.join(map(self.bind, selection.purposes))})"]
        for column, value in selection.equal.items():
            if column in ORIGIN_COLUMNS:
                terms.append(f"cohorts.{column} IS {self.bind(value)}")
        if selection.cohorts is not None:
            terms.append(f"cohorts.cohort {self.among(selection.cohorts)}")
        return " AND ".join(terms)

    def _time_terms(self, selection: Selection, table: str) -> list[str]:
        bounds = ((">=", selection.since), ("<", selection.until))
        terms = [f"{table}.start_ns {sign} {self.bind(time)}" for sign, time in bounds if time is not None]
        if selection.before:
            terms.append(f"(calls.start_ns, calls.id) < {self.position(selection.before)}")
        return terms

    def _call_terms(self, selection: Selection) -> tuple[list[str], list[str]]:
        """The conditions that lead to few calls through an index, and the others."""
        indexed, others = [], []
        for column, value in selection.equal.items():
            if column not in ORIGIN_COLUMNS:
                indexed.append(f"calls.{column} = {self.bind(value)}")
        if selection.traces is not None:
            indexed.append(self._in_traces(selection.traces))
        if selection.failed:
            indexed.append("(calls.error IS NOT NULL OR failed_tools IS NOT NULL)")
        if selection.invalid:
            indexed.append("calls.invalid")
        if selection.expected:
            indexed.append("expected IS NOT NULL")

        sets = [self._callers(tool) for tool in selection.called]
        if selection.words:
            quoted = " ".join(f'"{word}"' for word in selection.words)
            sets.append(f"SELECT rowid FROM words WHERE words MATCH {self.bind(quoted)}")
        for keys in sets:
            if self.rows(f"{keys} LIMIT 1 OFFSET {_FEW}").fetchone():
                others.append(f"+span IN ({keys})")  # The plus sign keeps SQLite from starting with this.
            else:
                indexed.append(f"span IN ({keys})")
        others += [f"span NOT IN ({self._callers(tool)})" for tool in selection.not_called]
        if selection.concerning:
            tool, cohorts = selection.concerning
            others.append(f"(+calls.cohort {self.among(cohorts)} OR +span IN ({self._callers(tool)}))")
        return indexed, others

    def _in_traces(self, ids: Sequence[str]) -> str:
        return f"calls.trace IN (SELECT key FROM traces WHERE id {self.among(ids)})"

    def _callers(self, tool: str) -> str:
        return f"SELECT call FROM uses WHERE name = {self.bind(tool)}"
