"""What each tool did. `holding` runs a test on both engines, and `store` on SQLite alone."""

import itertools
import json

import pytest

from raindrop.records import attributes as names
from raindrop_playground import Filter, open_store
from support.stores import asked_for, call, exchange, function, result, said, scope, step

DONE = said("Done.", "assistant")


def outcomes(store, record):
    return [(use.outcome, use.result, use.error) for use in store.call(f"{record.span_id:x}").tool_calls]


def tool_span(output, *, at, trace=1, id=None, arguments=None, **fields):
    given = {names.ENTITY_OUTPUT: json.dumps(output), names.ENTITY_INPUT: json.dumps(arguments), names.TOOL_CALL_ID: id}
    attributes = {name: value for name, value in given.items() if value is not None}
    return scope("tool", "lookup", trace=trace, at=at, seconds=0.25, attributes=attributes, **fields)


def test_what_counts_as_a_failure(holding):
    mcp = {"isError": True, "content": [{"type": "text", "text": "No repo"}]}
    cases = [
        ("Depot unreachable", True, "Depot unreachable"),
        ('{"error": "timeout"}', None, "timeout"),
        ({"error": {"code": 5}}, None, '{"code":5}'),
        (mcp, None, "No repo"),
        ({"error": None, "items": []}, None, None),
        ({"error": ""}, None, None),
        ({"result": {"error": "deep"}}, None, None),
        ("Error: this is only text", None, None),
    ]
    made = [exchange("Hi", "lookup", response, is_error=flag) for response, flag, _ in cases]
    store = holding([span for spans in made for span in spans])
    for (first, _), (response, _, error) in zip(made, cases, strict=True):
        assert outcomes(store, first) == [("failed" if error else "returned", response, error)]


def test_a_result_is_found_in_another_trace_and_only_if_it_is_that_calls(holding):
    one, other, lost = (asked_for(("call_0", "lookup", {"order": order})) for order in (1, 2, 3))
    firsts = [step([said("Hi")], made) for made in (one, other, lost)]
    seconds = [step([said("Hi"), made, result("call_0", text)], DONE) for made, text in ((one, "a"), (other, "b"))]
    store = holding(firsts + seconds)
    assert [outcomes(store, first)[0][:2] for first in firsts] == [
        ("returned", "a"),
        ("returned", "b"),
        ("unanswered", None),
    ]


def test_without_ids_results_go_by_name_and_order(holding):
    made = asked_for(
        (None, "lookup", {"n": 1}), (None, "other", {}), (None, "lookup", {"n": 2}), (None, "lookup", {"n": 2})
    )
    results = [result(None, text, name=name) for name, text in [("other", "x"), *(("lookup", each) for each in "abc")]]
    first = step([said("Hi")], made)
    store = holding([first, step([said("Hi"), made, *results], DONE)])
    assert [value for _, value, _ in outcomes(store, first)] == ["a", "x", "b", "c"]
    assert [use.repeated for use in store.call(f"{first.span_id:x}").tool_calls] == [False, False, False, True]


def test_a_tools_span_gives_the_time_and_the_error(holding):
    made = asked_for(("a", "lookup", {"n": 1}), ("b", "lookup", {"n": 2}), ("c", "lookup", {"n": 3}))
    store = holding(
        [
            step([said("Hi")], made, trace=1, at=0),
            tool_span(None, at=1, id="b", error="KeyError: 2"),
            tool_span("third", at=2, arguments={"n": 3}),
            tool_span("of another trace", at=2, trace=2, id="a"),
            step([said("Hi"), made, result("b", "Please try again")], DONE, trace=1, at=3),
        ]
    )
    trace = store.trace("last")
    assert [(use.outcome, use.result, use.error, use.seconds) for use in trace.spans[0].tool_calls] == [
        ("unanswered", None, None, None),
        ("failed", "Please try again", "KeyError: 2", 0.25),
        ("returned", "third", None, 0.25),
    ]
    assert trace.spans[0].call.failed_tools == ["lookup"]


def test_a_hosted_tools_result_is_in_the_same_answer(holding):
    parts = [
        {"type": "server_tool_call", "id": "s", "name": "search", "server_tool_call": {}},
        {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": {"is_error": True}},
    ]
    store = holding([call([], ["search"], attributes={names.OUTPUT_MESSAGES: json.dumps([{"parts": parts}])})])
    (use,) = store.call("last").tool_calls
    assert (use.outcome, use.never_offered) == ("failed", False)


def test_the_order_in_which_spans_arrive_changes_nothing(tmp_path):
    made = asked_for(("a", "lookup", {}))
    spans = [
        step([said("Hi")], made, trace=1, at=1, parent_id=1),
        tool_span(None, at=2, error="boom", parent_id=1),
        step([said("Hi"), made, result("a", "Sorry")], DONE, trace=1, at=3, parent_id=1),
        scope("agent", "desk", trace=1, at=0, seconds=5, span_id=1),
    ]

    def answers(number, batches):
        store = open_store(tmp_path / f"{number}.db")
        for batch in batches:
            store.write(batch)
        return (
            store.trace("last"),
            store.tools(Filter(agent="desk")),
            store.why("lookup"),
            store.count(Filter(search="boom")),
        )

    expected = answers("together", [spans])
    assert (expected[1].tools[0].failed, expected[0].spans[1].tool_calls[0].result, expected[3]) == (1, "Sorry", 1)
    for number, order in enumerate(itertools.permutations(spans)):
        assert answers(number, [[span] for span in order]) == expected


def test_a_replay_changes_no_outcome(store):
    first, second = exchange("Hi", "lookup", "made up")
    second.attributes[names.REPLAY_OF] = ""
    store.write([first, second])
    assert outcomes(store, first) == [("unanswered", None, None)]


def test_tools_and_why_count_failures_and_give_what_is_common(store):
    results = [("down", True)] * 3 + [("slow", True), ("[]", None), ("[]", None), ("[1]", None)]
    spans = [span for text, flag in results for span in exchange("Hi", "lookup", text, is_error=flag)]
    spans += [span for text in "ab" for span in exchange("Hi", "other", text)]
    store.write([*spans, call(["lookup"], ["lookup"]), call(error="429")])
    rows = {row.name: row for row in store.tools().tools}
    lookup, why = rows["lookup"], store.why("lookup")
    assert (lookup.called, lookup.failed, lookup.unanswered) == (8, 4, 1)
    assert (rows["other"].failed, rows["other"].errors, rows["other"].usual_result) == (0, [], None)
    for each in (lookup, why):
        assert [(error.text, error.count) for error in each.errors] == [("down", 3), ("slow", 1)]
        assert (each.usual_result.text, each.usual_result.count) == ("[]", 2)
    assert [(cause.kind, cause.count) for cause in why.causes] == [("failed", 4)]
    assert [each.failed_tools for each in store.every_call(Filter(failed=True))] == [["lookup"]] * 4 + [[]]
    assert sum(trace.failed for trace in store.traces().items) == 5


def test_a_call_is_repeated_only_within_one_turn(store):
    made = asked_for(("a", "lookup", {"x": 1, "y": 2}))
    again, history = asked_for(("b", "lookup", {"y": 2, "x": 1})), [said("Hi"), made, result("a", "no")]
    store.write([step(history, again), step([*history, said("Once more")], again)])
    assert [store.call(each.id).tool_calls[0].repeated for each in store.every_call()] == [True, False]
    assert store.tools().tools[0].repeated == 1


def test_invalid_arguments_are_a_filter(store):
    strict = function("lookup", {"required": ["order"]})
    store.write([bad := call([strict], [("lookup", {})]), call([strict], [("lookup", {"order": 1})])])
    assert [each.id for each in store.every_call(Filter(invalid=True))] == [f"{bad.span_id:016x}"]


@pytest.mark.parametrize("since", [None, "2026-01-01T12:00Z", "2026-01-02T00:00Z"])
@pytest.mark.parametrize("until", [None, "2026-01-02T09:00Z", "2026-01-04T00:00Z", "2026-01-04T03:00Z"])
def test_the_daily_tallies_agree_with_the_calls(store, since, until):
    for hour in range(0, 96, 5):
        user = {names.USER: "everyone"}
        store.write(exchange("Hi", "ab"[hour % 2], "x", is_error=hour % 3 == 0, at=hour * 3600, attributes=user))
    by_tallies, by_calls = Filter(since=since, until=until), Filter(since=since, until=until, user="everyone")
    assert store.count(by_tallies) == len(list(store.every_call(by_tallies))) > 0
    assert store.tools(by_tallies) == store.tools(by_calls)
    assert store.why("a", by_tallies) == store.why("a", by_calls)
