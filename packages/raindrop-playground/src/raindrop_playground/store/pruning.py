"""Deleting spans, and old traces with everything that only they used."""

import sqlite3

from raindrop.records import attributes as names
from raindrop_playground.store import sql
from raindrop_playground.store.tables import LATEST_LISTINGS, LISTING

_CHOOSE = """
CREATE TEMP TABLE doomed AS SELECT key FROM traces WHERE start_ns < :before AND end_ns < :before
AND key NOT IN (SELECT trace FROM calls WHERE expected IS NOT NULL)
"""
_STILL_REFERRED = """
SELECT DISTINCT listings FROM cohorts WHERE listings IS NOT NULL
AND EXISTS (SELECT 1 FROM calls WHERE calls.cohort = cohorts.cohort AND trace NOT IN doomed)
"""
_NEWEST_OF_EACH_SERVER = f"""
SELECT {LISTING}, max(start_ns) FROM spans WHERE kind = 'listing'
GROUP BY json_extract(attributes, '$."{names.MCP_SERVER}"')
"""
_SPARE_LISTINGS = f"DELETE FROM doomed WHERE key IN (SELECT trace FROM spans WHERE key IN ({LATEST_LISTINGS}))"
_DELETE = """
DELETE FROM trials WHERE id IN doomed_trials;
DELETE FROM uses WHERE call IN (SELECT span FROM calls WHERE trace IN doomed);
DELETE FROM calls WHERE trace IN doomed;
DELETE FROM spans WHERE trace IN doomed;
DELETE FROM traces WHERE key IN doomed;
DELETE FROM waiting WHERE span NOT IN (SELECT key FROM spans);
DELETE FROM call_tallies WHERE calls = 0;
DELETE FROM use_tallies WHERE uses = 0;
DELETE FROM cohorts WHERE cohort NOT IN (SELECT cohort FROM call_tallies);
DELETE FROM lists WHERE key NOT IN (SELECT tools FROM spans WHERE tools IS NOT NULL);
WITH RECURSIVE used (key) AS (
    SELECT value FROM lists, json_each(lists.pieces)
    UNION SELECT value FROM spans, json_each(spans.texts)
    UNION SELECT body FROM spans UNION SELECT resource FROM spans
    UNION SELECT result FROM uses UNION SELECT error FROM uses
    UNION SELECT value FROM used JOIN pieces USING (key), json_each(pieces.inside)
) DELETE FROM pieces WHERE key NOT IN (SELECT key FROM used WHERE key IS NOT NULL)
"""
# The index holds no copy of a row, so it must be told the words to delete, and they are read from the index itself.
# Until it is optimized, it keeps each deleted word beside a mark.
_FORGET_WORDS = """
CREATE VIRTUAL TABLE temp.indexed_words USING fts5vocab (main, words, instance);
CREATE TEMP TABLE forgotten AS SELECT doc, group_concat(term, ' ') AS text FROM indexed_words
WHERE doc NOT IN (SELECT span FROM calls) GROUP BY doc;
INSERT INTO words (words, rowid, text) SELECT 'delete', doc, text FROM forgotten ORDER BY doc;
INSERT INTO words (words) VALUES ('optimize')
"""


def choose(db: sqlite3.Connection, before: int) -> tuple[int, ...]:
    """Mark the traces that ended before a time and hold no expectation. Gives the counts of `Pruned`."""
    db.execute(_CHOOSE, {"before": before})
    # A process exports an MCP listing once, and may go on referring to it for months, even once its calls are gone.
    referred = [id for (ids,) in db.execute(_STILL_REFERRED) for id in ids.split()]
    newest = [id for id, _ in db.execute(_NEWEST_OF_EACH_SERVER)]
    sql.run(db, _SPARE_LISTINGS, referred + newest)
    # A trial quotes prompts and answers, so it goes with the traces of its time.
    db.execute("CREATE TEMP TABLE doomed_trials AS SELECT id FROM trials WHERE start_ns < ?", [before])
    sources = ("calls WHERE trace IN doomed", "spans WHERE trace IN doomed", "doomed", "doomed_trials")
    return tuple(db.execute(f"SELECT count(*) FROM {source}").fetchone()[0] for source in sources)


def delete_spans(db: sqlite3.Connection, keys: list[int]) -> None:
    """Delete spans that others replace. Their pieces and search words stay until the next `prune`."""
    for rows in ("uses WHERE call", "calls WHERE span", "waiting WHERE span", "spans WHERE key"):
        sql.run(db, f"DELETE FROM {rows} {sql.AMONG}", keys)


def delete(db: sqlite3.Connection) -> None:
    """What `choose` marked, within the same transaction."""
    for statement in (*_DELETE.split(";"), *_FORGET_WORDS.split(";")):
        db.execute(statement)
