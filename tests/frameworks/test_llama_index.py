import asyncio
import threading

import pytest

import raindrop
from raindrop_llama_index import create_raindrop_llama_index
from support.framework_contract import (
    ANSWER,
    CITY,
    QUESTION,
    FrameworkContract,
    Spans,
    failed,
    lookup,
    refund,
    spec,
)
from support.provider import Call, Reply

pytest.importorskip("llama_index.llms.openai", reason="LlamaIndex is in the group `heavy`: uv run --group heavy pytest")

from llama_index.core.agent import ReActChatFormatter, ReActOutputParser
from llama_index.core.agent.workflow import AgentStream, AgentWorkflow, CodeActAgent, FunctionAgent, ReActAgent
from llama_index.core.llms import LLM
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from llama_index.llms.openai import OpenAI, OpenAIResponses

SOURCE = "ai.prompt.tools.source"
ACTION = f'Thought: I will look.\nAction: lookup\nAction Input: {{"city": "{CITY}"}}'
FINAL = f"Thought: I know.\nAnswer: {ANSWER}"


def llm(provider, wire="openai"):
    kind = OpenAI if wire == "openai" else OpenAIResponses
    return kind(model="gpt-4o", api_base=provider.url + "/v1", max_retries=0)


class TestLlamaIndex(FrameworkContract):
    create = staticmethod(create_raindrop_llama_index)
    wires = ("openai", "responses")
    modes = ("arun", "astream")

    def agent(self, provider, functions, wire):
        return FunctionAgent(llm=llm(provider, wire), tools=functions, streaming=False)

    async def arun(self, agent, prompt):
        return str(await agent.run(prompt))

    async def astream(self, agent, prompt):
        agent.streaming = True
        handler = agent.run(user_msg=prompt)
        async for event in handler.stream_events():
            if isinstance(event, AgentStream) and event.delta:
                yield event.delta
        await handler

    def tool_object(self, function):
        return FunctionTool.from_defaults(function)


@pytest.fixture
def rd(collector):
    return create_raindrop_llama_index(endpoint=collector.url)


@pytest.mark.parametrize("streaming", [False, True])
async def test_a_react_agents_tools_are_those_in_its_prompt(streaming, provider, collector, rd):
    provider.script(ACTION, FINAL)
    await rd.wrap(ReActAgent(llm=llm(provider), tools=[lookup, refund], streaming=streaming)).run(QUESTION)
    spans = Spans(collector)
    spans.assert_one_run()
    assert spans.lists == [["lookup", "refund"]] * 2 and not failed(spans.tool())
    assert {span.attributes[SOURCE] for span in spans.models} == {"llama_index.prompt"}
    prompt = provider.last.json["messages"][0]["content"]
    assert provider.last.tools == [] and all(tool["description"] in prompt for tool in spans.models[0].tools)


async def test_a_react_agent_with_no_tools_has_none(provider, collector, rd):
    provider.script(FINAL)
    await rd.wrap(ReActAgent(llm=llm(provider))).run(QUESTION)
    assert Spans(collector).lists == [[]]


@pytest.mark.parametrize("options", [{"tools": [spec("shown")]}, {"capture_tools": False}])
async def test_a_withheld_list_does_not_show_in_a_react_prompt(options, provider, collector):
    provider.script(FINAL)
    rd = create_raindrop_llama_index(endpoint=collector.url, **options)
    await rd.wrap(ReActAgent(llm=llm(provider), tools=[refund])).run(QUESTION)
    assert len(Spans(collector).models) == 1
    assert b"Refund an order" not in b"".join(request.body for request in collector.requests)


async def test_a_code_act_agents_tools_are_those_in_its_prompt(provider, collector, rd):
    provider.script("<execute>refund(7)</execute>", ANSWER)
    await rd.wrap(CodeActAgent(llm=llm(provider), tools=[refund], code_execute_fn=lambda code: "done")).run(QUESTION)
    spans = Spans(collector)
    assert spans.lists == [["refund", "execute"]] * 2 and spans.tool("execute")


async def test_a_code_act_agent_that_sends_handoff_still_has_its_other_tools(provider, collector, rd):
    coder = CodeActAgent(llm=llm(provider), tools=[refund], code_execute_fn=lambda code: "done")
    other = FunctionAgent(name="other", description="Helps", llm=llm(provider))
    await rd.wrap(AgentWorkflow([coder, other], root_agent=coder.name)).run(user_msg=QUESTION)
    assert (provider.last.tool_names, Spans(collector).lists) == (["handoff"], [["refund", "execute", "handoff"]])


def test_predict_and_call_is_no_false_empty_list(provider, raindrop_calls):
    provider.script(ACTION)
    parts = {"react_chat_formatter": ReActChatFormatter(), "output_parser": ReActOutputParser()}
    LLM.predict_and_call(llm(provider), [FunctionTool.from_defaults(lookup)], QUESTION, **parts)
    assert [(call.tool_names, call.source) for call in raindrop_calls] == [(["lookup"], "llama_index.prompt")]


async def test_a_workflow_is_one_run_and_each_call_names_its_agent(provider, collector, rd):
    desk = FunctionAgent(name="desk", description="Greets", llm=llm(provider), tools=[refund])
    weather = FunctionAgent(name="weather", description="Forecasts", llm=llm(provider), tools=[lookup])
    handoff, look = Call("handoff", {"to_agent": "weather", "reason": "Wind"}), Call("lookup", {"city": CITY})
    provider.script(handoff, look, Call("invented"), ANSWER)
    await rd.wrap(AgentWorkflow([desk, weather], root_agent="desk")).run(user_msg=QUESTION)
    spans = Spans(collector)
    spans.assert_one_run()
    spans.assert_equal_to_the_wire(provider)
    assert [span.attributes["gen_ai.agent.name"] for span in spans.models] == ["desk", *["weather"] * 3]
    assert spans.tool().attributes["gen_ai.tool.call.id"] == look.id and failed(spans.tool("invented"))


async def test_a_wrapped_member_keeps_its_override(provider, collector, rd):
    member = rd.wrap(FunctionAgent(llm=llm(provider), tools=[refund]), tools=[spec("shown")])
    await rd.wrap(AgentWorkflow([member])).run(user_msg=QUESTION)
    assert Spans(collector).lists == [["shown"]]


async def test_an_llm_with_no_sdk_gives_a_catalog(collector, rd):
    await rd.wrap(FunctionAgent(llm=MockFunctionCallingLLM(), tools=[lookup], streaming=False)).run(QUESTION)
    span, _ = Spans(collector).models
    assert (span.tool_names, span.attributes[SOURCE]) == (["lookup"], "llama_index.agent.tools")
    assert list(span.attributes["raindrop.tools.called"]) == ["lookup"]
    assert "gen_ai.output.messages" in span.attributes and "gen_ai.input.messages" not in span.attributes


async def test_a_cancelled_run_is_no_failure(provider, collector, rd):
    provider.script(Reply(hold=threading.Event()))
    handler = rd.wrap(FunctionAgent(llm=llm(provider), streaming=False)).run(QUESTION)
    while not provider.requests:
        await asyncio.sleep(0.01)
    await handler.cancel_run()
    spans = Spans(collector)
    spans.assert_one_run()
    assert [span.attributes["raindrop.call.outcome"] for span in spans] == ["cancelled"] * 2


async def test_a_tool_that_waits_for_a_person_has_not_failed(provider, collector):
    async def confirm(ctx: Context) -> str:
        """Ask a person."""
        return (await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent())).response

    raindrop.init(endpoint=collector.url)
    provider.script(Call("confirm"), ANSWER)
    handler = FunctionAgent(llm=llm(provider), tools=[confirm]).run(QUESTION)
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            handler.ctx.send_event(HumanResponseEvent(response="Yes"))
    assert str(await handler) == ANSWER
    spans = Spans(collector)
    spans.assert_one_run()
    assert len(spans.of_kind("tool")) == 2 and not any(map(failed, spans))
