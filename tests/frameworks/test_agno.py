from contextlib import aclosing, closing

import pytest

from raindrop_agno import create_raindrop_agno
from support.framework_contract import ANSWER, QUESTION, FrameworkContract, Spans, lookup, spec
from support.provider import Call

pytest.importorskip("agno")

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.base import Model
from agno.models.openai import OpenAIChat
from agno.models.response import ModelResponse
from agno.team import Team
from agno.tools import Toolkit, tool


def model(provider, wire="openai", **options):
    if wire == "openai":
        return OpenAIChat(id="gpt-4o", base_url=provider.url + "/v1", max_retries=0, **options)
    from agno.models.anthropic import Claude

    return Claude(id="claude-sonnet-4-5", client_params={"base_url": provider.url, "max_retries": 0})


class TestAgno(FrameworkContract):
    create = staticmethod(create_raindrop_agno)

    def agent(self, provider, functions, wire):
        return Agent(model=model(provider, wire), tools=functions)

    def run(self, agent, prompt):
        return agent.run(prompt).content

    async def arun(self, agent, prompt):
        return (await agent.arun(prompt)).content

    def stream(self, agent, prompt):
        with closing(agent.run(prompt, stream=True)) as events:
            yield from (event.content for event in events if event.content)

    async def astream(self, agent, prompt):
        async with aclosing(agent.arun(prompt, stream=True)) as events:
            async for event in events:
                if event.content:
                    yield event.content

    def tool_object(self, function):
        return tool(function)

    def test_tools_added_for_the_run_and_the_memory_request_are_recorded_as_sent(self, provider, collector):
        options = {"read_chat_history": True, "enable_agentic_state": True, "update_memory_on_run": True}
        agent = Agent(model=model(provider), tools=[lookup], db=InMemoryDb(), **options)
        self.create(endpoint=collector.url).wrap(agent).run(QUESTION)
        spans = Spans(collector)
        spans.assert_one_run()
        assert sorted(spans.lists) == sorted(request.tool_names for request in provider.requests)
        assert any({"lookup", "get_chat_history", "update_session_state"} <= set(names) for names in spans.lists)
        assert any("add_memory" in names and "lookup" not in names for names in spans.lists)

    def test_an_override_does_not_reach_the_memory_request(self, provider, collector, mode):
        agent = Agent(model=model(provider), tools=[lookup], db=InMemoryDb(), update_memory_on_run=True)
        self.answer(self.create(endpoint=collector.url).wrap(agent, tools=[spec("shown")]), mode)
        sent = [request.tool_names for request in provider.requests]
        assert any("add_memory" in names for names in sent)
        assert sorted(Spans(collector).lists) == sorted(["shown"] if names == ["lookup"] else names for names in sent)

    @pytest.mark.parametrize("option", ["enable_session_summaries", "followups"])
    def test_a_request_after_the_answer_keeps_its_list_and_is_not_the_output(self, provider, collector, mode, option):
        provider.script(ANSWER, '{"summary": "Wind", "suggestions": ["And tomorrow?"]}')
        agent = Agent(model=model(provider), tools=[lookup], db=InMemoryDb(), **{option: True})
        self.answer(self.create(api_key="key", endpoint=collector.url).wrap(agent, tools=[spec("shown")]), mode)
        assert Spans(collector).lists == [["shown"], []]
        (event,) = collector.events
        assert (event["ai_data"]["output"], event["properties"]["ai.usage.prompt_tokens"]) == (ANSWER, 22)

    def test_a_tool_that_streams_has_all_its_pieces_as_output(self, provider, collector, mode):
        def lookup(city: str):
            yield from ("Sleet ", "and wind")

        self.answer(self.attached(provider, collector, lookup), mode)
        assert Spans(collector).tool().attributes["traceloop.entity.output"] == '"Sleet and wind"'
        assert provider.last.json["messages"][-1]["content"] == "Sleet and wind"

    @pytest.mark.parametrize("tools", [None, [spec("shown")]])
    def test_a_leader_has_only_its_delegation_tool_and_its_override(self, provider, collector, mode, tools):
        member = Agent(name="clerk", id="clerk", model=model(provider), tools=[lookup])
        team = self.create(endpoint=collector.url).wrap(Team(members=[member], model=model(provider)), tools=tools)
        provider.script(Call("delegate_task_to_member", {"member_id": "clerk", "task": "Look"}), "Looked", ANSWER)
        self.answer(team, mode)
        spans, leader = Spans(collector), ["shown" if tools else "delegate_task_to_member"]
        spans.assert_one_run()
        assert spans.lists == [leader, ["lookup"], leader]
        assert spans.above(spans.models[1]) == ["agent", "tool", "agent"]
        assert spans.tool("delegate_task_to_member").attributes["traceloop.entity.output"] == '"Looked"'

    def test_a_cache_hit_is_marked_and_counts_no_tokens(self, provider, raindrop_calls, tmp_path):
        provider.script(ANSWER)
        for _ in range(2):
            Agent(model=model(provider, cache_response=True, cache_dir=str(tmp_path)), tools=[lookup]).run(QUESTION)
        sent, cached = raindrop_calls
        assert (len(provider.requests), cached.tools) == (1, sent.tools)
        assert cached.attributes["raindrop.call.cache_hit"] and "gen_ai.usage.input_tokens" not in cached.attributes

    def test_a_toolkit_is_an_override(self, provider, collector):
        self.answer(self.attached(provider, collector, tools=[Toolkit(name="kit", tools=[lookup])]))
        assert Spans(collector).lists == [["lookup"]] * 2


class Scripted(Model):
    ainvoke = invoke_stream = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = None

    def invoke(self, **kwargs):
        return ModelResponse(role="assistant", content=ANSWER)


class OwnLoop(Scripted):
    def response(self, messages, tools=None, **kwargs):
        return self.invoke()


@pytest.mark.parametrize(("kind", "source"), [(Scripted, None), (OwnLoop, "agno.agent.tools")])
def test_a_custom_model_is_recorded_from_the_frameworks_list(raindrop_calls, kind, source):
    Agent(model=kind(id="scripted"), tools=[lookup]).run(QUESTION)
    (call,) = raindrop_calls
    assert (call.model, call.tool_names, call.source) == ("scripted", ["lookup"], source)
    assert call.tools[0].input_schema["required"] == ["city"]
    assert ANSWER in call.attributes["gen_ai.output.messages"]
