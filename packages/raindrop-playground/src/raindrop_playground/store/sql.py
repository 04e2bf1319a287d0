"""Statements that do much at once, since each step gives up the GIL and a busy program is slow to return it."""

import itertools
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from raindrop.tools.jsonio import dumps, loads

AMONG = "IN (SELECT value FROM json_each(?))"
"""Its parameter is a JSON array, which may be longer than a statement's limit on parameters."""

_ROWS_AT_ONCE = 500


def fetch(db: sqlite3.Connection, columns: str, source: str, *values: Any) -> list[list[Any]]:
    """`SELECT columns FROM source`, in one step and in no order. A value that is a list is bound as JSON."""
    query = f"SELECT json_group_array(json_array({columns})) FROM {source}"
    rows: list[list[Any]] = loads(db.execute(query, _bound(values)).fetchone()[0])
    return rows


def run(db: sqlite3.Connection, statement: str, *values: Any) -> sqlite3.Cursor:
    """A value that is a list is bound as JSON."""
    return db.execute(statement, _bound(values))


def insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]], otherwise: str = "") -> None:
    """`table` may name its columns. `otherwise` is an ON CONFLICT clause."""
    if not rows:
        return
    marks = f"({','.join('?' * len(rows[0]))})"
    size = min(_ROWS_AT_ONCE, db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // len(rows[0]))
    for some in itertools.batched(rows, size, strict=False):
        db.execute(f"INSERT INTO {table} VALUES {','.join([marks] * len(some))} {otherwise}", [*itertools.chain(*some)])


def _bound(values: Iterable[Any]) -> list[Any]:
    return [dumps(value) if isinstance(value, list) else value for value in values]
