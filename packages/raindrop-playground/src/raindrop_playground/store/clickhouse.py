"""A fleet's spans, read from the table that the OpenTelemetry Collector's ClickHouse exporter writes."""

import functools
import itertools
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from msgspec.structs import replace

from raindrop.records import attributes as names
from raindrop.records.mirror import read_tools
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import dumps, loads
from raindrop.tools.model import ToolList
from raindrop_playground.store import Unavailable, loading, results, schema, writing
from raindrop_playground.store.arguments import read_objects, read_texts, tool_calls
from raindrop_playground.store.clickhouse_conditions import (
    Parameters,
    array,
    between,
    bind,
    calls_tool,
    matching,
    precedes,
    started_at,
)
from raindrop_playground.store.clickhouse_sql import (
    BRIEF,
    END,
    ERROR,
    FAILED,
    IS_LISTING,
    START,
    WITHOUT_REQUEST,
    Columns,
)
from raindrop_playground.store.clickhouse_url import one_line
from raindrop_playground.store.engine import (
    CALL_COLUMNS,
    COHORT_COLUMNS,
    DAY_NS,
    PRICE_STEPS,
    PURPOSES,
    TOKENS,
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
from raindrop_playground.store.estimates import estimate_list
from raindrop_playground.store.shapes import SHAPED_PARTS, free_arguments

# The exporter turns every value into text. These attributes are known not to be text.
_TYPED = re.compile(
    r"gen_ai\.usage\..*|gen_ai\.request\.(?!model$|encoding|service_tier|reasoning).*|gen_ai\.response\.finish_reasons"
    r"|raindrop\.(tools\.called|call\.cache_hit|content\.(shed|edited)|expected\.tools)"
    r"|raindrop\.usage\..*|raindrop\.billing\.(.*_tokens|web_searches)|server\.port|http\.response\.status_code"
    r"|http\.request\.header\..*"
)
_TABLE = "{table:Identifier}"
_USED_COLUMNS = "<columns>"  # This is filled in once the whole query is known.
_NEWEST_FIRST = "start_ns DESC, id DESC"
_CARRIED_WITHIN_NS = 3600 * 10**9  # A result is looked for in other traces for this long after the call.
_MOST_CARRIERS = 200


class ClickHouse(Engine):
    """A Collector that retries may insert a span twice, so every query keeps one row for each."""

    counts_outcomes = False

    def __init__(self, client: Any, table: str = "otel_traces", location: str = "ClickHouse", password: str = ""):
        self._client, self._table, self.location, self._password = client, table, location, password

    def calls(self, selection: Selection, limit: int | None) -> list[CallRow]:
        values: Parameters = {}
        if limit is None:
            return list(self._call_rows(self._calls(selection, values), _NEWEST_FIRST, values))
        # The page is found first, so that prompts are read for its calls alone.
        # The latest day usually fills it, which spares a look at all the others.
        page = self._page(replace(selection, since=self._latest_day(selection)), limit)
        return self._calls_at(page if len(page) == limit else self._page(selection, limit))

    def every_call(self, selection: Selection) -> Iterator[CallRow]:
        values: Parameters = {}
        return self._call_rows(self._calls(selection, values), "start_ns, id", values)

    def prompts(self, selection: Selection) -> Iterator[Prompt]:
        values: Parameters = {}
        columns = ", ".join(Prompt.__struct_fields__)
        query = f"SELECT {columns} FROM {self._calls(selection, values)} ORDER BY start_ns, id"
        return itertools.starmap(Prompt, self._rows(query, values))

    def groups(self, selection: Selection, tool: str | None = None) -> list[Group]:
        values: Parameters = {}
        called = "0" if tool is None else f"sum({calls_tool(tool, values)})"
        each = ", ".join(f"any({column})" for column in COHORT_COLUMNS)
        source = self._calls(selection, values)
        rows = self._rows(f"SELECT cohort, count(*), {called}, max(start_ns), {each} FROM {source} GROUP BY 1", values)
        return [Group(row[0], row[1], row[2], row[3], *read_cohort(row[4:])) for row in rows]

    def uses(self, selection: Selection, groups: Sequence[Group], tool: str | None = None) -> Iterator[UseCount]:
        """Arguments are checked here, once for all that a schema cannot tell apart."""
        offers = {group.key: group.offer for group in groups}
        lists = self.lists({group.offer.digest: group.start_ns for group in groups if group.offer.digest})
        values: Parameters = {"free": free_arguments(lists.values())}
        source = self._calls(selection, values, "called != ''" if tool is None else calls_tool(tool, values))
        query = f"SELECT cohort, called, edited, {SHAPED_PARTS}, count() FROM {source} GROUP BY 1, 2, 3, 4"
        for key, called, edited, parts, count in self._rows(query, values):
            if offer := offers.get(key):
                listed = lists.get(offer.digest or "")
                for call in tool_calls(read_texts(called), read_objects(parts), offer, listed, edited=bool(edited)):
                    if tool in (None, call.name):
                        yield UseCount(key, call.name, count, count * call.server, count * bool(call.faults), 0, 0, 0)

    def bills(self, selection: Selection, groups: Sequence[Group], period_ns: int) -> list[Bill]:
        lists = self.lists({group.offer.digest: group.start_ns for group in groups if group.offer.digest})
        sizes = {0: 0} | {  # ClickHouse cannot tell the type of an empty array.
            group.key: estimate_list(tools, group.origin.priced_model)
            for group in groups
            if (tools := lists.get(group.offer.digest or ""))
        }
        values: Parameters = {}
        size = f"transform(cohort, {array(sizes, values)}, {array(sizes.values(), values)}, toUInt64(0))"
        read = "ifNull(cache_read_tokens, 0)"
        limits = ("ifNull(input_tokens, size)", read)
        writes = (f"{read} + ifNull({column}, 0)" for column in ("cache_write_1h_tokens", "cache_write_tokens"))
        sums = [*(f"sum({column})" for column in TOKENS), *(f"sum(least(size, {it}))" for it in (*limits, *writes))]
        band = " + ".join(f"(input_tokens > {step})" for step in PRICE_STEPS)
        query = (
            f"WITH {size} AS size SELECT cohort, intDiv(start_ns, {period_ns:d}) * {period_ns:d}, ifNull(billing, ''), "
            f"count(), {', '.join(sums)} FROM {self._calls(selection, values)} GROUP BY 1, 2, 3, {band}"
        )
        return list(map(read_bill, self._rows(query, values)))

    def turns(self, selection: Selection, tool: str) -> Iterable[Any]:
        values: Parameters = {}
        each = f"arraySort(groupUniqArray(cohort)) AS cohorts, max({calls_tool(tool, values)}) AS calling"
        traces = f"SELECT {each} FROM {self._calls(selection, values)} GROUP BY trace_id"
        return list(self._rows(f"SELECT cohorts, count(), sum(calling) FROM ({traces}) GROUP BY cohorts", values))

    def common_errors(self, selection: Selection, tool: str | None, most: int) -> Iterable[tuple[str, str, int]]:
        raise Unavailable("tools' errors are not counted on ClickHouse")

    def usual_results(self, selection: Selection, returned: Mapping[str, int]) -> Iterable[tuple[str, Any, int]]:
        raise Unavailable("tools' results are not counted on ClickHouse")

    def switches(
        self, selection: Selection, lanes: Sequence[Mapping[int, int]], limit: int
    ) -> list[list[tuple[CallRow | None, CallRow]]]:
        cohorts = [(key, number, version) for number, lane in enumerate(lanes) for key, version in lane.items()]
        if not cohorts:
            return [[] for _ in lanes]
        values: Parameters = {}
        keys, numbers, versions = (array(column, values) for column in zip(*cohorts, strict=True))
        rows = self._rows(
            "SELECT lane, before.2, here FROM (SELECT lane, version, here, lagInFrame((version, here), 1, "
            "(toInt64(-1), (toInt64(0), '', ''))) OVER (PARTITION BY lane ORDER BY here.1, here.3 "
            "ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS before "
            "FROM (SELECT (start_ns, trace_id, id) AS here, "
            f"transform(cohort, {keys}, {numbers}, toUInt64(0)) AS lane, "
            f"toInt64(transform(cohort, {keys}, {versions}, toUInt64(0))) AS version "
            f"FROM {self._calls(selection, values)} WHERE cohort IN {keys})) "
            f"WHERE version != before.1 ORDER BY here.1 DESC, here.3 DESC LIMIT {limit:d} BY lane",
            values,
        )
        found = [(lane, tuple(before), tuple(here)) for lane, before, here in rows]
        places = [place for _, before, here in found for place in (before, here)]
        calls = {(row.start_ns, row.trace_id, row.id): row for row in self._calls_at(places)}
        return [
            [(calls.get(before), calls[here]) for lane, before, here in found if lane == number]
            for number in range(len(lanes))
        ]

    def outcomes(self, trace_id: str, span_id: str | None = None) -> dict[str, list[Outcome]]:
        """The trace is put in a local store in memory, which joins the results as it always does."""
        spans = self.spans(trace_id)
        with closing(sqlite3.connect(":memory:")) as db:
            schema.create_tables(db)
            prepared, _ = writing.prepare(spans)
            writing.insert(db, prepared)
            found = loading.outcomes(db, trace_id, span_id)
            unanswered = [
                made.call
                for span in prepared
                for made, outcome in zip(span.facts.made, found.get(span.id, ()), strict=False)
                if outcome.outcome == results.UNANSWERED
            ]
            if not unanswered:
                return found
            # Without an interaction around them, each call is a trace of its own.
            writing.insert(db, writing.prepare(self._carriers(spans, [it.id or it.name for it in unanswered]))[0])
            return loading.outcomes(db, trace_id, span_id)

    def lists(self, seen: Mapping[str, int]) -> dict[str, ToolList]:
        if not seen:
            return {}
        values: Parameters = {}
        rows = self._rows(
            f"SELECT {self._columns.digest} AS digest, SpanAttributes['{names.TOOLS}'], "
            f"mapContains(SpanAttributes, '{names.TOOLS_DIGEST}') FROM {_TABLE} "
            f"PREWHERE {started_at(seen.values(), values)} WHERE digest IN {array(seen, values)} LIMIT 1 BY digest",
            values,
        )
        return {digest: tools for digest, text, ours in rows if (tools := _tool_list(text, ours))}

    def listings(self, ids: Sequence[str]) -> list[SpanRecord]:
        values: Parameters = {}
        listing = f"SpanAttributes['{names.MCP_LISTING}']"
        where = f"{IS_LISTING} AND {listing} IN {array(ids, values)}"
        return self._records(where, values, "SpanAttributes", distinct=listing)

    def traces(self, selection: Selection, before: Position | None, limit: int) -> list[TraceRow]:
        values: Parameters = {}
        if selection == Selection(purposes=selection.purposes):
            others = Selection(purposes=[each for each in PURPOSES if each not in selection.purposes])
            chosen = f"TraceId != '' AND TraceId NOT IN (SELECT trace_id FROM {self._calls(others, values)})"
            chosen += f" AND NOT ({IS_LISTING})"
        else:
            chosen = f"TraceId IN (SELECT trace_id FROM {self._calls(selection, values)})"
        rows = self._rows(
            f"SELECT TraceId AS id, argMin(SpanName, (ParentSpanId != '', Timestamp, SpanId)), "
            f"min({START}) AS start_ns, max({END}), uniqExact(SpanId), max({FAILED}) FROM {_TABLE} WHERE {chosen} "
            f"GROUP BY id HAVING {precedes(before, values)} ORDER BY start_ns DESC, id DESC LIMIT {limit:d}",
            values,
        )
        return [TraceRow(*row) for row in rows]

    def spans(self, trace_id: str, span_id: str | None = None, *, whole: bool = True) -> list[SpanRecord]:
        values: Parameters = {}
        where = f"TraceId = {bind(trace_id, values)}" + (f" AND SpanId = {bind(span_id, values)}" if span_id else "")
        return self._records(where, values, "SpanAttributes" if whole else WITHOUT_REQUEST)

    def spans_of(self, calls: Sequence[CallRow]) -> list[SpanRecord]:
        values: Parameters = {}
        starts = [row.start_ns for row in calls]
        terms = [*between(min(starts), max(starts) + 1, values), started_at(starts, values)]
        terms.append(f"TraceId || SpanId IN {array((row.trace_id + row.id for row in calls), values)}")
        return self._records(" AND ".join(terms), values, WITHOUT_REQUEST, distinct="TraceId, SpanId")

    def call_ids(self, prefix: str) -> list[tuple[str, str]]:
        values: Parameters = {}
        rows = self._rows(
            f"SELECT DISTINCT TraceId, SpanId FROM {_TABLE} PREWHERE startsWith(SpanId, {bind(prefix, values)}) "
            f"WHERE {self._columns.is_call} ORDER BY 2, 1 LIMIT 20",
            values,
        )
        return [(row[0], row[1]) for row in rows]

    def trace_ids(self, prefix: str) -> list[str]:
        values: Parameters = {}
        fits = f"{'equals' if len(prefix) == 32 else 'startsWith'}(TraceId, {bind(prefix, values)})"
        query = f"SELECT DISTINCT TraceId FROM {_TABLE} WHERE {fits} ORDER BY 1 LIMIT 20"
        return [row[0] for row in self._rows(query, values)]

    def marker(self) -> str:
        ((count,),) = self._rows(f"SELECT count() FROM {_TABLE}", {})
        return str(count)

    @functools.cached_property
    def _columns(self) -> Columns:
        query = "SELECT name FROM system.columns WHERE database = currentDatabase() AND table = {name:String}"
        return Columns(brief=BRIEF in [name for (name,) in self._rows(query, {"name": self._table})])

    def _rows(self, query: str, values: Parameters) -> Iterator[Sequence[Any]]:
        if _USED_COLUMNS in query:
            query = query.replace(_USED_COLUMNS, self._columns.used_by(query))
        with (
            one_line(self.location, self._table, self._password),
            self._client.query_rows_stream(query, {**values, "table": self._table}) as rows,
        ):
            yield from rows

    def _calls(self, selection: Selection, values: Parameters, condition: str = "1") -> str:
        """What follows FROM to give the selected calls that also meet the condition."""
        terms = [self._columns.is_call, matching(selection, values), self._not_superseded(selection, values), condition]
        return self._calls_where(f"WHERE {' AND '.join(terms)}")

    def _not_superseded(self, selection: Selection, values: Parameters) -> str:
        """Leaves out a submitted call whose answer has a span of its own, as `submissions` does in the local store.

        The two have one name and start, and different ends. Few other spans do, so few attributes are read.
        """
        times = " AND ".join(["1", *between(selection.since, selection.until, values)])
        shared = (
            f"SELECT Timestamp FROM {_TABLE} WHERE {times} "
            "GROUP BY Timestamp, ServiceName, SpanName HAVING min(Duration) < max(Duration)"
        )
        identity, is_submitted = f"Timestamp, {self._columns.response}", self._columns.is_submitted
        answered = (
            f"SELECT {identity} FROM {_TABLE} PREWHERE {times} AND Timestamp IN ({shared}) "
            f"WHERE NOT ({is_submitted}) AND {self._columns.response} != ''"
        )
        return f"NOT ({is_submitted} AND ({identity}) IN ({answered}))"

    def _calls_where(self, clause: str) -> str:
        return f"(SELECT {_USED_COLUMNS} FROM {_TABLE} {clause} LIMIT 1 BY trace_id, id)"

    def _call_rows(self, source: str, order: str, values: Parameters) -> Iterator[CallRow]:
        return map(read_call, self._rows(f"SELECT {', '.join(CALL_COLUMNS)} FROM {source} ORDER BY {order}", values))

    def _latest_day(self, selection: Selection) -> int:
        """When the last 24 hours begin in which there may be selected calls."""
        values: Parameters = {}
        until = selection.before[0] if selection.before else selection.until
        times = " AND ".join(["1", *between(selection.since, until, values)])
        ((latest,),) = self._rows(f"SELECT max({START}) FROM {_TABLE} WHERE {times}", values)
        return max(int(latest) - DAY_NS, selection.since or 0)

    def _page(self, selection: Selection, limit: int) -> list[Sequence[Any]]:
        """The places of the latest calls."""
        values: Parameters = {}
        query = f"SELECT start_ns, trace_id, id FROM {self._calls(selection, values)} ORDER BY {_NEWEST_FIRST}"
        return list(self._rows(f"{query} LIMIT {limit:d}", values))

    def _calls_at(self, places: Sequence[Sequence[Any]]) -> list[CallRow]:
        """Newest first. A place is a start, a trace's id and a call's id."""
        if not places:
            return []
        values: Parameters = {}
        ids = array([trace_id + id for _, trace_id, id in places], values)
        source = self._calls_where(
            f"PREWHERE {started_at([each[0] for each in places], values)} AND TraceId || SpanId IN {ids}"
        )
        return list(self._call_rows(source, _NEWEST_FIRST, values))

    def _carriers(self, trace: list[SpanRecord], marks: list[str]) -> list[SpanRecord]:
        """The first calls of other traces, during or soon after this one, whose requests hold one of the marks."""
        values: Parameters = {}
        since, until = min(span.start_ns for span in trace), max(span.end_ns for span in trace) + _CARRIED_WITHIN_NS
        messages, quoted = f"SpanAttributes['{names.INPUT_MESSAGES}']", array(map(dumps, marks), values)
        terms = between(since, until, values)
        terms.append(f"TraceId != {bind(f'{trace[0].trace_id:032x}', values)}")
        terms.append(f"arrayExists(mark -> position({messages}, mark) > 0, {quoted})")
        return self._records(" AND ".join(terms), values, "SpanAttributes", f"LIMIT {_MOST_CARRIERS}")

    def _records(
        self, where: str, values: Parameters, attributes: str, limit: str = "", distinct: str = "SpanId"
    ) -> list[SpanRecord]:
        rows = self._rows(
            f"SELECT TraceId, SpanId, ParentSpanId, SpanName, {START}, {END}, SpanKind, {ERROR}, {attributes}, "
            f"ResourceAttributes FROM {_TABLE} WHERE {where} ORDER BY Timestamp, SpanId LIMIT 1 BY {distinct} {limit}",
            values,
        )
        return [_record(*row) for row in rows]


@functools.lru_cache(maxsize=16)
def _tool_list(text: str, ours: bool) -> ToolList | None:
    found = read_tools({names.TOOLS: text, **({names.TOOLS_CAPTURE: ""} if ours else {})})
    return found if isinstance(found, ToolList) else None


def _record(
    trace_id: str,
    id: str,
    parent: str,
    name: str,
    start: int,
    end: int,
    kind: str,
    error: str | None,
    texts: Mapping[str, str],
    resource: Mapping[str, str],
) -> SpanRecord:
    attributes: dict[str, Any] = dict(texts)
    tools, body = attributes.pop(names.TOOLS, None), attributes.pop(names.BODY, None)
    for key in filter(_TYPED.fullmatch, attributes):
        with suppress(ValueError):
            attributes[key] = loads(attributes[key])
    return SpanRecord(
        name=name,
        trace_id=int(trace_id, 16),
        span_id=int(id or "0", 16),
        parent_id=int(parent, 16) if parent else None,
        start_ns=start,
        end_ns=end,
        attributes=attributes,
        tools=None if tools is None else _tool_list(tools, names.TOOLS_DIGEST in attributes),
        body=body.encode() if body else None,
        client=kind in ("Client", "SPAN_KIND_CLIENT"),
        error=error,
        resource=dict(resource),
    )
