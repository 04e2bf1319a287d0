"""Spans into rows. The costly part, `prepare`, is done before the store is locked."""

import sqlite3
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple, replace

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import dumps, encodable, encode
from raindrop.tools.model import ToolList
from raindrop_playground.store import (
    EXPECTED,
    RESULTS,
    cohorts,
    facts,
    joining,
    pieces,
    pruning,
    results,
    sql,
    submissions,
)
from raindrop_playground.store.engine import OWN_COLUMNS, TOKENS
from raindrop_playground.store.facts import Facts
from raindrop_playground.store.pieces import Piece
from raindrop_playground.store.tables import SPANS_BY_IDS

_LONG_ATTRIBUTE = 128
_LATEST_NS = 2**63 - 1
_COPIED = [column for column in OWN_COLUMNS if column != "trace_id"]
_CALLS = f"calls (span, cohort, trace, invalid, {', '.join([*_COPIED, *TOKENS])})"


class Written(Struct):
    new: int = 0  # the spans that the store lacked
    refused: list[str] = []  # for each span that cannot be stored, why


class Prepared(Struct, kw_only=True):
    trace_id: str
    id: str
    record: SpanRecord
    facts: Facts
    attributes: str  # JSON, with null for each of `texts`
    texts: dict[str, Piece]
    resource: Piece | None
    body: Piece | None


def prepare(records: Iterable[SpanRecord]) -> tuple[list[Prepared], list[str]]:
    """The spans that can be stored, and what is wrong with each of the others."""
    prepared, refused = [], []
    for record in records:
        try:
            prepared.append(_prepare(record))
        except Exception as error:  # Spans come from anywhere, and a bad one must cost only itself.
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else repr(error)[:200]
            refused.append(f"span {record.span_id:016x}: {cause}")
    return prepared, refused


def _prepare(record: SpanRecord) -> Prepared:
    if not (0 <= record.start_ns <= _LATEST_NS and 0 <= record.end_ns <= _LATEST_NS):
        raise ValueError("its times are out of range")
    attributes = dict(record.attributes)
    if isinstance(exported := attributes.pop(names.BODY, None), str) and not record.body:
        record = replace(record, body=exported.encode(errors="replace"))
    if record.tools:
        record.tools.tools  # noqa: B018  # A list that cannot be parsed would fail every question about it.
    found = facts.read(record)
    if found.call:
        attributes.pop(EXPECTED, None)  # It has a column, since it can be changed.
        attributes.pop(RESULTS, None)  # They are joined to the tool calls, as any results are.
    texts = {
        name: Piece(value.encode(errors="surrogatepass"))
        for name, value in attributes.items()
        if isinstance(value, str) and len(value) >= _LONG_ATTRIBUTE
    }
    return Prepared(
        trace_id=f"{record.trace_id:032x}",
        id=f"{record.span_id:016x}",
        record=replace(record, name=encodable(record.name), error=record.error and encodable(record.error)),
        facts=found,
        attributes=dumps(attributes | dict.fromkeys(texts)),
        texts=texts,
        resource=Piece.uncut(encode(record.resource)) if record.resource else None,
        body=Piece(record.body) if record.body else None,
    )


def insert(db: sqlite3.Connection, spans: list[Prepared]) -> int:
    """Within a transaction. Returns how many were new."""
    spans = sorted(_supersede(db, spans), key=lambda span: span.record.start_ns)
    if not spans:
        return 0
    (last,) = db.execute("SELECT ifnull(max(seq), 0) FROM sqlite_sequence WHERE name = 'spans'").fetchone()
    keyed = dict(enumerate(spans, last + 1))
    traces = _save_traces(db, spans)
    _save_spans(db, keyed, traces)
    inherited = cohorts.inherit_agents(db, last)
    _save_calls(db, keyed, traces, inherited)
    cohorts.move_calls(db, {key: agent for key, agent in inherited.items() if key <= last})
    cohorts.summarise_traces(db, list(traces.values()))
    joining.join(db, {key: span.facts for key, span in keyed.items()})
    submissions.drop_answered(db, last)
    return len(spans)


def _supersede(db: sqlite3.Connection, spans: list[Prepared]) -> list[Prepared]:
    """Of spans with the same ids, the one that ends last stays. Deletes those it replaces, and returns what is new."""
    fresh: dict[tuple[str, str], Prepared] = {}
    for span in spans:
        if span.record.end_ns > fresh.setdefault((span.trace_id, span.id), span).record.end_ns:
            fresh[span.trace_id, span.id] = span
    replaced = []
    for trace_id, id, key, end_ns in sql.fetch(
        db, "traces.id, spans.id, spans.key, spans.end_ns", SPANS_BY_IDS, [*fresh]
    ):
        if fresh[trace_id, id].record.end_ns > end_ns:
            replaced.append(key)
            _keep_expectation(db, key, fresh[trace_id, id].facts)
        elif (call := fresh.pop((trace_id, id)).facts.call) and call.expected:
            db.execute("UPDATE calls SET expected = ? WHERE span = ? AND expected IS NULL", [call.expected, key])
    if replaced:
        pruning.delete_spans(db, replaced)
    return list(fresh.values())


def _keep_expectation(db: sqlite3.Connection, replaced: int, later: Facts) -> None:
    """The user said it of the call, and not of one copy of its span."""
    for (expected,) in db.execute("SELECT expected FROM calls WHERE span = ? AND expected IS NOT NULL", [replaced]):
        later.call = later.call and replace(later.call, expected=expected)


def _save_traces(db: sqlite3.Connection, spans: list[Prepared]) -> dict[str, int]:
    times: dict[str, tuple[int, int]] = {}
    for span in spans:  # They are in the order of their starts.
        start, end = times.get(span.trace_id, (span.record.start_ns, 0))
        times[span.trace_id] = start, max(end, span.record.end_ns)
    widen = (
        "ON CONFLICT DO UPDATE SET start_ns = min(start_ns, excluded.start_ns), end_ns = max(end_ns, excluded.end_ns)"
    )
    sql.insert(db, "traces (id, start_ns, end_ns)", [(id, *span) for id, span in times.items()], widen)
    return dict(sql.fetch(db, "id, key", f"traces WHERE id {sql.AMONG}", list(times)))


def _save_lists(db: sqlite3.Connection, lists: set[ToolList]) -> dict[str, int]:
    """They are looked up for every batch, as `prune` may have deleted one since the last."""

    def look_up() -> dict[str, int]:
        return dict(sql.fetch(db, "digest, key", f"lists WHERE digest {sql.AMONG}", [each.digest for each in lists]))

    keys = look_up()
    if not (new := [each for each in lists if each.digest not in keys]):
        return keys
    tools = {document: Piece.uncut(document.encode()) for document in {text for it in new for text in it.documents}}
    saved = pieces.save(db, tools.values())
    rows = [(each.digest, dumps([saved[tools[document].digest] for document in each.documents])) for each in new]
    sql.insert(db, "lists (digest, pieces)", rows)
    return look_up()


def _save_spans(db: sqlite3.Connection, spans: dict[int, Prepared], traces: dict[str, int]) -> None:
    lists = _save_lists(db, {span.record.tools for span in spans.values() if span.record.tools})
    content = (piece for span in spans.values() for piece in (span.resource, span.body, *span.texts.values()))
    saved = pieces.save(db, filter(None, content))
    rows = [
        (
            key,
            traces[span.trace_id],
            span.id,
            f"{span.record.parent_id:016x}" if span.record.parent_id else None,
            span.record.name,
            span.record.start_ns,
            span.record.end_ns,
            span.record.client,
            span.record.error,
            span.facts.kind,
            span.facts.agent,
            span.record.tools and lists[span.record.tools.digest],
            span.resource and saved[span.resource.digest],
            span.body and saved[span.body.digest],
            dumps({name: saved[piece.digest] for name, piece in span.texts.items()}),
            span.attributes,
        )
        for key, span in spans.items()
    ]
    sql.insert(db, "spans", rows)


def _save_calls(
    db: sqlite3.Connection, spans: dict[int, Prepared], traces: dict[str, int], agents: dict[int, str]
) -> None:
    calls = {key: span.facts.call for key, span in spans.items() if span.facts.call}
    identities = {
        key: (call.offer, replace(call.origin, agent=agents[key]) if key in agents else call.origin)
        for key, call in calls.items()
    }
    cohort_keys = cohorts.save(db, set(identities.values()))
    rows, uses = [], []
    for key, call in calls.items():
        cohort, trace, made = cohort_keys[identities[key]], traces[call.trace_id], spans[key].facts.made
        invalid = any(each.call.faults for each in made)
        copied = [getattr(call, column) for column in _COPIED]
        rows.append((key, cohort, trace, invalid, *copied, *astuple(call.tokens)))
        named = set()
        for position, each in enumerate(made):
            name = each.call.name
            uses.append(
                (
                    key,
                    position,
                    cohort,
                    trace,
                    call.start_ns,
                    name,
                    name not in named,
                    results.link(each.call.id, name),
                    results.place(call.trace_id, name),
                    each.arguments,
                    each.call.status,
                    dumps(each.call.faults) if each.call.checked else None,
                    each.repeated,
                    results.UNANSWERED,
                    False,
                    None,
                    None,
                    None,
                )
            )
            named.add(name)
    sql.insert(db, _CALLS, rows)
    sql.insert(db, "uses", uses)
    sql.insert(db, "words (rowid, text)", [(key, spans[key].facts.text) for key in calls])
