"""Every query, on both engines."""

import json
from datetime import UTC, datetime

import pytest

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.model import Tool
from raindrop_playground import BadQuery, Filter, NotFound
from support.stores import SECOND, START, call, function

REFUND = function("refund", {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]})
CATALOG = {names.TOOLS_CAPTURE: "catalog", names.TOOLS_SOURCE: "agent.config"}
OVERRIDE = {names.TOOLS_CAPTURE: "override"}


def remote(**args):
    return Tool(type="provider-defined", id="mcp", name="mcp", args={"server_label": "shop", **args})


def ids(items):
    return [int(each.id, 16) for each in items]


def test_none_unknown_and_withheld_are_told_apart(holding):
    store = holding(
        [
            call(["a", "b"], ["b"]),
            call([]),
            call(None, attributes={names.TOOLS_UNKNOWN: "gemini.cached_content"}),
            call(None, attributes={names.WITHHELD: "all"}),
            call(["a"], attributes=CATALOG),
        ]
    )
    assert [(each.tools, each.capture, each.source, each.unknown, each.called) for each in store.calls().items] == [
        (["a"], "catalog", "agent.config", None, []),
        (None, None, None, "withheld", []),
        (None, None, None, "gemini.cached_content", []),
        ([], "exact", None, None, []),
        (["a", "b"], "exact", None, None, ["b"]),
    ]


def test_why_gives_each_call_its_verdict(holding):
    cases = [
        ("called", call([REFUND], ["refund"])),
        ("called", call(None, ["refund"])),
        ("not_called", call([REFUND, "other"], ["other"])),
        ("not_called", call([REFUND], attributes={names.TOOLS_CAPTURE: "carried"})),
        ("not_called", call([REFUND], choice={"type": "auto", "allowed": ["refund"]})),
        ("not_called", call([REFUND], attributes={names.OUTCOME: "failed"}, error="boom")),
        ("barred", call([REFUND], choice={"type": "none"})),
        ("barred", call([REFUND, "other"], choice={"type": "tool", "toolName": "other"})),
        ("barred", call([REFUND, "other"], choice={"type": "required", "allowed": ["other"]})),
        ("barred", call([function("refund", defer_loading=True)])),
        ("not_offered", call([])),
        ("not_offered", call(["refunds", 'x"refund'], ['x"refund'])),
        ("not_offered", call([remote(allowed_tools=["lookup"])])),
        ("catalog_only", call([REFUND], attributes=CATALOG)),
        ("catalog_only", call([REFUND], attributes=OVERRIDE)),
        ("unknown", call(["other"], attributes=CATALOG)),
        ("unknown", call([], attributes=OVERRIDE)),
        ("unknown", call([remote()])),
        ("unknown", call(None)),
    ]
    store = holding([*(record for _, record in cases), call([REFUND], ["refund"], attributes={names.REPLAY_OF: ""})])
    why = store.why("refund")
    assert [each.verdict for each in reversed(why.calls)] == [verdict for verdict, _ in cases]
    assert why.counts == {"called": 2, "not_called": 4, "barred": 4, "not_offered": 3, "catalog_only": 2, "unknown": 4}
    assert (why.total, why.similar) == (19, [])
    assert ("barred", "the tool choice forced other", 1) in [(it.verdict, it.reason, it.count) for it in why.reasons]
    for verdict in why.counts:
        narrowed = store.why("refund", verdict=verdict)
        assert ids(narrowed.calls)[::-1] == [record.span_id for each, record in cases if each == verdict]
        assert narrowed.counts == why.counts


def test_why_knows_namespaces_and_slips(holding):
    store = holding([call([function("refund", namespace="shop")], ["refund"])])
    assert store.why("shop.refund").counts["called"] == 1
    assert store.why("refnud").similar == ["refund"]
    assert store.why("refund", verdict="barred").calls == []
    with pytest.raises(BadQuery, match="not_offered"):
        store.why("refund", verdict="missing")


def test_tools_counts_offers_calls_faults_and_versions(holding):
    newer = function("refund", REFUND.input_schema, description="x" * 460)
    hosted = json.dumps([{"role": "assistant", "parts": [{"type": "server_tool_call", "name": "bash"}]}])
    records = [
        call([REFUND, "idle"], [("refund", {"order": 1}), ("refund", {"order": "one"})]),
        call([newer, "idle"], [("refund", '{"order": ')]),
        call(["idle"], ["refund", "invented"]),
        call([remote()], ["theirs"]),
        call([], ["bash"], attributes={names.OUTPUT_MESSAGES: hosted}),
        call([REFUND], ["refund"], attributes={names.OUTPUT_MESSAGES: None, names.WITHHELD: "messages"}, at=0),
        call(["idle"], attributes=CATALOG),
        call(None, ["refund"]),
        call([REFUND], [("refund", {})], attributes={names.REPLAY_OF: "ab"}),
    ]
    for record in records:
        record.attributes[names.INPUT_TOKENS] = 1000  # With fewer, the estimates would be scaled down.
    usage = holding(records).tools()
    rows = {it.name: (it.offered, it.listed, it.called, it.invalid_arguments, it.never_offered) for it in usage.tools}
    assert rows == {
        "refund": (3, 0, 6, 2, 1),
        "idle": (3, 1, 0, 0, 0),
        "mcp": (1, 0, 0, 0, 0),
        "invented": (0, 0, 1, 0, 1),
        "theirs": (0, 0, 1, 0, 0),
        "bash": (0, 0, 1, 0, 0),
    }
    assert (usage.calls, usage.unknown_calls) == (8, 1)
    refund = usage.tools[0]
    assert (refund.name, refund.versions, refund.estimated_tokens_each) == ("refund", 2, 132)
    assert refund.estimated_tokens == 2 * 28 + 132


def test_filters(holding):
    odd = "o'brien\\ {p0:String} %s\n?"
    records = [
        call(["a"], at=0, attributes={names.USER: odd, names.EVENT: "support"}),
        call(["b"], ["a"], at=10, attributes={names.CONVERSATION: "c", names.REQUEST_MODEL: "big"}),
        call(["b"], ["b"], at=20, trace=0xAB << 120, attributes={names.PROVIDER: "anthropic", names.USER: 7}),
    ]
    store = holding(records)
    for conditions, expected in [
        ({"user": odd}, [0]),
        ({"user": "7"}, [2]),
        ({"user": "' OR 1=1 --"}, []),
        ({"event": "support"}, [0]),
        ({"conversation": "c"}, [1]),
        ({"model": "big"}, [1]),
        ({"provider": "anthropic"}, [2]),
        ({"tool": "a"}, [1, 0]),
        ({"tool": "z"}, []),
        ({"called": "a"}, [1]),
        ({"trace": "AB"}, [2]),
        ({"since": "2026-01-01T00:00:10Z"}, [2, 1]),
        ({"since": "2026-01-01T01:00:10+01:00", "until": datetime(2026, 1, 1, 0, 0, 20, tzinfo=UTC)}, [1]),
        ({"since": "1h"}, []),
        ({"since": "9999999d", "until": "9999-01-01T00:00Z"}, [2, 1, 0]),
    ]:
        filter = Filter(**conditions)
        assert ids(store.calls(filter).items) == [records[index].span_id for index in expected], conditions
        assert ids(store.traces(filter).items) == [records[index].trace_id for index in expected], conditions
    assert store.why("a", Filter(model="big")).total == 1
    assert {row.name: row.called for row in store.tools(Filter(model="big")).tools} == {"a": 1, "b": 0}
    with pytest.raises(BadQuery, match="'yesterday' is not a time"):
        store.calls(Filter(since="yesterday"))


@pytest.mark.parametrize(("query", "field"), [("calls", "span_id"), ("traces", "trace_id")])
def test_pages_hold_everything_once_even_at_equal_times(holding, query, field):
    records = [call(at=index // 3) for index in range(8)]
    store, seen, cursor = holding(records + records[:3]), [], None
    for _ in range(4):
        page = getattr(store, query)(limit=2, cursor=cursor)
        seen, cursor = seen + ids(page.items), page.next
    assert (seen, cursor) == ([getattr(record, field) for record in reversed(records)], None)
    assert store.count() == 8
    with pytest.raises(BadQuery, match="not a cursor"):
        getattr(store, query)(cursor="2")


def test_ids_may_be_prefixes_or_last(holding):
    first, second = 0xAB1 << 52, 0xAB2 << 52
    store = holding([call(span_id=first), call(span_id=second, trace=1 << 124), call(span_id=second, trace=2 << 124)])
    assert store.record("AB1").span_id == first
    assert store.record("last").trace_id == store.record("2:ab2").trace_id == 2 << 124
    with pytest.raises(BadQuery, match="fits more than one call"):
        store.call("ab")
    for missing in ("c", "", "%", "ab_"):
        with pytest.raises(NotFound):
            store.call(missing)
        with pytest.raises(NotFound):
            store.trace(missing)


def test_an_empty_store(holding):
    store = holding([])
    assert store.calls().items == store.traces().items == store.tools().tools == store.why("a").calls == []
    with pytest.raises(NotFound, match="no calls"):
        store.call("last")


def test_one_call_in_full(holding):
    talk = {names.CONVERSATION: "c"}
    first = call(["a", REFUND], attributes=talk)
    stranger = call(["z"])
    second = call([REFUND, "b"], [("refund", {"order": "x"})], attributes={**talk, "gen_ai.request.temperature": 0.5})
    replay = call([REFUND], attributes={names.REPLAY_OF: f"{second.span_id:016x}"})
    store = holding([first, stranger, second, replay, call(None, span_id=0xD << 60, at=0)])
    detail = store.call(f"{second.span_id:x}")
    assert detail.definitions[0] == {"type": "function", "name": "refund", "inputSchema": REFUND.input_schema}
    assert (detail.parameters, detail.messages[0]["parts"][0]["content"]) == ({"temperature": 0.5}, "Hi")
    assert detail.tool_calls[0].faults == ["$.order: 'x' is not of type 'integer'"]
    assert (int(detail.previous, 16), detail.changes.added, detail.changes.removed) == (first.span_id, ["b"], ["a"])
    assert ids(detail.replays) == [replay.span_id]
    assert store.call("last").id == detail.id
    assert store.call("last", replays=True).changes.removed == ["b"]
    assert store.diff(detail.previous, detail.id) == detail.changes
    with pytest.raises(BadQuery, match="are unknown"):
        store.diff("d", "last")


def test_a_trace(holding):
    def span(name, span_id, start, end, kind, **fields):
        times = {"start_ns": START + start * SECOND, "end_ns": START + end * SECOND}
        return SpanRecord(name=name, trace_id=9, span_id=span_id, attributes={names.SPAN_KIND: kind}, **times, **fields)

    store = holding(
        [
            call(["a", "b"], ["a"], at=1, trace=9, parent_id=1, attributes={names.USER: "u"}),
            span("a", 2, 2, 3, "tool", parent_id=1, error=""),
            call(["a"], at=4, trace=9, parent_id=1),
            span("support", 1, 0, 5, "workflow"),
        ]
    )
    (row,), trace = store.traces().items, store.trace("last")
    for each in (row, trace):
        assert (each.name, each.seconds, each.span_count, each.call_count, each.failed) == ("support", 5, 4, 2, True)
        assert (each.models, each.user, each.called, each.input_tokens) == (["m"], "u", ["a"], 22)
    assert [(it.kind, it.offset) for it in trace.spans] == [("workflow", 0), ("model", 1), ("tool", 2), ("model", 4)]
    assert trace.grid == {"a": ["called", "not_called"], "b": ["not_called", "not_offered"]}
    assert (trace.spans[1].changes, trace.spans[3].changes.removed) == (None, ["b"])


@pytest.mark.parametrize("junk", ["not json", "[1, null]", '{"a": 1}', '[{"parts": [{"type": "tool_call"}]}]', 5])
def test_junk_from_other_programs_is_no_error(holding, junk):
    spoiled = (names.OUTPUT_MESSAGES, names.INPUT_MESSAGES, names.TOOL_CHOICE, names.INPUT_TOKENS)
    store = holding([call([REFUND], ["refund"], attributes=dict.fromkeys(spoiled, junk))])
    assert store.call("last").called == ["refund"]
    assert store.tools().tools[0].called == 1


def test_a_hosted_tools_own_calls_are_not_invented_even_without_messages(holding):
    hosted = Tool(type="provider-defined", id="code_execution_20250825", name="code_execution")
    usage = holding([call([hosted], ["bash_code_execution"], attributes={names.OUTPUT_MESSAGES: None})]).tools()
    assert [(row.called, row.never_offered) for row in usage.tools] == [(0, 0), (1, 0)]


def test_every_call_is_the_pages_in_reverse(holding):
    store = holding([call(["a"], ["a"], at=5), call(None, at=2), call(["b"], at=5), call([], at=1)])
    assert list(store.every_call()) == store.calls().items[::-1]
    assert [each.tools for each in store.every_call(Filter(tool="b"))] == [["b"]]


def test_a_tool_is_not_barred_by_its_namesake_in_another_namespace(holding):
    free, deferred = function("find", namespace="crm"), function("find", namespace="shop", defer_loading=True)
    why = holding([call([free, deferred]), call([deferred, free]), call([deferred])]).why("find")
    assert [each.verdict for each in why.calls] == ["barred", "not_called", "not_called"]


@pytest.mark.parametrize("capture", ["mirrored", None])
def test_a_mirrored_list_proves_presence_and_not_absence(holding, capture):
    mirrored = {"trace": 9, "attributes": {names.TOOLS_CAPTURE: capture}}
    store = holding([call([REFUND], **mirrored), call([], **mirrored), call(["other"], ["refund"], **mirrored)])
    assert store.trace("last").grid["refund"] == ["not_called", "unknown", "called"]
    assert [each.verdict for each in store.why("refund").calls] == ["called", "unknown", "not_called"]
    assert not any(row.never_offered for row in store.tools().tools)
