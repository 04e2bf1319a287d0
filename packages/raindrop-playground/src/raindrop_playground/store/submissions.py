"""A background response whose span left as `submitted` gets a second span if its answer is fetched later.

The two are one call, with the same start and response id. They have ids of their own because other back ends drop a
span whose ids they have seen. The store keeps the one with the answer, whichever arrives first.
"""

import sqlite3

from raindrop_playground.store import cohorts, pruning, sql

_PAIRS = """
calls AS new CROSS JOIN calls AS other INDEXED BY calls_by_response
ON other.response_id = new.response_id AND other.start_ns = new.start_ns
WHERE new.span > ? AND (new.outcome = 'submitted') != (other.outcome = 'submitted')
"""
_SUBMITTED_THEN_ANSWERED = (
    "iif(new.outcome = 'submitted', new.span, other.span), iif(new.outcome = 'submitted', other.span, new.span)"
)
_PASS_EXPECTATION_ON = (
    "UPDATE calls SET expected = (SELECT expected FROM calls WHERE span = ?) WHERE span = ? AND expected IS NULL"
)
_IS_EMPTY = "NOT EXISTS (SELECT 1 FROM spans WHERE trace = traces.key)"


def drop_answered(db: sqlite3.Connection, last: int) -> None:
    """Delete each submitted call that has an answered twin, where either came after the span with the key `last`."""
    if not (pairs := sql.fetch(db, _SUBMITTED_THEN_ANSWERED, _PAIRS, last)):
        return
    db.executemany(_PASS_EXPECTATION_ON, pairs)
    submitted = [key for key, _ in pairs]
    traces = [trace for (trace,) in sql.fetch(db, "trace", f"spans WHERE key {sql.AMONG}", submitted)]
    pruning.delete_spans(db, submitted)
    # A call that was made outside any run is a trace of its own, and so is its twin.
    sql.run(db, f"DELETE FROM traces WHERE key {sql.AMONG} AND {_IS_EMPTY}", traces)
    cohorts.summarise_traces(db, traces)
