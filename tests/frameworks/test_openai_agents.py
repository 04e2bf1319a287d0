import json

import pytest

pytest.importorskip("agents")

import agents
from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from openai import AsyncOpenAI

import raindrop
from raindrop_openai_agents import RaindropTracingProcessor, create_raindrop_openai_agents, seams
from support.framework_contract import (
    ASSOCIATION,
    CITY,
    QUESTION,
    FrameworkContract,
    Spans,
    lookup,
    refund,
    spec,
)
from support.provider import Call


def model(provider, wire="responses"):
    kind = agents.OpenAIResponsesModel if wire == "responses" else agents.OpenAIChatCompletionsModel
    return kind("gpt-4o", AsyncOpenAI(base_url=provider.url + "/v1", max_retries=0))


def desk(provider, *functions, wire="responses", name="desk", **options):
    options.setdefault("tools", [function_tool(function) for function in functions])
    return Agent(name=name, model=model(provider, wire), **options)


def stating(*names, **options):
    return RunConfig(trace_metadata={"raindrop_tools": [spec(name) for name in names]}, **options)


@pytest.fixture(autouse=True)
def no_upload_to_openai(event_loop_for_run_sync):
    agents.set_trace_processors([])
    yield
    agents.set_trace_processors([])
    agents.set_tracing_disabled(False)
    assert not seams._open and not seams._errors


@pytest.fixture
def rd(collector):
    return create_raindrop_openai_agents(api_key="key", endpoint=collector.url, user_id="u7")


class TestOpenAIAgents(FrameworkContract):
    create = staticmethod(create_raindrop_openai_agents)
    wires = ("responses", "chat")
    modes = ("run", "arun", "astream")
    attaches_to_all = True

    def agent(self, provider, functions, wire):
        return desk(provider, *functions, wire=wire)

    def attach(self, rd, agent, tools=None):
        agent.config = None if tools is None else RunConfig(trace_metadata={"raindrop_tools": tools})
        return agent

    def run(self, agent, prompt):
        return Runner.run_sync(agent, prompt, run_config=getattr(agent, "config", None)).final_output

    async def arun(self, agent, prompt):
        return (await Runner.run(agent, prompt, run_config=getattr(agent, "config", None))).final_output

    async def astream(self, agent, prompt):
        result = Runner.run_streamed(agent, prompt)
        try:
            async for event in result.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    yield event.data.delta
        finally:
            result.cancel()

    def tool_object(self, function):
        return function_tool(function)

    @pytest.mark.parametrize("switch", ["process", "run"])
    def test_capture_does_not_need_the_sdks_tracing(self, provider, collector, rd, switch):
        agents.set_tracing_disabled(switch == "process")
        Runner.run_sync(self.build(provider), QUESTION, run_config=stating("stated", tracing_disabled=switch == "run"))
        (spans := Spans(collector)).assert_one_run()
        assert spans.lists == [["stated"]] * 2 and CITY in spans.tool().attributes["traceloop.entity.input"]

    def test_a_run_without_sensitive_data_records_tools_and_no_messages(self, provider, collector, rd):
        Runner.run_sync(self.build(provider), QUESTION, run_config={"trace_include_sensitive_data": False})
        Spans(collector).assert_equal_to_the_wire(provider)
        assert not any(text.encode() in request.body for request in collector.requests for text in (QUESTION, CITY))


def test_the_documented_program(provider, collector, rd, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
    Runner.run_sync(Agent(name="desk", tools=[function_tool(lookup)]), QUESTION)
    assert Spans(collector).lists == [["lookup"]]
    assert [event["event"] for event in collector.events] == ["Agent workflow"]


def test_the_list_has_handoffs_and_hosted_tools_and_no_disabled_tool(provider, collector, rd):
    tools = [function_tool(lookup), function_tool(refund, is_enabled=False), agents.WebSearchTool()]
    provider.script(Call("transfer_to_clerk"))
    Runner.run_sync(desk(provider, tools=tools, handoffs=[desk(provider, refund, name="clerk")]), QUESTION)
    (spans := Spans(collector)).assert_one_run()
    assert spans.lists == [["lookup", "web_search", "transfer_to_clerk"], ["refund"]]
    by_id = {span.span_id: span for span in spans}
    assert [by_id[span.parent_id].name for span in spans.models] == ["desk.agent", "clerk.agent"]
    assert [spans.above(span) for span in spans.models] == [["agent", "agent"]] * 2


def test_a_test_can_pick_calls_by_their_agent(provider, raindrop_calls):
    provider.script(Call("transfer_to_clerk"))
    Runner.run_sync(desk(provider, handoffs=[desk(provider, refund, name="clerk")]), QUESTION)
    assert {call.agent: call.tool_names for call in raindrop_calls} == {
        "desk": ["transfer_to_clerk"],
        "clerk": ["refund"],
    }


@pytest.mark.parametrize("given", ["factory", "run"])
def test_an_agent_as_a_tool_and_a_guardrail_keep_their_own_lists(provider, collector, given):
    @agents.input_guardrail(run_in_parallel=False)
    async def screen(context, agent, prompt):
        await Runner.run(desk(provider, lookup), prompt)
        return agents.GuardrailFunctionOutput(None, False)

    create_raindrop_openai_agents("key", endpoint=collector.url, tools=[spec("stated")] if given == "factory" else None)
    provider.script("Fine", Call("clerk", {"input": "Refund"}))
    agent = desk(provider, tools=[desk(provider, refund).as_tool("clerk", "Refunds")], input_guardrails=[screen])
    Runner.run_sync(agent, QUESTION, run_config=stating("stated") if given == "run" else None)
    (spans := Spans(collector)).assert_one_run()
    assert spans.lists == [["lookup"], ["stated"], ["refund"], ["stated"]] and len(collector.events) == 1


def test_the_runs_inside_a_trace_are_one_trace_and_one_event(provider, collector, rd):
    with agents.trace(
        "Returns", group_id="c9", metadata={"raindrop_tools": [function_tool(refund)], "a": "b"}
    ) as trace:
        Runner.run_sync(desk(provider), "One")
        Runner.run_sync(desk(provider), "Two", run_config=stating("nearer"))
    (spans := Spans(collector)).assert_one_run()
    assert spans.lists == [["refund"], ["nearer"]]
    assert [(event["event"], event["ai_data"]["convo_id"]) for event in collector.events] == [("Returns", "c9")]
    assert json.dumps(trace.export()["metadata"]) == '{"a": "b"}'


def test_a_trace_keeps_its_override_while_the_sdks_tracing_is_off(provider, collector, rd):
    agents.set_tracing_disabled(True)
    with agents.trace("Returns", group_id="c9", metadata={"raindrop_tools": [spec("stated")]}):
        Runner.run_sync(desk(provider, lookup), "One")
        Runner.run_sync(desk(provider, lookup), "Two")
    (spans := Spans(collector)).assert_one_run()
    assert spans.lists == [["stated"]] * 2
    assert [(event["event"], event["ai_data"]["convo_id"]) for event in collector.events] == [("Returns", "c9")]


@pytest.mark.parametrize("disabled", [False, True])
def test_a_trace_that_is_started_by_hand_keeps_its_override(provider, collector, rd, disabled):
    agents.set_tracing_disabled(disabled)
    trace = agents.trace("Returns", metadata={"raindrop_tools": [spec("stated")]})
    trace.start(mark_as_current=True)
    Runner.run_sync(desk(provider, lookup), "One")
    trace.finish(reset_current=True)
    Runner.run_sync(desk(provider, lookup), "Two")
    assert Spans(collector).lists == [["stated"], ["lookup"]]


def test_a_bare_processor_captures_while_it_is_registered(provider, collector):
    client = raindrop.Raindrop(endpoint=collector.url, auto_instrument=False)
    processor = RaindropTracingProcessor("u8", client=client)
    Runner.run_sync(desk(provider, refund), QUESTION)
    agents.add_trace_processor(processor)
    Runner.run_sync(desk(provider, lookup), QUESTION)
    processor.force_flush()
    assert [(s.tool_names, s.attributes[ASSOCIATION + "user_id"]) for s in collector.model_spans] == [
        (["lookup"], "u8")
    ]


def test_registering_the_factorys_processor_adds_nothing_and_shutdown_ends_capture(provider, collector, rd):
    agents.set_trace_processors([rd.processor])
    Runner.run_sync(desk(provider, lookup), QUESTION)
    agents.set_trace_processors([])
    rd.shutdown()
    Runner.run_sync(desk(provider, refund), QUESTION)
    assert Spans(collector).lists == [["lookup"]] and len(collector.events) == 1


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_model_with_no_sdk_is_recorded_from_its_arguments(collector, rd, streamed):
    fake = ScriptedModel([[function_call("lookup", {"city": CITY}, call_id="c1")], [assistant_message("Sleet")]])
    agent = Agent(name="desk", model=fake, tools=[function_tool(lookup)], handoffs=[Agent(name="clerk")])
    if streamed:
        assert [event async for event in Runner.run_streamed(agent, QUESTION).stream_events()]
    else:
        await Runner.run(agent, QUESTION)
    (spans := Spans(collector)).assert_one_run()
    assert spans.lists == [["lookup", "transfer_to_clerk"]] * 2
    assert spans.models[0].attributes["raindrop.tools.called"] == ["lookup"]
    assert "Sleet" in spans.models[1].attributes["gen_ai.output.messages"]
    assert {span.attributes["raindrop.call.outcome"] for span in spans.models} == {"complete"}


def test_an_override_takes_functions_handoffs_and_hosted_tools(provider, collector, rd):
    server = agents.HostedMCPTool(
        {"type": "mcp", "server_label": "s", "server_url": "https://x", "authorization": "SECRET"}
    )
    Runner.run_sync(rd.wrap(desk(provider), tools=[lookup, agents.handoff(Agent(name="clerk")), server]), QUESTION)
    (span,) = Spans(collector).models
    assert span.tool_names[:2] == ["lookup", "transfer_to_clerk"] and span.tools[2]["id"] == "mcp"
    assert "SECRET" not in str(span.attributes)
