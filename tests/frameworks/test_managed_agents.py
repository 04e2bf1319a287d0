"""The real SDKs, against sessions and events written from their types."""

import gc
import uuid

import anthropic
import openai
import pytest

import raindrop
from raindrop_managed_agents import create_raindrop_managed_agents
from support import spelling
from support.framework_contract import ANSWER, CITY, FORECAST, QUESTION, Spans, failed, spec
from support.provider import Raw

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
USAGE = {"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 0}


def text(words):
    return [{"type": "text", "text": words}]


def events(*each, key="id"):
    return Raw([spelling.sse({key: f"e{index}", **event}) for index, event in enumerate(each)], "text/event-stream")


def claude_agent(*names):
    tools = [{"type": "custom", "name": name, "description": "barometer", "input_schema": SCHEMA} for name in names]
    return {"name": "desk", "model": {"id": "claude"}, "tools": [*tools, {"type": "agent_toolset_20260401"}]}


def claude_events():
    return events(
        {"type": "user.message", "content": text(QUESTION)},
        {"type": "span.model_request_start"},
        {"type": "agent.custom_tool_use", "id": "use", "name": "lookup", "input": {"city": CITY}},
        {"type": "span.model_request_end", "model_usage": USAGE},
        {"type": "session.status_idle", "stop_reason": {"type": "requires_action"}},
        {"type": "user.custom_tool_result", "custom_tool_use_id": "use", "content": text(FORECAST)},
        {"type": "session.updated", "agent": claude_agent("lookup", "refund")},
        {"type": "span.model_request_start"},
        {"type": "span.model_request_end", "model_usage": USAGE},
        {"type": "agent.message", "content": text(ANSWER)},
        {"type": "session.status_idle", "stop_reason": {"type": "end_turn"}},
    )


def run_claude(provider, client):
    provider.script(Raw({"id": uuid.uuid4().hex, "agent": claude_agent("lookup")}), claude_events())
    session = client.beta.sessions.create(agent="a", environment_id="e")
    with client.beta.sessions.events.stream(session.id) as stream:
        return type(stream), [event.type for event in stream]


def test_each_request_of_an_anthropic_session_has_the_definition_in_force(provider, collector):
    plain = run_claude(provider, anthropic.Anthropic(base_url=provider.url))
    rd = create_raindrop_managed_agents(api_key="key", endpoint=collector.url)
    assert run_claude(provider, rd.wrap(anthropic.Anthropic(base_url=provider.url))) == plain
    spans = Spans(collector)
    spans.assert_one_run()
    assert spans.lists == [["lookup", "agent_toolset_20260401"], ["lookup", "refund", "agent_toolset_20260401"]]
    for span in spans.models:
        assert (span.attributes["ai.prompt.tools.source"], span.attributes["raindrop.tools.capture"]) == (
            "agent.config",
            "catalog",
        )
        assert (span.attributes["gen_ai.usage.input_tokens"], span.tools[0]["inputSchema"]) == (105, SCHEMA)
    assert list(spans.models[0].attributes["raindrop.tools.called"]) == ["lookup"]
    assert FORECAST in spans.tool().attributes["traceloop.entity.output"]
    assert [(event["ai_data"]["input"], event["ai_data"]["output"]) for event in collector.events] == [
        (QUESTION, ANSWER)
    ]
    assert len(provider.requests) == 4


def test_overrides_and_the_gate(provider, collector, monkeypatch):
    rd = create_raindrop_managed_agents(endpoint=collector.url)
    client = rd.wrap(anthropic.Anthropic(base_url=provider.url), tools=[spec("shown")])
    run_claude(provider, client)
    spans = Spans(collector)
    assert spans.lists == [["shown"]] * 2 and "ai.prompt.tools.source" not in spans.models[0].attributes
    collector.requests.clear()
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    run_claude(provider, client)
    assert Spans(collector).lists == [None, None]
    sent = b"".join(request.body for request in collector.requests).decode(errors="replace")
    assert [words for words in (QUESTION, CITY, FORECAST, ANSWER, "barometer") if words in sent] == []


async def test_a_session_whose_definition_was_not_seen_is_unknown_and_is_recorded_once(provider, raindrop_calls):
    provider.script(claude_events(), claude_events())
    async with anthropic.AsyncAnthropic(base_url=provider.url) as client:
        for _ in range(2):
            assert [event async for event in await client.beta.sessions.events.stream("elsewhere")]
    assert [call.attributes.get("raindrop.tools.unknown") for call in raindrop_calls] == ["agent.config_not_seen", None]


def test_an_abandoned_stream_ends_its_spans(provider, raindrop_calls):
    provider.script(claude_events())
    with anthropic.Anthropic(base_url=provider.url).beta.sessions.events.stream("left") as stream:
        assert next(event for event in stream if event.type == "agent.custom_tool_use")
    del stream
    gc.collect()
    assert [span.name for span in raindrop_calls.spans] == ["chat", "lookup.tool", "agent.agent"]


@pytest.mark.parametrize("ending", ["completed", "failed"])
@pytest.mark.parametrize("kind", ["OpenAI", "AsyncOpenAI"])
async def test_each_turn_of_an_openai_session(provider, collector, kind, ending):
    mcp = {"type": "mcp", "server_label": "crm", "transport": {"type": "http", "headers": {"key": "SECRET"}}}
    agent = {
        "model": "gpt",
        "tools": [{"type": "function", "name": "lookup", "parameters": SCHEMA, "defer_loading": True}, mcp],
    }
    turn = {"turn_id": "t", "turn": {"id": "t"}}
    call = {"type": "function_call", "id": "i", "call_id": "c", "name": "lookup", "arguments": {"city": CITY}}
    steps = [
        {"type": "created", "session": {"id": uuid.uuid4().hex, "agent": agent}},
        {"type": "turn.created", **turn},
        {"type": "turn.item.done", "turn_id": "t", "item": call},
        {"type": "turn.item.added", "item": {"type": "function_call_output", "call_id": "c", "output": FORECAST}},
        {
            "type": "turn.item.done",
            "turn_id": "t",
            "item": {"type": "message", "role": "assistant", "content": text(ANSWER)},
        },
        {"type": f"turn.{ending}", **turn, "usage": USAGE},
    ]
    provider.script(events(*({**step, "type": "agent.session." + step["type"]} for step in steps), key="event_id"))
    raindrop.init(endpoint=collector.url)
    stream = getattr(openai, kind)(base_url=provider.url).beta.agents.sessions.create(
        environment={"type": "none"}, stream=True
    )
    assert len(list(stream) if kind == "OpenAI" else [event async for event in await stream]) == 6
    spans = Spans(collector)
    spans.assert_one_run()
    (span,) = spans.models
    assert (span.attributes["ai.prompt.tools.source"], span.tools[0]["deferLoading"]) == ("agent.config", True)
    assert (span.attributes["gen_ai.usage.input_tokens"], failed(span)) == (5, ending == "failed")
    assert FORECAST in spans.tool().attributes["traceloop.entity.output"]
    assert len(span.tools) == 2 and "SECRET" not in str(span.tools)
