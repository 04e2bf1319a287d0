"""Which cohort each call is in. That depends on its agent, whose span usually arrives after the call's own."""

import sqlite3

from msgspec.structs import astuple, replace

from raindrop.tools.jsonio import encode
from raindrop_playground.store import pieces, sql
from raindrop_playground.store.engine import COHORT_COLUMNS, Offer, Origin, read_cohort

type Identity = tuple[Offer, Origin]

_COLUMNS = ", ".join(COHORT_COLUMNS)

# From the new spans that have an agent, or whose parent has, down to all their descendants that lack one.
_INHERITED = """
(WITH RECURSIVE found (key, trace, id, agent, inherited) AS (
    SELECT new.key, new.trace, new.id, ifnull(new.agent, parent.agent), new.agent IS NULL
    FROM spans AS new LEFT JOIN spans AS parent ON parent.trace = new.trace AND parent.id = new.parent_id
    WHERE new.key > ? AND new.kind != 'tool' AND ifnull(new.agent, parent.agent) IS NOT NULL
    UNION
    SELECT child.key, child.trace, child.id, found.agent, TRUE
    FROM found CROSS JOIN spans AS child INDEXED BY spans_without_agent
    ON child.trace = found.trace AND child.parent_id = found.id AND child.agent IS NULL AND child.kind != 'tool'
) SELECT key, agent FROM found WHERE inherited)
"""
_EACH_PAIR = "(SELECT json_extract(value, '$[0]') AS row, json_extract(value, '$[1]') AS value FROM json_each(?))"


def save(db: sqlite3.Connection, wanted: set[Identity]) -> dict[Identity, int]:
    """Store those that are new, and give the keys of all."""
    values = {each: astuple(replace(each[0], answered=bool(each[0].answered))) + astuple(each[1]) for each in wanted}
    names = {each: pieces.digest(encode(row)) for each, row in values.items()}
    rows = [(names[each], *row) for each, row in values.items()]
    sql.insert(db, f"cohorts (identity, {_COLUMNS})", rows, "ON CONFLICT DO NOTHING")
    keys = dict(sql.fetch(db, "identity, cohort", f"cohorts WHERE identity {sql.AMONG}", list(names.values())))
    return {each: keys[name] for each, name in names.items()}


def inherit_agents(db: sqlite3.Connection, last: int) -> dict[int, str]:
    """Give spans the agent of their nearest ancestor, as far as the spans after the key `last` make that possible.

    Returns the agent of each span that gained one. A tool's span passes none on.
    """
    inherited = sql.fetch(db, "key, agent", _INHERITED, last)
    if inherited:
        sql.run(db, f"UPDATE spans SET agent = new.value FROM {_EACH_PAIR} AS new WHERE key = new.row", inherited)
    return dict(inherited)


def move_calls(db: sqlite3.Connection, agents: dict[int, str]) -> None:
    """Put stored calls in the cohorts of the agents that they have gained."""
    if not agents:
        return
    moving = {}
    source = f"calls CROSS JOIN cohorts USING (cohort) WHERE span {sql.AMONG}"
    for key, *values in sql.fetch(db, f"span, {_COLUMNS}", source, list(agents)):
        offer, origin = read_cohort(values)
        moving[key] = offer, replace(origin, agent=agents[key])
    keys = save(db, set(moving.values()))
    moves = [(key, keys[identity]) for key, identity in moving.items()]
    for table, call in (("calls", "span"), ("uses", "call")):
        sql.run(db, f"UPDATE {table} SET cohort = new.value FROM {_EACH_PAIR} AS new WHERE {call} = new.row", moves)


def summarise_traces(db: sqlite3.Connection, traces: list[int]) -> None:
    """Each trace lists the cohorts of its calls, so that turns can be counted without reading the calls."""
    cohorts = "SELECT group_concat(DISTINCT cohort) FROM calls WHERE trace = traces.key"
    sql.run(db, f"UPDATE traces SET cohorts = ({cohorts}) WHERE key {sql.AMONG}", traces)
