import json

import pytest

pytest.importorskip("pydantic_ai")

from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, ModelRetry, RunContext, Tool, WebSearchTool
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.exceptions import ApprovalRequired
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.models.test import TestModel as FakeModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

import raindrop
from raindrop_pydantic_ai import create_raindrop_pydantic_ai
from support.framework_contract import (
    ASSOCIATION,
    FORECAST,
    QUESTION,
    FrameworkContract,
    Spans,
    failed,
    lookup,
    lookup_that,
    refund,
    spec,
)
from support.provider import Call, Error

pytestmark = pytest.mark.usefixtures("event_loop_for_run_sync")


class Forecast(BaseModel):
    degrees: int


def model(provider, wire="openai"):
    if wire == "anthropic":
        return AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(base_url=provider.url))
    kind = OpenAIResponsesModel if wire == "responses" else OpenAIChatModel
    return kind("gpt-4o", provider=OpenAIProvider(base_url=provider.url + "/v1"))


@pytest.fixture
def rd(collector):
    return create_raindrop_pydantic_ai(api_key="key", endpoint=collector.url, user_id="u7")


class TestPydanticAI(FrameworkContract):
    create = staticmethod(create_raindrop_pydantic_ai)
    wires = ("openai", "responses", "anthropic")
    closes_in_any_task = False

    def agent(self, provider, functions, wire):
        return Agent(model(provider, wire), tools=functions)

    def run(self, agent, prompt):
        return agent.run_sync(prompt).output

    async def arun(self, agent, prompt):
        return (await agent.run(prompt)).output

    def stream(self, agent, prompt):
        with agent.run_stream_sync(prompt) as result:
            yield from result.stream_text(delta=True, debounce_by=None)

    async def astream(self, agent, prompt):
        async with agent.run_stream(prompt) as result:
            async for piece in result.stream_text(delta=True, debounce_by=None):
                yield piece

    def tool_object(self, function):
        return Tool(function)

    async def test_iter_and_event_streams(self, provider, collector, rd):
        forecaster = rd.wrap(self.build(provider))
        async with forecaster.iter(QUESTION) as run:
            assert [node async for node in run]
        async with forecaster.run_stream_events(QUESTION) as events:
            assert [event async for event in events]
        (spans := Spans(collector)).assert_equal_to_the_wire(provider)
        assert spans.whole and [span.name for span in spans.roots] == ["forecaster.agent"] * 2

    def test_an_agent_inside_a_tool_keeps_its_own_list(self, provider, collector, rd):
        async def lookup(city: str) -> str:
            return (await Agent(model(provider), tools=[refund]).run("Hi")).output

        self.answer(rd.wrap(self.build(provider, lookup), tools=[spec("stated")]))
        (spans := Spans(collector)).assert_one_run()
        assert spans.lists == [["stated"], ["refund"], ["stated"]] and len(collector.events) == 1

    @pytest.mark.parametrize(("error", "fails"), [(ApprovalRequired(), False), (ModelRetry("Try Oslo"), True)])
    def test_a_pause_is_no_error_and_a_retry_is(self, provider, collector, rd, error, fails):
        def stop():
            raise error

        agent = Agent(model(provider), tools=[lookup_that(stop)], output_type=[str, DeferredToolRequests])
        rd.wrap(agent).run_sync(QUESTION)
        spans = Spans(collector)
        assert failed(spans.tool()) == fails and not failed(spans.roots[0])


def test_the_documented_program(provider, collector, rd, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
    rd.wrap(Agent("openai-chat:gpt-4o", tools=[lookup])).run_sync(QUESTION)
    assert Spans(collector).lists == [["lookup"]]
    assert collector.events[0]["properties"]["pydantic_ai.finish_reason"] == "stop"


def test_output_tools_and_native_tools_are_recorded(provider, collector, rd):
    provider.script(Call("final_result", {"degrees": 3}))
    agent = Agent(model(provider, "responses"), output_type=Forecast, capabilities=[NativeTool(WebSearchTool())])
    assert rd.wrap(agent).run_sync(QUESTION).output == Forecast(degrees=3)
    (span,) = Spans(collector).models
    assert {tool["name"]: tool["type"] for tool in span.tools} == {
        "web_search": "provider-defined",
        "final_result": "function",
    }
    assert json.loads(collector.events[0]["ai_data"]["output"]) == {"degrees": 3}


def test_each_attempt_of_a_fallback_model_is_a_call(provider, collector, rd):
    provider.script(Error(400))
    rd.wrap(Agent(FallbackModel(model(provider), model(provider, "anthropic")), tools=[lookup])).run_sync(QUESTION)
    (spans := Spans(collector)).assert_equal_to_the_wire(provider)
    assert [failed(span) for span in spans] == [False, True, False]


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_model_with_no_sdk_is_recorded_from_its_parameters(collector, rd, streamed):
    agent = rd.wrap(Agent(FakeModel(), tools=[lookup], output_type=Forecast))
    if streamed:
        async with agent.run_stream(QUESTION) as result:
            await result.get_output()
    else:
        await agent.run(QUESTION)
    (spans := Spans(collector)).assert_one_run()
    assert spans.lists == [["lookup", "final_result"]] * 2
    assert [span.attributes["raindrop.tools.called"] for span in spans.models] == [["lookup"], ["final_result"]]
    assert {span.attributes["raindrop.call.outcome"] for span in spans.models} == {"complete"}
    history = json.loads(spans.models[1].attributes["gen_ai.input.messages"])
    assert [message["role"] for message in history] == ["user", "assistant", "tool"]
    assert history[2]["parts"][0]["response"] == FORECAST


def test_an_override_takes_functions_toolsets_and_native_tools(collector, rd):
    rd.wrap(Agent(FakeModel()), tools=[lookup, FunctionToolset([refund]), WebSearchTool()]).run_sync(QUESTION)
    assert Spans(collector).lists == [["lookup", "refund", "web_search"]]


def test_a_run_may_name_its_user_and_conversation(collector, rd):
    rd.wrap(WrapperAgent(Agent(FakeModel()))).run_sync(QUESTION, user_id="u8", conversation_id="c2")
    assert {
        (s.attributes[ASSOCIATION + "user_id"], s.attributes[ASSOCIATION + "convo_id"]) for s in Spans(collector)
    } == {("u8", "c2")}


def test_a_tool_sees_the_agents_own_model(rd):
    def inspect(ctx: RunContext) -> str:
        return type(ctx.model).__name__

    assert json.loads(rd.wrap(Agent(FakeModel(), tools=[inspect])).run_sync(QUESTION).output) == {
        "inspect": "TestModel"
    }


def test_a_new_conversation_is_recorded_by_the_id_that_it_gets(collector, rd):
    result = rd.wrap(Agent(FakeModel())).run_sync(QUESTION, conversation_id="new")
    assert {span.attributes[ASSOCIATION + "convo_id"] for span in Spans(collector)} == {result.conversation_id}


def durability(engine, *, in_workflow):
    """A stand-in: the engines are not installed."""
    fields = {"__module__": "pydantic_ai.durable_exec", "engine_name": engine, "in_durable_context": in_workflow}
    return type("Durability", (AbstractCapability,), fields)()


@pytest.mark.parametrize(("engine", "in_workflow"), [("Temporal", False), ("DBOS", True)])
def test_a_durable_agent_is_captured_where_nothing_replays_it(collector, rd, engine, in_workflow):
    rd.wrap(Agent(FakeModel(), tools=[lookup], capabilities=[durability(engine, in_workflow=in_workflow)])).run_sync("")
    (spans := Spans(collector)).assert_one_run()
    assert spans.lists == [["lookup"]] * 2 and spans.tool()


def test_a_durable_agent_is_left_alone_with_a_warning(collector, rd, caplog):
    rd.wrap(Agent(FakeModel(), capabilities=[durability("Temporal", in_workflow=True)])).run_sync(QUESTION)
    assert Spans(collector) == [] and "durable agent" in caplog.text


def test_wrap_refuses_what_is_no_agent(rd):
    with pytest.raises(TypeError, match="takes a Pydantic AI agent, not TestModel"):
        rd.wrap(FakeModel())


def test_with_its_own_instrumentation_usage_is_counted_once(provider):
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings

    from support.core import listed, tracer_provider

    application, exporter = tracer_provider()
    raindrop.init(tracer_provider=application)
    own = Instrumentation(InstrumentationSettings(tracer_provider=application))
    Agent(model(provider), tools=[lookup], capabilities=[own]).run_sync(QUESTION)
    raindrop.flush()
    counted = [span for span in exporter.get_finished_spans() if "gen_ai.usage.input_tokens" in span.attributes]
    assert [listed(span) for span in counted] == [["lookup"]]
