"""Rows and spans as results."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.comparison import Diff, diff
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ToolList
from raindrop_playground.prices import Prices, total
from raindrop_playground.queries.filters import moment
from raindrop_playground.queries.finding import Situated
from raindrop_playground.queries.results import Call, CallDetail, ServerOffer, Span, ToolUse, Trace, TraceDetail
from raindrop_playground.queries.verdicts import ENDINGS, Situation
from raindrop_playground.store.arguments import parts_of, read_objects, read_texts, tool_calls
from raindrop_playground.store.engine import CallRow, Outcome, TraceRow
from raindrop_playground.store.estimates import estimate_within
from raindrop_playground.store.facts import kind_of
from raindrop_playground.store.results import FAILED

_MESSAGES = (names.SYSTEM, names.INPUT_MESSAGES, names.OUTPUT_MESSAGES)
_REQUEST = "gen_ai.request."


def call(prices: Prices, row: CallRow, situation: Situation) -> Call:
    tools, origin = situation.tools, row.origin
    return Call(
        id=row.id,
        trace_id=row.trace_id,
        start=moment(row.start_ns),
        seconds=(row.end_ns - row.start_ns) / 1e9,
        provider=origin.provider,
        model=origin.model,
        response_model=origin.response_model,
        tools=situation.names,
        capture=situation.capture,
        source=row.offer.source,
        unknown=situation.unknown,
        digest=tools.digest if tools else None,
        choice=situation.choice,
        called=read_texts(row.called),
        **asdict(row.tokens),
        cost_usd=prices.of_call(row),
        outcome=row.outcome,
        ending=row.offer.ending,
        error=row.error,
        prompt=row.prompt,
        failed_tools=None if row.failed_tools is None else read_texts(row.failed_tools),
        expected=None if row.expected is None else read_texts(row.expected),
        agent=origin.agent,
        service=origin.service,
        release=origin.release,
        environment=origin.environment,
        user=row.user,
        conversation=row.conversation,
        event=origin.event,
        replay_of=row.replay_of,
        trial=row.trial,
    )


def call_detail(
    prices: Prices,
    this: Situated,
    record: SpanRecord,
    outcomes: Sequence[Outcome],
    previous: Situated | None,
    replays: list[Call],
    servers: list[ServerOffer],
) -> CallDetail:
    row, tools, attributes = this[0], this[1].tools, record.attributes
    uses = tool_uses(this, record, outcomes)
    return CallDetail(
        **asdict(_with_failures(call(prices, *this), uses)),
        definitions=msgspec.to_builtins(list(tools.tools)) if tools else None,
        tool_tokens=estimate_within(tools, row.origin.priced_model, row.tokens.input_tokens) if tools else None,
        system=read_objects(attributes.get(names.SYSTEM)),
        messages=read_objects(attributes.get(names.INPUT_MESSAGES)),
        output=read_objects(attributes.get(names.OUTPUT_MESSAGES)),
        parameters={
            name.removeprefix(_REQUEST): value
            for name, value in attributes.items()
            if name.startswith(_REQUEST) and name != names.REQUEST_MODEL
        },
        format=attributes.get(names.FORMAT),
        has_body=bool(record.body),
        remarks=_remarks(this, record),
        tool_calls=uses,
        previous=previous[0].id if previous else None,
        changes=_changes_since(previous, this),
        replays=replays,
        servers=servers,
        attributes=_without_messages(attributes),
    )


def tool_uses(this: Situated, record: SpanRecord, outcomes: Sequence[Outcome]) -> list[ToolUse]:
    row, situation = this
    parts = parts_of(record.attributes.get(names.OUTPUT_MESSAGES))
    # The outcomes hold what the check of the arguments found, and `edited` keeps it from being made again.
    made = tool_calls(read_texts(row.called), parts, row.offer, situation.tools, edited=True)
    return [
        ToolUse(**(asdict(each) | asdict(outcome)), never_offered=not each.server and situation.lacks(each.name))
        for each, outcome in zip(made, outcomes, strict=False)
    ]


def finish_note(record: SpanRecord) -> str:
    """The provider's own words for how the answer ended, in brackets after a space; or nothing."""
    reasons = read_texts(record.attributes.get(names.FINISH_REASONS))
    answers = read_objects(record.attributes.get(names.OUTPUT_MESSAGES))
    words = _distinct([*reasons, *(str(answer.get("finish_message") or "") for answer in answers)])
    return f" ({': '.join(words)})" if words else ""


@functools.lru_cache(maxsize=64)
def changes(before: ToolList | None, after: ToolList | None) -> Diff | None:
    if before is None or after is None:
        return None
    return diff((), ()) if before == after else diff(before.tools, after.tools)


def _changes_since(previous: Situated | None, this: Situated) -> Diff | None:
    """A catalog or an override may differ from what was sent though nothing changed. A replay is made from it."""
    if previous is None:
        return None
    (_, before), (row, now) = previous, this
    return changes(before.tools, now.tools) if before.captured == now.captured or row.replay_of else None


def trace(prices: Prices, row: TraceRow, calls: list[CallRow]) -> Trace:
    """`calls` are the trace's, oldest first."""
    cost, unpriced = total(map(prices.of_call, calls))
    return Trace(
        id=row.id,
        name=row.name,
        start=moment(row.start_ns),
        seconds=(row.end_ns - row.start_ns) / 1e9,
        span_count=row.spans,
        call_count=len(calls),
        models=_distinct(each.origin.model for each in calls),
        prompt=next((each.prompt for each in calls if each.prompt), None),
        user=next((each.user for each in calls if each.user), None),
        conversation=next((each.conversation for each in calls if each.conversation), None),
        called=_distinct(name for each in calls for name in read_texts(each.called)),
        input_tokens=sum(each.tokens.input_tokens or 0 for each in calls),
        output_tokens=sum(each.tokens.output_tokens or 0 for each in calls),
        cost_usd=cost if calls else None,
        unpriced_calls=unpriced,
        failed=bool(row.failed) or any(read_texts(each.failed_tools) for each in calls),
        replay=any(each.replay_of is not None for each in calls),
    )


def trace_detail(
    prices: Prices,
    records: list[SpanRecord],
    calls: list[Situated],
    outcomes: Mapping[str, Sequence[Outcome]],
    previous: Mapping[str, Situated],
) -> TraceDetail:
    """`records` and `calls` are oldest first. The mappings are by the id of a call."""
    root, start = next((record for record in records if not record.parent_id), records[0]), records[0].start_ns
    by_id = {row.id: (row, situation) for row, situation in calls}
    spans: list[Span] = []
    for record in records:
        span_id = f"{record.span_id:016x}"
        this, before = by_id.get(span_id), previous.get(span_id)
        uses = tool_uses(this, record, outcomes.get(span_id, ())) if this else []
        spans.append(
            Span(
                id=span_id,
                parent_id=f"{record.parent_id:016x}" if record.parent_id else None,
                name=record.name,
                kind=kind_of(record.attributes),
                offset=(record.start_ns - start) / 1e9,
                seconds=(record.end_ns - record.start_ns) / 1e9,
                error=record.error,
                attributes=_without_messages(record.attributes) if this else record.attributes,
                call=_with_failures(call(prices, *this), uses) if this else None,
                tool_calls=uses,
                previous=before[0].id if before else None,
                changes=_changes_since(before, this) if this else None,
            )
        )
    end = max(record.end_ns for record in records)
    failed = any(span.error is not None or (span.call and span.call.failed_tools) for span in spans)
    whole = TraceRow(f"{root.trace_id:032x}", root.name, start, end, len(records), failed)
    summary = trace(prices, whole, [row for row, _ in calls])
    return TraceDetail(**asdict(summary), spans=spans, grid=_grid(calls))


def _grid(calls: list[Situated]) -> dict[str, list[str]]:
    steps = [(situation, read_texts(row.called)) for row, situation in calls]
    tools = _distinct(name for situation, called in steps for name in (*situation.by_name, *called))
    uncalled = {situation: {name: situation.judge(name)[0] for name in tools} for situation in {it for it, _ in steps}}
    return {name: ["called" if name in called else uncalled[it][name] for it, called in steps] for name in tools}


def _with_failures(summary: Call, uses: list[ToolUse]) -> Call:
    """An engine that cannot tell which tools failed in a list of calls still can for one call."""
    summary.failed_tools = [use.name for use in uses if use.outcome == FAILED]
    return summary


def _remarks(this: Situated, record: SpanRecord) -> list[str]:
    row, situation = this
    remarks = []
    if row.offer.ending:
        remarks.append(f"{ENDINGS[row.offer.ending].capitalize()}{finish_note(record)}.")
    if situation.captured and row.offer.written in situation.by_name:
        remarks.append(f"The answer holds a call to {row.offer.written} written as text, which no program runs.")
    return remarks


def _without_messages(attributes: Json) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in _MESSAGES}


def _distinct(values: Iterable[str | None]) -> list[str]:
    return [value for value in dict.fromkeys(values) if value]
