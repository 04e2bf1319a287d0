"""Responses over WebSocket, OpenAI Realtime and Gemini Live, through the real SDKs."""

import asyncio
import json
import ssl
from contextlib import aclosing

import pytest

import raindrop
from raindrop.client import stop
from support.oracle import recorded_tools
from support.sdks import SCHEMA, function

pytest.importorskip("openai")
pytest.importorskip("google.genai")

import openai
from google import genai
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from support.sockets import AUDIO, LiveServer, RealtimeServer, ResponsesServer, SocketServer

OUTCOME, UNKNOWN = "raindrop.call.outcome", "raindrop.tools.unknown"
HI = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}
KEY = "sk-a-key-that-no-span-may-hold"


def tools(*names):
    return [{"type": "function", **function(name)} for name in names]


def create(*names, **fields):
    return {"type": "response.create", "model": "m", "input": "Hi", "tools": tools(*names), **fields}


def update(**session):
    return {"type": "session.update", "session": {"type": "realtime", **session}}


def respond(**response):
    return {"type": "response.create", "response": response}


def error(**fields):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": "No", **fields}}


def gpt(server, kind="OpenAI"):
    return getattr(openai, kind)(base_url=server.url + "/v1", api_key=KEY)


def read(connection, *endings):
    """Read until each of these kinds of event has come, in turn."""
    return [next(event for event in connection if event.type == ending) for ending in endings]


async def aread(connection, ending):
    while (await connection.recv()).type != ending:
        pass


def column(calls, attribute):
    return [call.attributes.get(attribute) for call in calls]


def assert_equal_to_the_wire(calls, server):
    assert server.offered and [recorded_tools(call.attributes) for call in calls] == server.offered
    assert set(column(calls, "raindrop.tools.capture")) == {"exact"}
    assert set(column(calls, OUTCOME)) == {"complete"}
    everything = str([(call.attributes, call.record.body) for call in calls])
    assert AUDIO not in everything and KEY not in everything


@pytest.fixture
def responses():
    with ResponsesServer() as server:
        yield server


@pytest.fixture
def realtime():
    with RealtimeServer() as server:
        yield server


@pytest.fixture
def live():
    with LiveServer() as server:
        yield server


def talk_responses(server, client=None):
    with (client or gpt(server)).responses.connect() as connection:
        for frame in (create("f", "g"), create()):
            connection.send(frame)
            read(connection, "response.completed")


async def atalk_responses(server, client=None):
    async with (client or gpt(server, "AsyncOpenAI")).responses.connect() as connection:
        for frame in (create("f", "g"), create()):
            await connection.send(frame)
            await aread(connection, "response.completed")


CHANGING = [
    [update(tools=tools("f", "g")), {"type": "conversation.item.create", "item": HI}, respond()],
    [update(tools=tools("h")), respond()],
    [respond(tools=tools("once"))],
    [update(instructions="Be brief"), respond()],
    [respond(tools=[])],
]


def talk_realtime(server, client=None):
    with (client or gpt(server)).realtime.connect(model="gpt-realtime") as connection:
        for frames in CHANGING:
            for frame in frames:
                connection.send(frame)
            read(connection, "response.done")


async def atalk_realtime(server, client=None):
    async with (client or gpt(server, "AsyncOpenAI")).realtime.connect(model="gpt-realtime") as connection:
        for frames in CHANGING:
            for frame in frames:
                await connection.send(frame)
            await aread(connection, "response.done")


def gemini(server, **options):
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # The loopback server has signed its own certificate.
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    http = {"base_url": server.url, "async_client_args": {"ssl": trusting}}
    return genai.Client(api_key=KEY, http_options=http, **options)


def declarations(*names):
    return [{"function_declarations": [{"name": name, "parameters_json_schema": SCHEMA} for name in names]}]


async def turn(session):
    """The tool calls that the model stops at, if any."""
    async with aclosing(session.receive()) as messages:
        async for message in messages:
            if message.tool_call:
                return message.tool_call.function_calls
    return []


async def atalk_live(server, client=None, pause=0):
    client, config = client or gemini(server), {"tools": declarations("f", "g"), "system_instruction": "Be brief"}
    async with client.aio.live.connect(model="gemini-live", config=config) as session:
        await session.send_client_content(turns={"role": "user", "parts": [{"text": "Hi"}]})
        (call,) = await turn(session)
        await asyncio.sleep(pause)
        await session.send_tool_response(function_responses={"id": call.id, "name": "f", "response": {"ok": True}})
        await turn(session)
        await session.send_realtime_input(audio={"data": AUDIO, "mime_type": "audio/pcm"})
        await turn(session)


def run(talk, *args):
    if asyncio.iscoroutine(work := talk(*args)):
        asyncio.run(work)


each_api = pytest.mark.parametrize(
    ("kind", "talk", "client"),
    [
        (ResponsesServer, talk_responses, gpt),
        (ResponsesServer, atalk_responses, lambda server: gpt(server, "AsyncOpenAI")),
        (RealtimeServer, talk_realtime, gpt),
        (RealtimeServer, atalk_realtime, lambda server: gpt(server, "AsyncOpenAI")),
        (LiveServer, atalk_live, gemini),
        (LiveServer, atalk_live, lambda server: gemini(server, vertexai=True)),
    ],
    ids=["responses", "responses-async", "realtime", "realtime-async", "live", "live-vertex"],
)


@each_api
def test_each_response_has_one_span_and_the_frames_are_the_same_without_us(kind, talk, client):
    def frames(server):
        return [frame.partition('"id": "call_')[0] for frame in server.frames]  # The server makes up that id.

    stop()
    with kind() as plain:
        run(talk, plain, client(plain))
    with kind() as server, raindrop.testing.capture() as calls:
        run(talk, server, client(server))
    assert_equal_to_the_wire(calls, server)
    assert frames(server) == frames(plain)
    assert calls[0].called == ["f"] and "Hi" in calls[0].attributes["gen_ai.input.messages"]
    assert "Hello there" in calls[-1].attributes["gen_ai.output.messages"]
    assert (calls[-1].attributes["gen_ai.usage.input_tokens"], calls[-1].attributes["server.address"]) == (
        11,
        "127.0.0.1",
    )


@each_api
def test_wrap_captures_its_own_client_alone_and_takes_an_override(kind, talk, client, collector):
    rd = raindrop.Raindrop(endpoint=collector.url, auto_instrument=False)
    with kind() as other, kind() as server:
        run(talk, other, client(other))
        run(talk, server, rd.wrap(client(server), tools=[function("shown")]))
    rd.flush()
    assert [span.tool_names for span in collector.spans] == [["shown"]] * len(server.offered)


@each_api
def test_the_gate_holds(kind, talk, client, monkeypatch, raindrop_calls):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    with kind() as server:
        run(talk, server, client(server))
    recorded = str([(call.attributes, call.record.body) for call in raindrop_calls])
    assert len(raindrop_calls) == len(server.offered)
    assert [text for text in ("Hello", "Does it", "Be brief", "raining") if text in recorded] == []


@pytest.mark.parametrize("path", ["/chat", "/surveys/7/responses", "/realtime", "/x.BidiGenerateContent"])
def test_a_socket_that_leads_to_no_model_leaves_nothing(path, raindrop_calls):
    with SocketServer() as echo, connect(echo.url.replace("http", "ws") + path) as connection:
        for frame in ('{"type": "answer", "input": "Yes"}', "[1]", '"\\ud800"', b"7", ['{"a"', ": 1}"]):
            connection.send(frame)
            assert json.loads(connection.recv()) == json.loads("".join(frame) if type(frame) is list else frame)
    assert raindrop_calls.spans == []


# Responses


def test_lanes_are_answered_in_any_order_and_a_warm_up_is_no_call(responses, raindrop_calls):
    first, second = create("f", stream_id="a"), create("g", stream_id="b")
    mixed = zip(responses.events(second), responses.events(first), strict=True)
    responses.instead = [responses.events(create("warm")), [], [event for pair in mixed for event in pair]]
    with gpt(responses).responses.connect() as connection:
        for frame in (create("warm", generate=False), first, second):
            connection.send(frame)
        read(connection, *["response.completed"] * 3)
    assert [(call.tool_names, call.called) for call in raindrop_calls] == [(["g"], ["g"]), (["f"], ["f"])]
    assert json.loads(raindrop_calls[0].record.body) == {"model": "m", "input": "Hi", "tools": tools("g")}


def test_a_refused_request_fails_and_the_next_has_its_own_answer(responses, raindrop_calls):
    responses.instead = [[error(code="model_not_found")]]
    with gpt(responses).responses.connect() as connection:
        connection.send(create("f")), connection.send(create("g"))
        read(connection, "response.completed")
    assert [(call.tool_names, call.called) for call in raindrop_calls] == [(["f"], []), (["g"], ["g"])]
    assert column(raindrop_calls, OUTCOME) == ["failed", "complete"]


def test_steering_starts_a_call_with_the_same_tools(responses, raindrop_calls):
    (created, *rest), successor = responses.events(create("f")), responses.events(create("f"))
    steer = {"previous_response_id": created["response"]["id"]}
    successor[0]["response"] |= steer
    responses.instead = [[created], [{"type": "response.steer.accepted", "steer": steer}, *rest, *successor]]
    with gpt(responses).responses.connect() as connection:
        connection.send(create("f"))
        connection.send({"type": "response.steer", "input": "In French", **steer})
        read(connection, "response.completed", "response.completed")
    assert_equal_to_the_wire(raindrop_calls, responses)
    assert "In French" in raindrop_calls[1].attributes["gen_ai.input.messages"]


def test_a_timeout_leaves_the_call_open_and_a_lost_connection_fails_it(responses, raindrop_calls):
    responses.instead = [responses.events(create("f"))[:2], [None]]
    with connect(responses.url.replace("http", "ws") + "/v1/responses") as connection:
        connection.send(json.dumps(create("f")))
        connection.recv(), connection.recv()
        with pytest.raises(TimeoutError):
            connection.recv(0.01)
        assert raindrop_calls == []
        connection.send("{}")
        with pytest.raises(ConnectionClosedError):
            connection.recv()
    assert (column(raindrop_calls, "error.type"), raindrop_calls[0].tool_names) == (["ConnectionClosedError"], ["f"])


async def test_openai_agents_over_a_socket_gives_each_call_once(responses, raindrop_calls):
    agents = pytest.importorskip("agents")

    def f(a: str) -> str:
        """Does it."""
        return "done"

    model = agents.OpenAIResponsesWSModel("m", gpt(responses, "AsyncOpenAI"))
    agent = agents.Agent(name="desk", model=model, tools=[agents.function_tool(f)])
    await agents.Runner.run(agent, "Hi", run_config=agents.RunConfig(tracing_disabled=True))
    await model.close()
    assert_equal_to_the_wire(raindrop_calls, responses)
    assert len(raindrop_calls) == 2 and len({span.trace_id for span in raindrop_calls.spans}) == 1


# Realtime


def test_tools_that_change_midway_and_a_response_that_overrides_them(realtime, raindrop_calls):
    talk_realtime(realtime)
    assert [call.tool_names for call in raindrop_calls] == [["f", "g"], ["h"], ["once"], ["h"], []]
    assert {(call.model, call.record.body) for call in raindrop_calls} == {("gpt-realtime", None)}


def test_speech_starts_a_response_and_only_its_transcript_is_kept(realtime, raindrop_calls):
    with gpt(realtime).realtime.connect(model="gpt-realtime") as connection:
        connection.send(update(tools=tools("f")))
        connection.input_audio_buffer.append(audio=AUDIO)
        read(connection, "response.done")
        spoken = {"type": "message", "role": "user", "content": [{"type": "input_audio", "audio": AUDIO}]}
        connection.send(respond(conversation="none", input=[spoken], tools=tools("aside")))
        read(connection, "response.done")
    assert_equal_to_the_wire(raindrop_calls, realtime)
    assert "Is it raining?" in raindrop_calls[0].attributes["gen_ai.input.messages"]


def test_a_refused_update_or_override_changes_no_later_list(realtime, raindrop_calls):
    with gpt(realtime).realtime.connect(model="gpt-realtime") as connection:
        connection.send(update(tools=tools("f")))
        read(connection, "session.updated")
        realtime.instead = [[error(param="session.tools[0]")], [error(param="response.tools[0]")]]
        for frame in (update(tools=tools("bad")), respond(tools=tools("worse")), respond()):
            connection.send(frame)
        read(connection, "response.done")
    assert [call.tool_names for call in raindrop_calls] == [["worse"], ["f"]]
    assert column(raindrop_calls, OUTCOME) == ["failed", "complete"]


def test_a_response_that_may_answer_either_of_two_requests_has_no_list(realtime, raindrop_calls):
    with gpt(realtime).realtime.connect(model="gpt-realtime") as connection:
        realtime.instead = [[error()]]
        connection.send(respond(tools=tools("maybe")))
        read(connection, "error")
        connection.input_audio_buffer.append(audio=AUDIO)
        read(connection, "response.done")
    assert column(raindrop_calls, UNKNOWN) == ["openai.realtime_unmatched"]


def test_a_request_whose_answer_is_never_read_has_no_stale_list(realtime, raindrop_calls):
    with gpt(realtime).realtime.connect(model="gpt-realtime") as connection:
        read(connection, "session.created")
        connection.send(update(tools=tools("f"))), connection.send(respond())
    assert column(raindrop_calls, UNKNOWN) == ["openai.realtime_session_not_seen"]
    assert column(raindrop_calls, OUTCOME) == ["incomplete"]


def test_an_interrupted_response_is_cancelled_and_an_mcp_token_is_redacted(realtime, raindrop_calls):
    server = {"type": "mcp", "server_label": "shop", "server_url": "https://shop.example", "authorization": "t0ken"}
    with gpt(realtime).realtime.connect(model="gpt-realtime") as connection:
        connection.send(update(tools=[server]))
        read(connection, "session.updated")
        realtime.instead = [realtime.events({}, "cancelled")]
        connection.send(respond())
        read(connection, "response.done")
    (call,) = raindrop_calls
    assert (call.attributes[OUTCOME], call.tools[0].args["authorization"]) == ("cancelled", "[redacted]")


# Gemini Live


async def test_a_turn_ends_at_its_tool_calls_and_speech_is_kept_as_its_transcript(live, raindrop_calls):
    await atalk_live(live, pause=0.05)
    asked, answered, spoken = raindrop_calls
    assert answered.record.start_ns - asked.record.end_ns >= 0.05e9
    assert "tool_call_response" in answered.attributes["gen_ai.input.messages"]
    assert "Is it raining?" in spoken.attributes["gen_ai.input.messages"]
    assert (spoken.model, spoken.attributes["gen_ai.usage.output_tokens"]) == ("gemini-live", 7)
    assert "Be brief" in spoken.attributes["gen_ai.system_instructions"]


async def test_a_context_update_changes_the_tools_of_later_turns(live, raindrop_calls):
    client = gemini(live, vertexai=True)
    async with client.aio.live.connect(model="gemini-live", config={"tools": declarations("f")}) as session:
        for change in ({"system_instruction": "Be brief"}, {"tools": declarations("g")}, {"tools": []}):
            await session.send_context_update(**change)
            await session.send_realtime_input(text="Hi")
            await turn(session)
    assert_equal_to_the_wire(raindrop_calls, live)
    assert [call.tool_names for call in raindrop_calls] == [["f"], ["g"], []]


async def test_a_refused_setup_is_a_failed_call(live, raindrop_calls):
    live.instead = [[None]]
    with pytest.raises(genai.errors.APIError):
        await atalk_live(live)
    assert (column(raindrop_calls, OUTCOME), raindrop_calls[0].tool_names) == (["failed"], ["f", "g"])


# Frameworks that hold a session of their own


async def test_a_realtime_agent_of_openai_agents(realtime, raindrop_calls):
    agents = pytest.importorskip("agents.realtime")
    tool = pytest.importorskip("agents").function_tool(lambda: "done", name_override="f")
    runner = agents.RealtimeRunner(agents.RealtimeAgent("desk", tools=[tool]), config={"tracing_disabled": True})
    address = {"url": realtime.url.replace("http", "ws") + "/v1/realtime", "api_key": KEY}
    async with await runner.run(model_config=address) as session:
        await session.send_message("Hi")
        async for event in session:
            if event.type == "agent_end":
                break
    assert (raindrop_calls[0].tool_names, raindrop_calls[0].called) == (["f"], ["f"])


async def test_run_live_of_google_adk(live, raindrop_calls):
    adk = pytest.importorskip("google.adk")
    runners, agents = pytest.importorskip("google.adk.runners"), pytest.importorskip("google.adk.agents")

    class OnLoopback(pytest.importorskip("google.adk.models").Gemini):
        api_client = _live_api_client = property(lambda self: gemini(live))

    def f(a: str) -> str:
        """Does it."""
        return "done"

    runner = runners.InMemoryRunner(adk.Agent(name="desk", model=OnLoopback(model="gemini-live"), tools=[f]))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u7")
    (queue := agents.LiveRequestQueue()).send_content(genai.types.UserContent("Hi"))
    async with aclosing(runner.run_live(user_id="u7", session_id=session.id, live_request_queue=queue)) as events:
        async for event in events:
            if event.turn_complete:
                break
    assert_equal_to_the_wire(raindrop_calls, live)
    assert raindrop_calls[0].tool_names == ["f"]
