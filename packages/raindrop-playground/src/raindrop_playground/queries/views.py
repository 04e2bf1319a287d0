"""Rows and spans as results."""

import functools
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import asdict

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.comparison import Diff, diff
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ToolList
from raindrop_playground.queries.filters import moment
from raindrop_playground.queries.results import Call, CallDetail, Span, Trace, TraceDetail
from raindrop_playground.queries.usage import estimate_tokens
from raindrop_playground.queries.verdicts import Situation
from raindrop_playground.store.arguments import called_names, objects, parts_of, tool_calls
from raindrop_playground.store.engine import CallRow, TraceRow

Situated = tuple[CallRow, Situation]

_MESSAGES = (names.SYSTEM, names.INPUT_MESSAGES, names.OUTPUT_MESSAGES)
_REQUEST = "gen_ai.request."
_KINDS = {"execute_tool": "tool", "invoke_agent": "agent", "invoke_workflow": "workflow"}


def call(row: CallRow, situation: Situation) -> Call:
    tools = situation.tools
    return Call(
        id=row.id,
        trace_id=row.trace_id,
        start=moment(row.start_ns),
        seconds=(row.end_ns - row.start_ns) / 1e9,
        provider=row.provider,
        model=row.model,
        tools=situation.names,
        capture=situation.capture,
        source=row.offer.source,
        unknown=situation.unknown,
        digest=tools.digest if tools else None,
        choice=situation.choice,
        called=called_names(row.called),
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        outcome=row.outcome,
        error=row.error,
        user=row.user,
        conversation=row.conversation,
        event=row.event,
        replay_of=row.replay_of,
    )


def call_detail(this: Situated, record: SpanRecord, previous: Situated | None, replays: list[Call]) -> CallDetail:
    summary, tools, attributes = call(*this), this[1].tools, record.attributes
    output = objects(attributes.get(names.OUTPUT_MESSAGES))
    return CallDetail(
        **asdict(summary),
        definitions=msgspec.to_builtins(list(tools.tools)) if tools else None,
        tool_tokens=[estimate_tokens(tool) for tool in tools.tools] if tools else None,
        system=objects(attributes.get(names.SYSTEM)),
        messages=objects(attributes.get(names.INPUT_MESSAGES)),
        output=output,
        parameters={
            name.removeprefix(_REQUEST): value
            for name, value in attributes.items()
            if name.startswith(_REQUEST) and name != names.REQUEST_MODEL
        },
        format=attributes.get(names.FORMAT),
        has_body=bool(record.body),
        tool_calls=tool_calls(summary.called, parts_of(output), this[0].offer, tools),
        previous=previous[0].id if previous else None,
        changes=changes(previous[1].tools if previous else None, tools),
        replays=replays,
        attributes=_without_messages(attributes),
    )


@functools.lru_cache(maxsize=64)
def changes(before: ToolList | None, after: ToolList | None) -> Diff | None:
    if before is None or after is None:
        return None
    return diff((), ()) if before == after else diff(before.tools, after.tools)


def trace(row: TraceRow, calls: list[CallRow]) -> Trace:
    """`calls` are the trace's, oldest first."""
    return Trace(
        id=row.id,
        name=row.name,
        start=moment(row.start_ns),
        seconds=(row.end_ns - row.start_ns) / 1e9,
        span_count=row.spans,
        call_count=len(calls),
        models=_distinct(each.model for each in calls),
        user=next((each.user for each in calls if each.user), None),
        conversation=next((each.conversation for each in calls if each.conversation), None),
        called=_distinct(name for each in calls for name in called_names(each.called)),
        input_tokens=sum(each.input_tokens or 0 for each in calls),
        output_tokens=sum(each.output_tokens or 0 for each in calls),
        failed=bool(row.failed),
        replay=any(each.replay_of is not None for each in calls),
    )


def trace_detail(records: list[SpanRecord], calls: list[Situated]) -> TraceDetail:
    records.sort(key=lambda record: (record.start_ns, record.span_id))
    root, start = next((record for record in records if not record.parent_id), records[0]), records[0].start_ns
    by_id = {row.id: (row, situation) for row, situation in calls}
    spans: list[Span] = []
    steps: list[tuple[CallRow, Situation, list[str]]] = []
    for record in records:
        span_id = f"{record.span_id:016x}"
        this = by_id.get(span_id)
        spans.append(
            Span(
                id=span_id,
                parent_id=f"{record.parent_id:016x}" if record.parent_id else None,
                name=record.name,
                kind="model" if this else _kind(record.attributes),
                offset=(record.start_ns - start) / 1e9,
                seconds=(record.end_ns - record.start_ns) / 1e9,
                error=record.error,
                attributes=_without_messages(record.attributes) if this else record.attributes,
                call=call(*this) if this else None,
                changes=changes(steps[-1][1].tools, this[1].tools) if this and steps else None,
            )
        )
        if this:
            steps.append((*this, called_names(this[0].called)))
    end, failed = max(record.end_ns for record in records), any(record.error is not None for record in records)
    whole = TraceRow(f"{root.trace_id:032x}", root.name, start, end, len(records), failed)
    tools = _distinct(name for _, situation, called in steps for name in (*situation.by_name, *called))
    grid = {name: [situation.judge(name, called)[0] for _, situation, called in steps] for name in tools}
    return TraceDetail(**asdict(trace(whole, [step[0] for step in steps])), spans=spans, grid=grid)


def _kind(attributes: Json) -> str:
    told = str(attributes.get(names.SPAN_KIND) or attributes.get("openinference.span.kind")).lower()
    if told in ("tool", "agent", "workflow", "task"):
        return told
    return _KINDS.get(str(attributes.get(names.OPERATION)), "span")


def _without_messages(attributes: Json) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in _MESSAGES}


def _distinct(values: Iterable[str | None]) -> list[str]:
    return [value for value in dict.fromkeys(values) if value]
