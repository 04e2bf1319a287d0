"""Search, agents, likely causes and history. `holding` runs a test on both engines, and `store` on SQLite alone."""

import json

import pytest

from raindrop.records import attributes as names
from raindrop_playground import BadQuery, Filter
from raindrop_playground.store import TRIAL_ID
from raindrop_playground.store.engine import AGENT
from support.stores import asked_for, call, exchange, function, result, said, scope, step


def ids(calls):
    return [int(each.id, 16) for each in calls]


def by(agent, tools, release=None, called=(), **fields):
    resource = {"service.name": "shop", "service.version": release} if release else {}
    return call(tools, called, attributes={AGENT: agent}, resource=resource, **fields)


def test_search_finds_words_and_reads_no_syntax(holding):
    made = asked_for(("c", "lookup", {"order_id": 1043}))
    records = [
        step([said("An old question"), said("Yes", "assistant"), said("Où est ma THÉIÈRE?")], made),
        step(
            [said("注文はどこですか"), asked_for(("d", "lookup", {})), result("d", "line\nshipped")],
            said("OK", "assistant"),
        ),
        step([said("tea AND coffee, NEAR 10430")], said('She said "no-way"', "assistant")),
    ]
    store = holding(records)
    for text, expected in [
        ("order 1043", [0]),
        ("theiere OU", [0]),
        ("old question", []),
        ("注文", [1]),
        ("文注", []),
        ("shipped", [1]),
        ("tea AND", [2]),
        ("tea OR theiere", []),
        ('"no-way', [2]),
        ("NEAR(tea coffee)", [2]),
        ("tea*", [2]),
        ("te*", []),
        ("text:tea", []),
        ("'; DROP TABLE calls", []),
    ]:
        assert ids(store.every_call(Filter(search=text))) == [records[index].span_id for index in expected], text
    assert [each.prompt for each in store.every_call()][:2] == ["Où est ma THÉIÈRE?", "注文はどこですか"]
    assert store.why("lookup", Filter(search="1043")).total == len(store.traces(Filter(search="1043")).items) == 1
    with pytest.raises(BadQuery, match="no word"):
        store.calls(Filter(search="***"))


def test_search_finds_the_call_whose_tool_gave_the_result(store):
    first, second = exchange("Where is it?", "lookup", '{"status": "caf\\u00e9 closed"}')
    store.write([first])
    store.write([second])
    assert ids(store.every_call(Filter(search="where café"))) == [first.span_id, second.span_id]


def test_calls_are_chosen_by_who_made_them(holding):
    live = {"service.name": "shop", "service.version": "2", "deployment.environment.name": "production"}
    tokens = {"gen_ai.usage.cache_read.input_tokens": 5, "gen_ai.usage.cache_creation.input_tokens": 4}
    tokens["gen_ai.usage.reasoning.output_tokens"] = 3
    records = [by("desk", [], "1"), call(attributes=tokens, resource=live), call()]
    store = holding(records)
    for conditions, expected in [
        ({"agent": "desk"}, [0]),
        ({"service": "shop"}, [0, 1]),
        ({"release": "2"}, [1]),
        ({"environment": "production"}, [1]),
    ]:
        assert ids(store.every_call(Filter(**conditions))) == [records[index].span_id for index in expected]
        assert ids(store.traces(Filter(**conditions)).items)[::-1] == [records[index].trace_id for index in expected]
    found = store.calls(Filter(release="2")).items[0]
    assert (found.cache_read_tokens, found.cache_write_tokens, found.reasoning_tokens) == (5, 4, 3)


def test_a_call_belongs_to_the_nearest_agent_above_it_short_of_a_tool(store):
    for span in [
        call(trace=1, at=1, parent_id=2),
        call(trace=1, at=2, parent_id=3),
        call(trace=1, at=3, parent_id=4),
        scope("agent", "clerk", trace=1, at=3, span_id=4, parent_id=3),
        scope("tool", "ask", trace=1, at=2, span_id=3, parent_id=1),
        scope("agent", "desk", trace=1, at=0, span_id=1),
        scope("task", "plan", trace=1, at=1, span_id=2, parent_id=1),
        call(trace=1, at=4, parent_id=2),
    ]:
        store.write([span])
    assert [each.agent for each in store.every_call()] == ["desk", None, "clerk", "desk"]
    assert store.count(Filter(agent="desk")) == 2


def test_previous_is_the_same_agents_call(holding):
    records = [
        by("desk", ["a"], trace=1),
        by("clerk", ["z"], trace=1),
        by("desk", ["a"], trace=1),
        by("clerk", ["z", "y"], trace=2),
    ]
    store = holding(records)
    found = [store.call(f"{record.span_id:x}") for record in records]
    assert [each.previous for each in found] == [None, None, found[0].id, found[1].id]
    assert (bool(found[2].changes), found[3].changes.added) == (False, ["y"])
    spans = store.trace(found[0].id).spans + store.trace("last").spans
    assert [(span.previous, span.changes) for span in spans] == [(each.previous, each.changes) for each in found]


def test_replays_and_trials_are_not_traffic(holding):
    real, replay = call(["a"]), call(["a"], attributes={names.REPLAY_OF: ""})
    run = call(["a"], attributes={names.REPLAY_OF: f"{real.span_id:016x}", TRIAL_ID: "t1"})
    store = holding([real, replay, run])
    for filter, expected in [(Filter(), [real]), (Filter(replays=True), [real, replay]), (Filter(trial="t1"), [run])]:
        assert ids(store.every_call(filter)) == [each.span_id for each in expected]
        assert ids(store.traces(filter).items)[::-1] == [each.trace_id for each in expected]
        assert store.tools(filter).calls <= 1
    assert (store.record("last").span_id, int(store.trace("last").id, 16)) == (real.span_id, real.trace_id)
    assert store.record("last", replays=True).span_id == replay.span_id
    assert (store.call(f"{run.span_id:x}").trial, store.call("last").replays) == ("t1", [])


def test_why_counts_turns(holding):
    store = holding(
        [
            by("desk", ["a"], trace=1, called=["a"]),
            by("clerk", [], trace=1),
            by("desk", [], trace=2),
            by("desk", ["a"], trace=2),
            by("clerk", [], trace=3),
            by("clerk", [], trace=3),
        ]
    )
    turns = [store.why("a", Filter(agent=agent)).turns for agent in (None, "clerk")]
    assert [{verdict: count for verdict, count in each.items() if count} for each in turns] == [
        {"called": 1, "not_called": 1, "not_offered": 1},
        {"not_offered": 2},
    ]


def test_why_gives_the_likely_causes_in_order(holding):
    track = function("track", {"required": ["parcel"]})
    note = json.dumps([{"role": "assistant", "parts": [], "finish_message": "Malformed function call: track("}])
    written = [
        '{"name": "track", "arguments": {"parcel": "P7"}}',
        "<tool_call>\n<function=track>",
        "track(parcel=7)",
        "[TOOL_CALLS]track",
        "to=functions.track",
        "Action: track\nAction Input: P7",
        '{"name": "other", "arguments": {}}',
        "I could track (or trace) it.",
    ]
    store = holding(
        [
            call([track], [("track", {})]),
            *(step([said("Hi")], said(text, "assistant"), [track]) for text in written),
            call([track], attributes={names.FINISH_REASONS: ["MALFORMED_FUNCTION_CALL"], names.OUTPUT_MESSAGES: note}),
            call([track], attributes={names.FINISH_REASONS: ["length"]}),
            call([], ["track"]),
        ]
    )
    why = store.why("track")
    assert [(cause.kind, cause.count) for cause in why.causes] == [
        ("never_offered", 1),
        ("token_limit", 1),
        ("malformed_call", 1),
        ("call_as_text", 6),
        ("invalid", 1),
    ]
    assert "MALFORMED_FUNCTION_CALL: Malformed function call: track(" in why.causes[2].text
    assert (why.calls[0].verdict, why.calls[0].reason) == ("called", "it was never offered")
    assert store.call(why.calls[1].id).remarks == ["The answer was cut off by the token limit (length)."]


def test_why_says_when_no_call_ever_held_the_name(holding):
    store = holding([by("desk", ["merge_pull_request", "get_me"]), by("clerk", ["mcp__shop__refund"])])
    found = [store.why(name, Filter(agent="clerk")) for name in ("merge_pr", "refund", "get_me", "zebra")]
    assert [(why.known, why.similar) for why in found] == [
        (False, ["merge_pull_request"]),
        (False, ["mcp__shop__refund"]),
        (True, []),
        (False, []),
    ]


def test_history_gives_each_agents_changes(holding):
    reworded = function("a", description="new")
    records = [
        by("desk", ["a"], "1"),
        by("clerk", ["z"], "1"),
        by("desk", None, "1"),
        by("desk", ["a"], "2"),
        by("desk", ["a", "b"], "2"),
        by("desk", [reworded, "b"], "3"),
        by("desk", [reworded, "b"], "3"),
        by("desk", ["a"], "2"),
    ]
    store = holding(records)

    def changes(agent):
        return [(int(each.call, 16), each.previous_release, each.release) for each in reversed(agent.changes)]

    desk, clerk = store.history().agents
    rows = [(0, None, "1"), (4, "2", "2"), (5, "2", "3"), (7, "3", "2")]
    expected = [(records[index].span_id, before, after) for index, before, after in rows]
    assert (desk.agent, desk.calls, changes(desk), len(clerk.changes)) == ("desk", 6, expected, 1)
    assert (desk.changes[0].changes.removed, desk.changes[2].changes.added) == (["b"], ["b"])
    (desk,) = store.history("b").agents
    assert (changes(desk), desk.changes[0].changes.changed) == ([expected[0], expected[1], expected[3]], [])
    desk, clerk = store.history(limit=2).agents
    assert (changes(desk), desk.more, clerk.more) == (expected[2:], True, False)


def test_lists_definitions_and_tool_calls_are_those_within_the_filter(holding):
    old, new = function("a", description="old"), function("a", description="new")
    records = [by("desk", [old], "1", [("a", {"n": 1})]), by("clerk", [old], "1"), by("desk", [new], "2")]
    store = holding(records)
    assert [(each.calls, each.call[-16:]) for each in store.tool_lists()] == [
        (2, f"{records[1].span_id:016x}"),
        (1, f"{records[2].span_id:016x}"),
    ]
    assert (store.definition("a")[1], store.definition("a", Filter(release="1"))[1]) == (new, old)
    assert [(call.agent, use.arguments) for call, use in store.tool_calls("a")] == [("desk", {"n": 1})]


def test_a_call_is_found_by_its_trace_however_many_traces_repeat_its_id(holding):
    store = holding([call(trace=trace, span_id=7) for trace in range(1, 31)])
    assert store.record(f"{30:032x}:{7:016x}").trace_id == 30
