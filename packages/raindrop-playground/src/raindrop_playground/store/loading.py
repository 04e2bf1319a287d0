"""Rows back into spans, lists and outcomes."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from raindrop.records import attributes as names
from raindrop.records.mirror import TOOL_ATTRIBUTES
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import loads
from raindrop.tools.model import Tool, ToolList
from raindrop_playground.store import EXPECTED, pieces, sql
from raindrop_playground.store.engine import Outcome

REQUEST_ATTRIBUTES = (
    names.INPUT_MESSAGES,
    names.SYSTEM,
    names.BODY,
    *(name for name in TOOL_ATTRIBUTES if name != names.TOOL_CHOICE and name != names.TOOLS),
)
"""The beginnings of the names of the attributes that a span lacks unless it is read whole."""

_SPANS = """
SELECT spans.*, traces.id AS trace_id, lists.digest, calls.expected
FROM spans JOIN traces ON traces.key = spans.trace
LEFT JOIN lists ON lists.key = spans.tools LEFT JOIN calls ON calls.span = spans.key
"""


def spans(db: sqlite3.Connection, where: str, *values: Any, whole: bool = True) -> dict[int, SpanRecord]:
    """By key, in the order of their starts."""
    cursor = sql.run(db, f"{_SPANS} WHERE {where} ORDER BY spans.start_ns, spans.id", *values)
    cursor.row_factory = sqlite3.Row
    rows = [(row, _texts(row, whole)) for row in cursor.fetchall()]
    wanted = [key for row, texts in rows for key in (*texts.values(), row["resource"], row["body"] if whole else None)]
    content = pieces.load(db, wanted)
    tools = lists(db, {row["digest"] for row, _ in rows if row["digest"]}) if whole else {}

    found = {}
    for row, texts in rows:
        attributes = loads(row["attributes"])
        attributes |= {name: content[key].decode(errors="surrogatepass") for name, key in texts.items()}
        if not whole:
            attributes = {name: value for name, value in attributes.items() if not name.startswith(REQUEST_ATTRIBUTES)}
        if row["expected"] is not None:
            attributes[EXPECTED] = loads(row["expected"])
        found[row["key"]] = SpanRecord(
            name=row["name"],
            trace_id=int(row["trace_id"], 16),
            span_id=int(row["id"], 16),
            parent_id=int(row["parent_id"], 16) if row["parent_id"] else None,
            start_ns=row["start_ns"],
            end_ns=row["end_ns"],
            attributes=attributes,
            tools=tools.get(row["digest"]),
            body=content.get(row["body"]) if whole else None,
            client=bool(row["client"]),
            error=row["error"],
            resource=loads(content[row["resource"]]) if row["resource"] else {},
        )
    return found


def _texts(row: sqlite3.Row, whole: bool) -> dict[str, int]:
    return {name: key for name, key in loads(row["texts"]).items() if whole or not name.startswith(REQUEST_ATTRIBUTES)}


def lists(db: sqlite3.Connection, digests: Iterable[str]) -> dict[str, ToolList]:
    """By digest. Lists that hold the same tool share it."""
    members = dict(sql.fetch(db, "digest, json(pieces)", f"lists WHERE digest {sql.AMONG}", list(digests)))
    documents = {key: data.decode() for key, data in pieces.load(db, set().union(*members.values())).items()}
    tools = {key: msgspec.convert(loads(document), Tool) for key, document in documents.items()}
    return {
        digest: ToolList.restored(map(tools.__getitem__, keys), map(documents.__getitem__, keys), digest)
        for digest, keys in members.items()
    }


def outcomes(db: sqlite3.Connection, trace_id: str, span_id: str | None) -> dict[str, list[Outcome]]:
    rows = db.execute(
        "SELECT calls.id, faults, uses.outcome, result, uses.error, seconds, repeated "
        "FROM traces CROSS JOIN calls ON calls.trace = traces.key CROSS JOIN uses ON call = span "
        "WHERE traces.id = ? AND calls.id = ifnull(?, calls.id) ORDER BY span, position",
        [trace_id, span_id],
    ).fetchall()
    content = pieces.load(db, [key for row in rows for key in row[3:5]])
    found = defaultdict(list)
    for call_id, faults, outcome, result, error, seconds, repeated in rows:
        found[call_id].append(
            Outcome(
                checked=faults is not None,
                faults=loads(faults or "[]"),
                outcome=outcome,
                result=loads(content[result]) if result else None,
                error=content[error].decode() if error else None,
                seconds=seconds,
                repeated=bool(repeated),
            )
        )
    return found
