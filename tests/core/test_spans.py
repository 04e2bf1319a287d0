import asyncio
import dataclasses
import inspect
import json
import pickle
import random

import pytest

import raindrop
from support.core import ask, chat_client, tracer_provider

USER = "traceloop.association.properties.user_id"


def tree(calls):
    by_id = {span.span_id: span.name for span in calls.spans}
    return [(span.name, by_id.get(span.parent_id)) for span in calls.spans]


@raindrop.task()
def double(number):
    return number * 2


def test_an_interaction_is_one_trace_and_its_identity_ends_with_it(client, raindrop_calls):
    with raindrop.begin(user_id="u7", event="support", convo_id="c1", input="Hi") as turn:
        ask(client)
        with raindrop.tool_span("lookup") as span:
            span.record_input("7")
            ask(client)
        assert raindrop.resume_interaction() is raindrop.resume_interaction(turn.id) is turn
    ask(client)
    *inside, after = raindrop_calls.spans
    assert tree(raindrop_calls) == [
        ("chat m", "support.workflow"),
        ("chat m", "lookup.tool"),
        ("lookup.tool", "support.workflow"),
        ("support.workflow", None),
        ("chat m", None),
    ]
    assert {(span.trace_id, span.attributes[USER]) for span in inside} == {(inside[0].trace_id, "u7")}
    assert USER not in after.attributes and turn.finished


def test_unfinished_turns_are_separate_traces(client, raindrop_calls):
    first = raindrop.begin("a", "turn", tools=[])
    second = raindrop.begin("b", "turn")
    ask(client, "sent")
    second.finish(output="done")
    ask(client, "sent")
    first.finish()
    assert [(call.attributes[USER], call.tool_names) for call in raindrop_calls] == [("b", ["sent"]), ("a", [])]
    assert len({call.record.trace_id for call in raindrop_calls}) == 2


def test_shutdown_ends_an_interaction_left_open(raindrop_calls):
    raindrop.begin("a", "turn")
    assert raindrop.shutdown()
    assert tree(raindrop_calls) == [("turn.workflow", None)]


def test_a_decorator_records_arguments_and_result_and_changes_nothing(raindrop_calls):
    assert double(number=4) == 8
    (span,) = raindrop_calls.spans
    assert json.loads(span.attributes["traceloop.entity.input"]) == {"args": [], "kwargs": {"number": 4}}
    assert span.attributes["traceloop.entity.output"] == "8"
    assert list(inspect.signature(double).parameters) == ["number"]
    assert pickle.loads(pickle.dumps(double))(1) == 2


def test_awkward_arguments_are_named_and_never_consumed(raindrop_calls):
    loop = {}
    loop["self"] = loop
    assert raindrop.task()(lambda items: list(items))(n for n in range(3)) == [0, 1, 2]
    for value in (loop, int, b"\xff", "a\ud83e", float("nan"), {(1, 2): 3}):
        assert raindrop.task()(lambda value: value)(value) is value
    assert raindrop_calls.spans[0].attributes["traceloop.entity.input"] == '{"args":["<generator>"],"kwargs":{}}'
    assert len(raindrop_calls.spans) == 7


def test_a_frozen_exception_reaches_the_caller(raindrop_calls):
    @dataclasses.dataclass(frozen=True)
    class Refused(Exception):
        reason: str

    @raindrop.tool(name="refund")
    def refund():
        raise Refused("late")

    with pytest.raises(Refused), raindrop.prompt_tools(None):
        refund()
    assert raindrop_calls.spans[0].attributes["error.type"] == "Refused"


def test_a_generator_is_inside_its_span_and_its_consumer_is_not(client, raindrop_calls):
    @raindrop.task(name="steps")
    def steps():
        with raindrop.prompt_tools([]):
            received = yield 1
            ask(client, "inside")
        return received

    running = steps()
    next(running)
    ask(client, "outside")
    with pytest.raises(StopIteration, match="sent"):
        running.send("sent")
    assert tree(raindrop_calls) == [("chat m", None), ("chat m", "steps.task"), ("steps.task", None)]
    assert [call.tool_names for call in raindrop_calls] == [["outside"], []]


async def test_async_functions_and_generators(provider, raindrop_calls):
    client = chat_client(provider, "AsyncOpenAI")

    @raindrop.task(name="stream")
    async def stream():
        yield await ask(client)
        yield None

    @raindrop.interaction(name="handle")
    async def handle():
        steps = stream()
        await anext(steps)
        await steps.aclose()

    assert inspect.iscoroutinefunction(handle) and inspect.isasyncgenfunction(stream)
    await asyncio.create_task(handle())
    await client.close()
    assert tree(raindrop_calls) == [
        ("chat m", "stream.task"),
        ("stream.task", "handle.workflow"),
        ("handle.workflow", None),
    ]


async def test_cancellation_is_no_failure(raindrop_calls):
    waiting = asyncio.create_task(raindrop.task(name="wait")(asyncio.sleep)(60))
    await asyncio.sleep(0)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    (span,) = raindrop_calls.spans
    assert (span.error, span.attributes["raindrop.call.outcome"]) == (None, "cancelled")


def test_a_class_can_be_decorated_by_method_name(raindrop_calls):
    @raindrop.tool(method_name="run", version=2)
    class Search:
        def run(self, query):
            return [query]

    assert Search().run("q") == ["q"]
    (span,) = raindrop_calls.spans
    assert (span.name, span.attributes["traceloop.entity.version"]) == ("Search.tool", 2)


def test_manual_and_tracked_spans_hang_under_their_interaction(client, raindrop_calls):
    turn = raindrop.begin("u", "turn")
    manual = turn.start_span("task", "plan")
    ask(client)
    manual.set_properties({"step": 1})
    manual.end(error="gave up")
    turn.track_tool(name="search", input={"q": 1}, output=[2], duration_ms=250, start_time=1_700_000_000_000)
    turn.finish()
    _, plan, search, _ = raindrop_calls.spans
    assert [parent for _, parent in tree(raindrop_calls)] == ["turn.workflow"] * 3 + [None]
    assert (manual.span_id, manual.event_id, plan.error) == (f"{plan.span_id:016x}", turn.id, "gave up")
    assert plan.attributes["traceloop.association.properties.step"] == 1
    assert (search.start_ns, search.end_ns - search.start_ns) == (1_700_000_000 * 10**9, 250_000_000)


def test_properties_reach_later_spans(client, raindrop_calls):
    with raindrop.task_span("outer"):
        raindrop.set_span_properties({"plan": "pro"})
        raindrop.set_llm_span_io("question", "answer")
        ask(client)
    ask(client)
    assert [span.attributes.get("traceloop.association.properties.plan") for span in raindrop_calls.spans] == [
        "pro",
        "pro",
        None,
    ]
    assert raindrop_calls.spans[1].attributes["gen_ai.completion.0.content"] == "answer"


@pytest.mark.parametrize("shared", [False, True])
def test_the_programs_random_numbers_are_its_own(raindrop_calls, shared):
    if shared:
        raindrop.init(tracer_provider=tracer_provider()[0])
    random.seed(1)
    expected = random.random()
    for _ in range(2):
        random.seed(1)
        double(1)
        assert random.random() == expected
    assert len({span.span_id for span in raindrop_calls.spans}) == 2
