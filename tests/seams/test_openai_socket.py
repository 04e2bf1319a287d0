"""Responses over a WebSocket, against a loopback server."""

import json
import threading

import openai
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from support import spelling
from support.contract import OUTCOME, only
from support.oracle import function_tools, recorded_tools
from support.provider import Call, Reply
from support.sdks import function


def create(tool, **fields):
    return {
        "type": "response.create",
        "model": "m",
        "input": "Hi",
        "tools": [{"type": "function", **function(tool)}],
    } | fields


def events_for(request):
    """The answer calls the request's one tool."""
    name = request["tools"][0]["name"]
    _, events = spelling.SPEAKERS["openai-responses"](Reply(calls=[Call(name)], id=f"resp_{name}"), "m", request)
    return [event | {key: request[key] for key in request.keys() & {"stream_id"}} for event in events]


@pytest.fixture
def server():
    """Takes `server.expect` frames, sends `server.answer(frames)`, and waits unless `server.hang_up` is set."""

    def handle(connection):
        running.frames += [json.loads(connection.recv()) for _ in range(running.expect)]
        for event in running.answer(running.frames):
            connection.send(json.dumps(event))
        if not running.hang_up:
            list(connection)

    with serve(handle, "127.0.0.1", 0) as running:
        running.frames, running.expect, running.hang_up = [], 1, False
        running.answer = lambda frames: [event for frame in frames for event in events_for(frame)]
        running.url = f"http://127.0.0.1:{running.socket.getsockname()[1]}/v1"
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running


def read(connection, endings):
    while endings:
        endings -= connection.recv().type in ("response.completed", "error")


def told(calls):
    return [(call.tool_names, call.called, call.attributes[OUTCOME]) for call in calls]


@pytest.mark.parametrize("beta", [False, True])
def test_each_frame_is_a_call_even_one_queued_before_connecting(server, raindrop_calls, beta):
    server.expect = 3
    client = openai.OpenAI(base_url=server.url)
    manager = (client.beta if beta else client).responses.connect()
    manager.send(create("queued"))
    with manager as connection:
        connection.send(create("warm_up", generate=False))
        connection.send(create("sent"))
        read(connection, 3)
    assert told(raindrop_calls) == [([name], [name], "complete") for name in ("queued", "sent")]
    assert server.frames == [create("queued"), create("warm_up", generate=False), create("sent")]
    call = raindrop_calls[1]
    assert recorded_tools(call.attributes) == function_tools(server.frames[2])
    assert (call.attributes["gen_ai.usage.input_tokens"], call.attributes["url.path"]) == (11, "/v1/responses")
    assert json.loads(call.record.body).keys() == {"model", "input", "tools", "stream"}


async def test_interleaved_lanes_keep_their_own_answers(server, raindrop_calls):
    server.expect = 2
    server.answer = lambda frames: [e for pair in zip(*map(events_for, frames[::-1]), strict=True) for e in pair]
    async with openai.AsyncOpenAI(base_url=server.url).responses.connect() as connection:
        for name in ("left", "right"):
            await connection.send(create(name, stream_id=name))
        while len(raindrop_calls) < 2:
            await connection.recv()
    assert told(raindrop_calls) == [([name], [name], "complete") for name in ("right", "left")]


def test_a_refused_frame_fails_alone_and_an_unread_one_ends_at_close(server, raindrop_calls):
    refusal = {"type": "error", "status": 400, "error": {"type": "invalid_request_error", "message": "No"}}
    server.expect, server.answer = 3, lambda frames: [refusal, *events_for(frames[1])]
    with openai.OpenAI(base_url=server.url).responses.connect() as connection:
        for name in ("bad", "good", "unread"):
            connection.send(create(name))
        read(connection, 2)
    expected = [(["bad"], [], "failed"), (["good"], ["good"], "complete"), (["unread"], [], "incomplete")]
    assert told(raindrop_calls) == expected


def test_a_lost_socket_fails_its_open_calls(server, raindrop_calls):
    server.hang_up, server.answer = True, lambda frames: events_for(frames[0])[:1]
    with openai.OpenAI(base_url=server.url).responses.connect() as connection:
        connection.send(create("f"))
        with pytest.raises(ConnectionClosed):
            read(connection, 1)
    assert only(told(raindrop_calls)) == (["f"], [], "failed")
