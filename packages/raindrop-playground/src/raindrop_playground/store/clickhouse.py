"""A fleet's spans, read from the table that the OpenTelemetry Collector's ClickHouse exporter writes."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from raindrop.records import attributes as names
from raindrop.records.mirror import read_tools
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import loads
from raindrop.tools.model import ToolList
from raindrop_playground.store import StoreError
from raindrop_playground.store.arguments import CALL_PARTS, called_names, objects, tool_calls
from raindrop_playground.store.engine import (
    ABOUT_OFFER,
    LABELS,
    OFFER_COLUMNS,
    Engine,
    Offer,
    Parameters,
    Position,
    Selection,
    TraceRow,
)

logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())  # or it prints what it then raises

FORM = "clickhouse://USER:PASSWORD@HOST:8123/DATABASE?table=otel_traces"
_SCHEMES = {"clickhouse": False, "clickhouses": True}  # whether it is TLS
_OPTIONS = ("table", "secure", "ca_cert")
_CAUSES = {
    "AUTHENTICATION_FAILED|REQUIRED_PASSWORD|UNKNOWN_USER|[Cc]ode:? (516|194|192)\\b": "the user or password is wrong",
    "UNKNOWN_TABLE": "it has no table {table}; name another with ?table=",
    "UNKNOWN_DATABASE": "the database does not exist",
    "is for clickhouse-client": "that is the native port; give the HTTP one, by default 8123",
    "Connection refused": "the server is unreachable (connection refused)",
    "timed out": "the server is unreachable or slow (timed out)",
    "NameResolutionError": "the server is unreachable (no such host)",
}

# The exporter turns every value into text. These attributes are known not to be text.
_TYPED = re.compile(
    r"gen_ai\.usage\..*|gen_ai\.request\.(?!model$|encoding|service_tier|reasoning).*|gen_ai\.response\.finish_reasons"
    r"|raindrop\.(tools\.called|call\.cache_hit|content\.shed)|server\.port|http\.response\.status_code"
)


def _text(name: str) -> str:
    return f"SpanAttributes['{name}']"


def _optional(name: str) -> str:
    """A map gives '' for a key that it lacks, so absence must be asked for."""
    return f"if(mapContains(SpanAttributes, '{name}'), {_text(name)}, NULL)"


_IS_CALL = f"{_text(names.OPERATION)} IN {names.MODEL_OPERATIONS}"
_FAILED = "StatusCode IN ('Error', 'STATUS_CODE_ERROR')"
_START = "toUnixTimestamp64Nano(Timestamp)"
_END = f"{_START} + toInt64(Duration)"
_DIGEST = (  # other writers of the attribute give no digest
    f"if(mapContains(SpanAttributes, '{names.TOOLS}'), "
    f"ifNull({_optional(names.TOOLS_DIGEST)}, hex(sipHash128({_text(names.TOOLS)}))), NULL)"
)
_COLUMNS = {
    "id": "SpanId",
    "trace_id": "TraceId",
    "start_ns": _START,
    "end_ns": _END,
    "error": f"if({_FAILED}, StatusMessage, NULL)",
    "called": _text(names.TOOLS_CALLED),
    "input_tokens": f"toUInt64OrNull({_text(names.INPUT_TOKENS)})",
    "output_tokens": f"toUInt64OrNull({_text(names.OUTPUT_TOKENS)})",
    **{column: _optional(name) for column, name in {**LABELS, **ABOUT_OFFER}.items()},
    "digest": _DIGEST,
    "answered": "error IS NULL AND ifNull(outcome, 'complete') = 'complete'",
    "offer": f"sipHash64(toString(tuple({OFFER_COLUMNS})))",
    "parts": f"arrayFilter(part -> JSONExtractString(part, 'type') IN {CALL_PARTS}, arrayFlatten(arrayMap("
    f"message -> JSONExtractArrayRaw(message, 'parts'), JSONExtractArrayRaw({_text(names.OUTPUT_MESSAGES)}))))",
}
_SELECT = ", ".join(f"{value} AS {column}" for column, value in _COLUMNS.items())


def connect(url: str) -> "ClickHouse":
    try:
        parts = urlsplit(url)
        port, options = parts.port, dict(parse_qsl(parts.query))
        readable = parts.scheme in _SCHEMES and parts.hostname and "@" not in parts.path + parts.query + parts.fragment
    except ValueError:
        readable = False
    if not readable:  # nothing of it is quoted, as any part may be a piece of the password
        raise StoreError(f"a store is a file's path or {FORM}, with any / ? # @ in the password percent-encoded")
    if options.keys() - set(_OPTIONS):
        raise StoreError(f"a ClickHouse URL takes only the options {', '.join(_OPTIONS)}")
    try:
        import clickhouse_connect
    except ImportError:
        raise StoreError("reading ClickHouse needs its driver: pip install clickhouse-connect") from None

    password, table = unquote(parts.password or ""), options.get("table", "otel_traces")
    location = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    with _one_line(location, table, password):
        client = clickhouse_connect.get_client(
            host=parts.hostname,
            port=port,
            username=unquote(parts.username or "default"),
            password=password,
            database=unquote(parts.path.strip("/")) or None,
            secure=_SCHEMES[parts.scheme] or options.get("secure", "").lower() in ("true", "1"),
            ca_cert=options.get("ca_cert"),
            autogenerate_session_id=False,  # a session allows one query at a time
        )
    return ClickHouse(client, table, location, password)


@contextmanager
def _one_line(location: str, table: str, password: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        told = " ".join((str(error).replace(password, "***") if password else str(error)).split())
        known = (cause.format(table=table) for sign, cause in _CAUSES.items() if re.search(sign, str(error)))
        raise StoreError(f"cannot read {location}: {next(known, told[:300])}") from None


class ClickHouse(Engine):
    """A Collector that retries may insert a span twice, so every query keeps one row for each."""

    _each_offer = ", ".join(f"any({column})" for column in Offer.__struct_fields__)

    def __init__(self, client: Any, table: str = "otel_traces", location: str = "ClickHouse", password: str = ""):
        self._client, self._table, self.location, self._password = client, table, location, password

    def uses(self, selection: Selection) -> Iterable[tuple[int, str, str, int]]:
        """Arguments are checked here, so they are streamed through, a block at a time."""
        groups = {group.key: group for group in self.groups(selection)}
        lists = self.lists({group.offer.digest: group.start_ns for group in groups.values() if group.offer.digest})
        values: Parameters = {}
        query = "SELECT offer, called, '[' || arrayStringConcat(parts, ',') || ']'"
        counts = Counter[tuple[int, str, str]]()
        for key, called, parts in self._rows(
            f"{query} FROM {self._calls(selection, values)} WHERE called != ''", values
        ):
            if group := groups.get(key):
                made = tool_calls(
                    called_names(called), objects(parts), group.offer, lists.get(group.offer.digest or "")
                )
                for call in made:
                    counts[key, call.name, call.status] += 1
        return ((*key, count) for key, count in counts.items())

    def lists(self, seen: Mapping[str, int]) -> dict[str, ToolList]:
        if not seen:
            return {}
        values: Parameters = {}
        at_those_times = self._among(f"toUInt64({_START})", list(seen.values()), values)
        rows = self._rows(
            f"SELECT {_DIGEST} AS digest, {_text(names.TOOLS)}, mapContains(SpanAttributes, '{names.TOOLS_DIGEST}') "
            f"FROM {{table:Identifier}} PREWHERE {at_those_times} "
            f"WHERE {self._among('digest', list(seen), values)} LIMIT 1 BY digest",
            values,
        )
        return {digest: tools for digest, text, ours in rows if (tools := _tool_list(text, ours))}

    def traces(self, selection: Selection | None, before: Position | None, limit: int) -> list[TraceRow]:
        values: Parameters = {}
        chosen = f"TraceId IN (SELECT trace_id FROM {self._calls(selection, values)})" if selection else "TraceId != ''"
        rows = self._rows(
            f"SELECT TraceId AS id, argMin(SpanName, (ParentSpanId != '', Timestamp, SpanId)), "
            f"min({_START}) AS start_ns, max({_END}), uniqExact(SpanId), max({_FAILED}) "
            f"FROM {{table:Identifier}} WHERE {chosen} GROUP BY id "
            f"HAVING {self._before(before, values)} ORDER BY start_ns DESC, id DESC LIMIT {limit:d}",
            values,
        )
        return [TraceRow(*row) for row in rows]

    def spans(self, trace_id: str, span_id: str | None = None) -> list[SpanRecord]:
        values: Parameters = {}
        where = f"TraceId = {self._bind(trace_id, values)}"
        attributes = (
            f"mapFilter((name, value) -> name NOT IN ('{names.TOOLS}', '{names.BODY}', 'gen_ai.tool.definitions') "
            "AND NOT startsWith(name, 'llm.tools.') AND NOT startsWith(name, 'llm.request.functions.'), SpanAttributes)"
        )
        if span_id:
            where, attributes = f"{where} AND SpanId = {self._bind(span_id, values)}", "SpanAttributes"
        rows = self._rows(
            f"SELECT SpanId, ParentSpanId, SpanName, {_START}, {_END}, SpanKind, {_COLUMNS['error']}, {attributes} "
            f"FROM {{table:Identifier}} WHERE {where} LIMIT 1 BY SpanId",
            values,
        )
        return [_record(trace_id, *row) for row in rows]

    def call_ids(self, prefix: str) -> list[tuple[str, str]]:
        values: Parameters = {}
        rows = self._rows(
            f"SELECT DISTINCT TraceId, SpanId FROM {{table:Identifier}} "
            f"PREWHERE startsWith(SpanId, {self._bind(prefix, values)}) WHERE {_IS_CALL} ORDER BY 2, 1 LIMIT 20",
            values,
        )
        return [(row[0], row[1]) for row in rows]

    def trace_ids(self, prefix: str) -> list[str]:
        values: Parameters = {}
        fits = f"{'equals' if len(prefix) == 32 else 'startsWith'}(TraceId, {self._bind(prefix, values)})"
        query = f"SELECT DISTINCT TraceId FROM {{table:Identifier}} WHERE {fits} ORDER BY 1 LIMIT 20"
        return [row[0] for row in self._rows(query, values)]

    def marker(self) -> str:
        ((count,),) = self._rows("SELECT count() FROM {table:Identifier}", {})
        return str(count)

    def _rows(self, query: str, values: Parameters) -> Iterator[Sequence[Any]]:
        with (
            _one_line(self.location, self._table, self._password),
            self._client.query_rows_stream(query, {**values, "table": self._table}) as rows,
        ):
            yield from rows

    def _calls(self, selection: Selection, values: Parameters) -> str:
        where = self._where(selection, values)
        # The table is partitioned by this column, and is pruned only by conditions that name it bare.
        for sign, time in ((">=", selection.since), ("<", selection.until)):
            if time is not None:
                where += f" AND Timestamp {sign} fromUnixTimestamp64Nano({self._bind(time, values)})"
        return f"(SELECT {_SELECT} FROM {{table:Identifier}} WHERE {_IS_CALL} AND {where} LIMIT 1 BY trace_id, id)"

    def _bind(self, value: str | int, values: Parameters) -> str:
        values[name := f"p{len(values)}"] = value
        return f"{{{name}:{'String' if isinstance(value, str) else 'Int64'}}}"

    def _among(self, column: str, choices: Sequence[str] | Sequence[int], values: Parameters) -> str:
        if not choices:
            return "0"
        values[name := f"p{len(values)}"] = list(choices)
        return f"{column} IN {{{name}:Array({'String' if isinstance(choices[0], str) else 'UInt64'})}}"

    def _called(self, tool: str, values: Parameters) -> str:
        return f"has(JSONExtract(called, 'Array(String)'), {self._bind(tool, values)})"


def _tool_list(text: str, ours: bool) -> ToolList | None:
    found = read_tools({names.TOOLS: text, **({names.TOOLS_CAPTURE: ""} if ours else {})})
    return found if isinstance(found, ToolList) else None


def _record(
    trace_id: str, id: str, parent: str, name: str, start: int, end: int, kind: str, error: str | None, texts: Any
) -> SpanRecord:
    attributes = dict(texts)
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
    )
