"""The real SDKs, against sessions and events written from their types."""

import asyncio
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
        {"type": "span.model_request_end", "model_request_start_id": "e1", "model_usage": USAGE},
        {"type": "session.status_idle", "stop_reason": {"type": "requires_action"}},
        {"type": "user.custom_tool_result", "custom_tool_use_id": "use", "content": text(FORECAST)},
        {"type": "session.updated", "agent": claude_agent("lookup", "refund")},
        {"type": "span.model_request_start"},
        {"type": "span.model_request_end", "model_request_start_id": "e7", "model_usage": USAGE},
        {"type": "agent.message", "content": text(ANSWER)},
        {"type": "session.status_idle", "stop_reason": {"type": "end_turn"}},
    )


def run_claude(provider, client):
    provider.script(Raw({"id": uuid.uuid4().hex, "agent": claude_agent("lookup")}), claude_events())
    session = client.beta.sessions.create(agent="a", environment_id="e")
    with client.beta.sessions.events.stream(session.id) as stream:
        return type(stream), [event.type for event in stream]


def test_each_request_of_an_anthropic_session_has_the_definition_in_force(provider, collector):
    plain = run_claude(provider, anthropic.Anthropic(base_url=provider.url, api_key="dummy"))
    rd = create_raindrop_managed_agents(api_key="key", endpoint=collector.url)
    assert run_claude(provider, rd.wrap(anthropic.Anthropic(base_url=provider.url, api_key="dummy"))) == plain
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
    client = rd.wrap(anthropic.Anthropic(base_url=provider.url, api_key="dummy"), tools=[spec("shown")])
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
    async with anthropic.AsyncAnthropic(base_url=provider.url, api_key="dummy") as client:
        for _ in range(2):
            assert [event async for event in await client.beta.sessions.events.stream("elsewhere")]
    assert [call.attributes.get("raindrop.tools.unknown") for call in raindrop_calls] == ["agent.config_not_seen", None]


def test_an_abandoned_stream_ends_its_spans(provider, raindrop_calls):
    provider.script(claude_events())
    stream = claude(provider).events.stream("left")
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
    stream = getattr(openai, kind)(base_url=provider.url, api_key="dummy").beta.agents.sessions.create(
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


IDLE = {"type": "session.status_idle", "stop_reason": {"type": "end_turn"}}
FUNCTION = {"type": "function", "name": "lookup", "parameters": SCHEMA}


def claude(provider):
    return anthropic.Anthropic(base_url=provider.url, api_key="dummy").beta.sessions


def gpt(provider):
    return openai.OpenAI(base_url=provider.url, api_key="dummy").beta.agents.sessions


@pytest.fixture
def sid():
    return uuid.uuid4().hex


def request(name, counts=USAGE, **start):
    return [
        {"type": "span.model_request_start", "id": name, **start},
        {"type": "span.model_request_end", "id": f"{name}.end", "model_request_start_id": name, "model_usage": counts},
    ]


def lists(calls):
    return [call.attributes.get("raindrop.tools.unknown") or call.tool_names for call in calls]


def turn(step, name="t", subagent=None, own=None, **more):
    return {
        "type": f"turn.{step}",
        "turn_id": name,
        "turn": {"id": name, "subagent_id": subagent, "usage": own},
        **more,
    }


def item(name="t", step="done", **fields):
    return {"type": f"turn.item.{step}", "turn_id": name, "item": fields}


def gpt_events(sid, *steps, tools=(FUNCTION,)):
    created = {"type": "created", "session": {"id": sid, "agent": {"model": "gpt", "tools": list(tools)}}}
    named = [
        step if "error" in step else {**step, "type": "agent.session." + step["type"]} for step in (created, *steps)
    ]
    return events(*named, key="event_id")


def tokens(count):
    return {"input_tokens": count, "output_tokens": 2, "output_tokens_details": {"reasoning_tokens": 1}}


@pytest.mark.parametrize("agent", [{"model": {"id": "claude"}}, {"model": {"id": "claude"}, "tools": None}, None])
def test_an_unreadable_definition_is_neither_the_old_list_nor_none(provider, raindrop_calls, sid, agent):
    provider.script(Raw({"id": sid, "agent": claude_agent("old")}), Raw({"id": sid, "agent": agent}))
    provider.script(events(*request("a"), IDLE))
    sessions = claude(provider)
    sessions.retrieve(sid)
    sessions.update(sid, agent={"tools": []})
    list(sessions.events.stream(sid))
    assert lists(raindrop_calls) == ["agent.config_not_seen"]


@pytest.mark.parametrize("how", ["raw", "streaming", "unwrapped"])
def test_no_way_to_update_leaves_the_old_list(provider, collector, sid, how):
    provider.script(*(Raw({"id": sid, "agent": claude_agent(name)}) for name in ("old", "new")))
    provider.script(events(*request("a"), IDLE))
    client = anthropic.Anthropic(base_url=provider.url, api_key="dummy")
    sessions = create_raindrop_managed_agents(endpoint=collector.url).wrap(client).beta.sessions
    sessions.retrieve(sid)
    if how == "raw":
        assert sessions.with_raw_response.update(sid).parse().id == sid
    elif how == "streaming":
        with sessions.with_streaming_response.update(session_id=sid) as response:
            assert response.parse().id == sid
    else:
        claude(provider).update(sid)
    list(sessions.events.stream(sid))
    assert Spans(collector).lists == [None if how == "streaming" else ["new", "agent_toolset_20260401"]]


def test_a_raw_openai_update_is_read(provider, raindrop_calls, sid):
    provider.script(Raw({"id": sid, "agent": {"model": "gpt", "tools": [FUNCTION]}}))
    provider.script(events({**turn("created"), "type": "agent.session.turn.created"}, key="event_id"))
    assert gpt(provider).with_raw_response.update(sid).parse().id == sid
    list(gpt(provider).events.stream(sid))
    assert lists(raindrop_calls) == [["lookup"]]


def test_a_request_read_after_a_later_update_does_not_get_the_new_list(provider, raindrop_calls, sid):
    early, updated, late = (f"2026-01-01T00:00:0{second}Z" for second in range(3))
    provider.script(
        Raw({"id": sid, "agent": claude_agent("old")}),
        events(*request("a", processed_at=early), *request("b", processed_at=late), IDLE),
        Raw({"id": sid, "agent": claude_agent("new"), "updated_at": updated}),
    )
    sessions = claude(provider)
    sessions.retrieve(sid)
    stream = sessions.events.stream(sid)
    sessions.update(sid)
    list(stream)
    assert lists(raindrop_calls) == ["agent.config_changed", ["new", "agent_toolset_20260401"]]


def test_an_openai_turn_whose_tools_change_has_no_one_list(provider, raindrop_calls, sid):
    changed = {"type": "in_progress", "session": {"agent": {"model": "gpt", "tools": []}}}
    provider.script(gpt_events(sid, turn("created"), changed, turn("completed"), turn("created", "next")))
    list(gpt(provider).events.stream(sid))
    assert lists(raindrop_calls) == ["agent.config_changed", []]


def test_disabled_tools_are_left_out_and_an_mcp_servers_secrets_too(provider, raindrop_calls, sid):
    off = {"default_config": {"enabled": False}}
    toolsets = [
        {"type": "agent_toolset_20260401", **off, "configs": [{"name": "bash", "enabled": False}]},
        {"type": "mcp_toolset", **off, "configs": [{"name": "find", "enabled": True}]},
    ]
    stdio = {"type": "stdio", "command": "crm", "args": ["--key", "SECRET"]}
    tools = [
        {"type": "web_search", "mode": "disabled"},
        {"type": "programmatic_tool_calling", "enabled": False},
        {"type": "mcp", "transport": stdio, "request_metadata": {"pass": "SECRET"}},
        {"type": "mcp", "transport": {"type": "http", "server_url": "http://127.0.0.1/mcp?k=SECRET"}},
    ]
    provider.script(Raw({"id": sid, "agent": {"tools": toolsets}}), events(*request("a"), IDLE))
    provider.script(gpt_events(sid, turn("created"), tools=tools))
    claude(provider).retrieve(sid)
    list(claude(provider).events.stream(sid))
    assert "SECRET" in str(list(gpt(provider).events.stream(sid)))
    assert lists(raindrop_calls) == [["mcp_toolset"], ["mcp", "mcp"]]
    assert "SECRET" not in str(raindrop_calls[1].attributes)


def test_usage_goes_to_the_request_that_it_names(provider, raindrop_calls, sid):
    first = request("a", {**USAGE, "cache_creation_input_tokens": 7})
    second = request("b", {**USAGE, "cache_read_input_tokens": None})
    provider.script(events(first[0], second[0], first[1], request("unseen")[1], second[1], IDLE))
    list(claude(provider).events.stream(sid))
    names = "gen_ai.usage.input_tokens", "gen_ai.usage.cache_creation.input_tokens"
    assert sorted(tuple(map(call.attributes.get, names)) for call in raindrop_calls) == [(5, 0), (112, 7)]


@pytest.mark.parametrize("retrieved", [True, False])
def test_an_anthropic_subagent_never_gets_the_coordinators_list(provider, raindrop_calls, sid, retrieved):
    child, sessions = f"{sid}.child", claude(provider)
    primary = [*request("a"), {"type": "session.thread_created", "session_thread_id": child}, IDLE]
    provider.script(Raw({"id": sid, "agent": claude_agent("boss")}), events(*primary), events(*primary))
    sessions.retrieve(sid)
    list(sessions.events.stream(sid))
    list(sessions.threads.events.stream("primary", session_id=sid))
    if retrieved:
        provider.script(Raw({"id": child, "session_id": sid, "parent_thread_id": "p", "agent": claude_agent("aide")}))
        sessions.threads.retrieve(child, session_id=sid)
    updated = {"type": "session.updated", "agent": claude_agent("boss")}
    provider.script(events(updated, *request("b"), {**IDLE, "type": "session.thread_status_idle"}))
    stream = sessions.threads.events.stream(thread_id=child, session_id=sid)
    assert next(event for event in stream if event.type.endswith("idle"))
    toolset = "agent_toolset_20260401"
    assert lists(raindrop_calls) == [["boss", toolset], ["aide", toolset] if retrieved else "agent.subagent"]


@pytest.mark.parametrize("root_usage", [tokens(10), None])
def test_an_openai_run_with_a_subagent_and_a_command(provider, collector, sid, root_usage):
    steps = [
        turn("created"),
        item(step="added", type="message", role="user", content=[{"type": "input_text", "text": QUESTION}]),
        item(type="command_execution", id="c", command="ls", output=FORECAST),
        turn("created", "sub", "s"),
        item(type="message", role="assistant", content=text(ANSWER)),
        item("sub", type="message", role="assistant", content=text("an aside")),
        turn("completed", own=tokens(13), usage=root_usage),
        turn("completed", "sub", "s", own=tokens(3)),
    ]
    provider.script(gpt_events(sid, *steps))
    client = openai.OpenAI(base_url=provider.url, api_key="dummy")
    create_raindrop_managed_agents(api_key="key", endpoint=collector.url).wrap(client)
    list(client.beta.agents.sessions.events.stream(sid))
    spans = Spans(collector)
    spans.assert_one_run()
    assert spans.lists == [["lookup"], None]
    assert [span.attributes.get("gen_ai.usage.input_tokens") for span in spans.models] == [root_usage and 10, 3]
    assert spans.models[1].attributes["gen_ai.usage.reasoning.output_tokens"] == 1
    assert "ls" in spans.tool("command_execution").attributes["traceloop.entity.input"]
    assert [(each["ai_data"]["input"], each["ai_data"]["output"]) for each in collector.events] == [(QUESTION, ANSWER)]


@pytest.mark.parametrize(
    "ending", [{"type": "error", "error": {"message": "broke"}}, {"type": "failed", "session": {"error": "broke"}}]
)
def test_an_openai_session_that_fails_fails_its_run(provider, collector, sid, ending):
    provider.script(gpt_events(sid, turn("created"), ending))
    raindrop.init(endpoint=collector.url)
    list(gpt(provider).events.stream(sid))
    assert [failed(span) for span in Spans(collector).roots] == [True]


def test_openais_helper_for_one_turn_is_recorded_once(provider, raindrop_calls, sid):
    session = {"id": sid, "status": "idle", "agent": {"model": "gpt", "tools": [FUNCTION]}}
    steps = [turn(step, session_id=sid) for step in ("created", "completed")]
    for step in steps:
        step["turn"]["session_id"] = sid
    steps.append({"type": "idle", "session": session})
    provider.script(Raw(session), gpt_events(sid, *steps), Raw({}))
    with gpt(provider).stream(sid, input=QUESTION) as stream:
        assert len(list(stream)) == 4
    assert lists(raindrop_calls) == [["lookup"]]


@pytest.mark.parametrize("status", ["terminal", "retrying"])
async def test_closing_a_stream_at_an_error_ends_its_run(provider, collector, sid, status):
    error = {"type": "session.error", "error": {"message": "broke", "retry_status": {"type": status}}}
    provider.script(events(*request("a"), error, IDLE))
    raindrop.init(endpoint=collector.url)
    client = anthropic.AsyncAnthropic(base_url=provider.url, api_key="dummy")
    async with client, await client.beta.sessions.events.stream(sid) as stream:
        while (await anext(stream)).type != "session.error":
            pass
    assert [failed(span) for span in Spans(collector).roots] == [status == "terminal"]


async def test_the_tool_runner_of_a_wrapped_client_is_recorded(provider, collector, sid):
    provider.script(
        events(*request("a"), {"type": "session.status_terminated"}),
        Raw({"id": sid, "status": "running", "agent": claude_agent("lookup")}),
        Raw({"data": []}),
    )
    async with anthropic.AsyncAnthropic(base_url=provider.url, api_key="dummy") as client:
        create_raindrop_managed_agents(endpoint=collector.url).wrap(client)
        await asyncio.wait_for(client.beta.sessions.events.tool_runner(sid, tools=[]).until_done(), 20)
    assert Spans(collector).lists == [["lookup", "agent_toolset_20260401"]]
