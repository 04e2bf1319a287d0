"""The real Python SDK against a stand-in for its bridge, whose events are written from the SDK's types."""

import gc
import json
import struct
import urllib.request

import pytest

import raindrop
from raindrop_cursor_sdk import create_raindrop_cursor_sdk
from support.core import ask, chat_client, run_python
from support.framework_contract import ANSWER, CITY, FORECAST, QUESTION, Spans, failed, spec
from support.heavy import heavy
from support.provider import Provider, Raw

cursor = heavy("cursor_sdk")

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
KEY = "key_that_no_span_may_hold"
SOURCE, UNKNOWN, OUTCOME = "ai.prompt.tools.source", "raindrop.tools.unknown", "raindrop.call.outcome"


def message(kind, **fields):
    return {"sdkMessage": {"type": kind, "message": {"type": kind, "agent_id": "a1", "run_id": "r1", **fields}}}


def said(text):
    return message("assistant", message={"role": "assistant", "content": [{"type": "text", "text": text}]})


def tool_events(call_id, name, args, value, status="completed"):
    call = {"call_id": call_id, "name": name, "args": args}
    result = {"status": "success", "value": value}
    return [message("tool_call", **call, status="running"), message("tool_call", **call, status=status, result=result)]


def ending(status="FINISHED", **fields):
    return {"result": {"result": {"runId": "r1", "status": f"RUN_LIFECYCLE_STATUS_{status}", **fields}}}


LOOKUP = {"providerIdentifier": "custom-user-tools", "toolName": "lookup", "args": {"city": CITY}}
RUN = [
    message("status", status="RUNNING"),
    *tool_events("c1", "read", {"path": "notes.txt"}, {"content": "Notes"}),
    *tool_events("c2", "mcp", LOOKUP, {"content": [{"text": {"text": FORECAST}}], "isError": False}),
    said(ANSWER[:9]),
    said(ANSWER[9:]),
    message("usage", usage={"inputTokens": 11, "outputTokens": 7, "cacheReadTokens": 4}),
    ending(result=ANSWER),
]


class Bridge(Provider):
    """It speaks Connect's JSON, and calls the program's custom tool back if it has been told where."""

    def __init__(self):
        super().__init__(self.answer)
        self.events, self.trailer, self.callback, self.calls_back = RUN, {}, None, False

    def answer(self, request):
        method = request.route.rpartition("/")[2]
        if method == "SetToolCallback":
            self.callback = request.json
        if method != "Send":
            agent_id = request.json.get("agentId") or request.json.get("options", {}).get("agentId") or "a1"
            return Raw({"agentId": agent_id, "model": {"id": "composer"}})
        if self.calls_back:
            self.call_back(json.loads(request.body[5:])["agentId"])
        frames = [*((0, event) for event in self.events), (2, self.trailer)]
        encoded = [(flags, json.dumps(event).encode()) for flags, event in frames]
        return Raw([struct.pack(">BI", flags, len(body)) + body for flags, body in encoded], "application/connect+json")

    def call_back(self, agent_id):
        url = self.callback["url"] + "sdk.v1.SdkCustomToolCallbackService/CallCustomTool"
        headers = {"Authorization": f"Bearer {self.callback['authToken']}", "Connect-Protocol-Version": "1"}
        body = json.dumps({"agentId": agent_id, "toolName": "lookup", "args": {"city": CITY}}).encode()
        urllib.request.urlopen(urllib.request.Request(url, body, headers)).close()


@pytest.fixture
def bridge():
    with Bridge() as server:
        yield server


@pytest.fixture
def client(bridge):
    with cursor.Client.connect(bridge.url, "token") as connected:
        yield connected


@pytest.fixture
def rd(collector):
    return create_raindrop_cursor_sdk(api_key="key", endpoint=collector.url, user_id="u7")


def custom(execute=lambda args, context: FORECAST):
    tool = cursor.CustomTool(execute=execute, description="Look up the barometer", input_schema=SCHEMA)
    return {"custom_tools": {"lookup": tool}}


def options(**fields):
    return cursor.AgentOptions(model="composer", api_key=KEY, **fields)


def assert_the_run_is_recorded(collector):
    spans = Spans(collector)
    spans.assert_one_run()
    (model,) = spans.models
    assert model.tool_names == ["read", "mcp", "lookup"] and model.tools[2]["inputSchema"] == SCHEMA
    expected = {
        SOURCE: "cursor.tools",
        OUTCOME: "complete",
        "raindrop.tools.capture": "catalog",
        "gen_ai.provider.name": "cursor",
        "gen_ai.request.model": "composer",
        "gen_ai.usage.input_tokens": 11,
    }
    assert {name: model.attributes.get(name) for name in expected} == expected
    assert list(model.attributes["raindrop.tools.called"]) == ["read", "lookup"]
    assert ANSWER in model.attributes["gen_ai.output.messages"]
    tool = spans.tool()
    assert json.loads(tool.attributes["traceloop.entity.input"]) == {"city": CITY}
    assert FORECAST in tool.attributes["traceloop.entity.output"] and not any(map(failed, spans))
    (event,) = collector.events
    assert (event["user_id"], event["ai_data"]["input"], event["ai_data"]["output"]) == ("u7", QUESTION, ANSWER)


@pytest.mark.parametrize("read", [lambda run: run.text(), lambda run: "".join(run.iter_text())])
def test_a_run_is_one_trace(read, client, collector, rd):
    agent = rd.wrap(client.create_agent(options(tools=["read", "mcp"], local=custom())))
    assert read(agent.send(QUESTION)) == ANSWER
    assert_the_run_is_recorded(collector)


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_async_run_is_one_trace(streamed, bridge, collector, rd):
    async with cursor.AsyncClient(base_url=bridge.url, auth_token="token") as client:
        agent = await rd.wrap(client).create_agent(options(tools=["read", "mcp"], local=custom()))
        run = await agent.send(QUESTION)
        assert ("".join([text async for text in run.iter_text()]) if streamed else await run.text()) == ANSWER
    assert_the_run_is_recorded(collector)


def test_the_bridge_gets_the_same_bytes_and_only_what_is_wrapped_is_captured(bridge, client, collector, rd):
    def observe(client):
        bridge.requests.clear()
        result = cursor.Agent.prompt(QUESTION, options(tools=["read"]), client=client)
        return result, [request.body for request in bridge.requests]

    plain = observe(client)
    assert Spans(collector) == []
    assert observe(rd.wrap(client, tools=[spec("shown")]).with_options(max_retries=0)) == plain
    assert Spans(collector).lists == [["shown"]]


@pytest.mark.parametrize(
    ("given", "names", "why"),
    [
        ({}, None, "cursor.default_tools"),
        ({"disallowed_tools": ["shell"]}, None, "cursor.default_tools"),
        ({"tools": []}, [], "cursor.tools"),
        ({"tools": ["read", "shell"], "disallowed_tools": ["shell"]}, ["read"], "cursor.tools"),
        ({"tools": ["read"], "local": True}, ["read"], "cursor.tools"),
        ({"local": True}, ["lookup"], "cursor.custom_tools"),
        ({"local": True, "disallowed_tools": ["mcp"]}, None, "cursor.default_tools"),
    ],
)
def test_the_list_is_what_the_options_prove(given, names, why, client, raindrop_calls):
    client.create_agent(options(**given | ({"local": custom()} if "local" in given else {}))).send(QUESTION).wait()
    (call,) = raindrop_calls
    assert (call.tool_names, call.attributes.get(SOURCE) or call.attributes[UNKNOWN]) == (names, why)


def test_a_resumed_agent_has_its_new_options_and_a_chosen_model_stays(client, raindrop_calls):
    agent = client.create_agent(options(tools=["read"]))
    agent.send(QUESTION, {"model": {"id": "other"}}).wait()
    agent.send(QUESTION).wait()
    client.resume_agent(agent.agent_id, options()).send(QUESTION).wait()
    cursor.Agent(client=client, agent_id="never-seen", model=None).send(QUESTION).wait()
    found = [(call.model, call.tool_names or call.attributes[UNKNOWN]) for call in raindrop_calls]
    assert found == [*[("other", ["read"])] * 2, ("composer", "cursor.default_tools"), (None, "agent.config_not_seen")]


def test_a_call_inside_a_custom_tool_joins_the_run_with_its_own_list(bridge, client, provider, collector, rd):
    bridge.calls_back = True
    local = custom(lambda args, context: ask(chat_client(provider), "summarise").id)
    rd.wrap(client.create_agent(options(local=local)), tools=[spec("shown")]).send(QUESTION).wait()
    spans = Spans(collector)
    spans.assert_one_run()
    assert spans.lists == [["shown"], ["summarise"]]


def test_failures_are_recorded_without_the_key(bridge, client, collector, rd):
    agent = rd.wrap(client.create_agent(options()))
    jammed = tool_events("c2", "mcp", LOOKUP, {"content": [{"text": {"text": "Jammed"}}], "isError": True})
    bridge.events = [*jammed, ending("ERROR", errorMessage=f"Bad key {KEY}")]
    assert agent.send(QUESTION).wait().status == "error"
    bridge.events, bridge.trailer = RUN[:1], {"error": {"code": "internal", "message": "The bridge broke"}}
    with pytest.raises(cursor.CursorSDKError, match="broke"):
        agent.send(QUESTION).wait()
    spans = Spans(collector)
    assert spans.whole and len(spans) == 5 and all(map(failed, spans))
    assert KEY.encode() not in b"".join(request.body for request in collector.requests)


def test_a_cancelled_and_an_abandoned_run_end_every_span(bridge, client, collector, rd):
    agent = rd.wrap(client.create_agent(options()))
    bridge.events = [*RUN[:2], ending("CANCELLED")]
    agent.send(QUESTION).wait()
    agent.send(QUESTION)
    gc.collect()
    spans = Spans(collector)
    assert spans.whole and not any(map(failed, spans))
    assert [span.attributes[OUTCOME] for span in spans.models] == ["cancelled", "incomplete"]


def test_a_run_that_is_still_open_at_exit_gives_its_spans(bridge, collector):
    source = f"""
        import cursor_sdk, raindrop
        raindrop.init(endpoint={collector.url!r})
        run = cursor_sdk.Client.connect({bridge.url!r}, "token").create_agent(model="m", api_key="k").send("Hi")
    """
    assert run_python(source).stderr == ""
    assert sorted(span.name for span in collector.spans) == ["agent.agent", "chat composer"]


def test_the_gate_holds(client, collector, monkeypatch):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    raindrop.init("key", endpoint=collector.url)
    client.create_agent(options(local=custom())).send(QUESTION).wait()
    assert Spans(collector).lists == [None]
    sent = b"".join(request.body for request in collector.requests).decode(errors="replace")
    assert [text for text in (QUESTION, CITY, FORECAST, ANSWER, "barometer") if text in sent] == []
