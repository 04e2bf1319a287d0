"""A selection of calls as a condition in ClickHouse's SQL. Users' values are bound as parameters."""

from collections.abc import Iterable
from typing import Any

from raindrop_playground.store import Unavailable
from raindrop_playground.store.clickhouse_sql import START, word_pattern
from raindrop_playground.store.engine import Position, Selection

type Parameters = dict[str, Any]


def matching(selection: Selection, values: Parameters) -> str:
    for name in ("failed", "invalid"):
        if getattr(selection, name):
            raise Unavailable(f"the filter `{name}` is not available on ClickHouse; `trace` shows what each tool did")
    terms = [f"purpose IN {array(selection.purposes, values)}", *between(selection.since, selection.until, values)]
    for column, value in selection.equal.items():
        terms.append(f"{column} IS NULL" if value is None else f"{column} = {bind(value, values)}")
    if selection.traces is not None:
        terms.append(f"trace_id IN {array(selection.traces, values)}")
    if selection.cohorts is not None:
        terms.append(f"cohort IN {array(selection.cohorts, values, 'UInt64')}")
    if selection.concerning:
        tool, cohorts = selection.concerning
        terms.append(f"(cohort IN {array(cohorts, values, 'UInt64')} OR {calls_tool(tool, values)})")
    if selection.expected:
        terms.append("expected IS NOT NULL")
    terms += [calls_tool(tool, values) for tool in selection.called]
    terms += [f"NOT {calls_tool(tool, values)}" for tool in selection.not_called]
    terms += [f"match(searched, {bind(word_pattern(word), values)})" for word in selection.words]
    return " AND ".join([*terms, precedes(selection.before, values)])


def between(since: int | None, until: int | None, values: Parameters) -> list[str]:
    """The table is partitioned by this column, and is pruned only by conditions that name it bare."""
    bounds = [(sign, time) for sign, time in ((">=", since), ("<", until)) if time is not None]
    return [f"Timestamp {sign} fromUnixTimestamp64Nano({bind(time, values)})" for sign, time in bounds]


def precedes(position: Position | None, values: Parameters) -> str:
    return f"(start_ns, id) < ({bind(position[0], values)}, {bind(position[1], values)})" if position else "1"


def started_at(starts: Iterable[int], values: Parameters) -> str:
    return f"toUInt64({START}) IN {array(starts, values)}"


def calls_tool(tool: str, values: Parameters) -> str:
    return f"has(JSONExtract(called, 'Array(String)'), {bind(tool, values)})"


def bind(value: str | int, values: Parameters) -> str:
    """Add a parameter, and return its placeholder."""
    values[name := f"p{len(values)}"] = value
    return f"{{{name}:{'String' if isinstance(value, str) else 'Int64'}}}"


def array(items: Iterable[str | int], values: Parameters, kind: str = "String") -> str:
    """`kind` is needed only for an array that may be empty."""
    values[name := f"p{len(values)}"] = listed = list(items)
    return f"{{{name}:Array({'UInt64' if listed and isinstance(listed[0], int) else kind})}}"
