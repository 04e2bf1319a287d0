import pytest

pytest.importorskip("deepagents")

import deepagents

import raindrop
from raindrop_deep_agents import RaindropDeepAgentsHandler, create_raindrop_deep_agents
from support.framework_contract import ASSOCIATION, QUESTION, Spans, lookup, refund, spec
from support.langchain_contract import GraphContract, asking, chat_model
from support.provider import Call


class TestDeepAgents(GraphContract):
    create = staticmethod(create_raindrop_deep_agents)

    def agent(self, provider, functions, wire):
        return deepagents.create_deep_agent(model=chat_model(provider, wire), tools=functions)

    @pytest.mark.parametrize("stated", [None, [spec("stated")]])
    def test_a_subagent_keeps_its_own_list_under_the_task_tool(self, provider, collector, stated):
        clerk = {"name": "clerk", "description": "Refunds", "system_prompt": "Refund", "tools": [refund]}
        agent = deepagents.create_deep_agent(model=chat_model(provider), tools=[lookup], subagents=[clerk])
        provider.script(Call("task", {"description": "Refund order 7", "subagent_type": "clerk"}), "Refunded", "Done")
        self.answer(self.attach(self.create(api_key="key", endpoint=collector.url), agent, stated))

        (spans := Spans(collector)).assert_one_run()
        first, inner, last = (request.tool_names for request in provider.requests)
        assert {"read_file", "task", "lookup"} <= set(first) and "refund" in inner and "lookup" not in inner
        assert spans.lists == ([["stated"], inner, ["stated"]] if stated else [first, inner, last])
        assert spans.above(spans.models[1]) == ["task", "agent", "tool", "task", "agent"]
        assert "clerk.agent" in [span.name for span in spans] and len(collector.events) == 1

    def test_a_bare_handler(self, provider, collector):
        raindrop.init("key", endpoint=collector.url)
        handler = RaindropDeepAgentsHandler("u7", "c1", event_name="research")
        self.build(provider).invoke(asking(QUESTION), config={"callbacks": [handler]})
        assert {span.attributes[ASSOCIATION + "event_id"] for span in Spans(collector)} == {handler.last_event_id}
        assert [event["event"] for event in collector.events] == ["research"]
