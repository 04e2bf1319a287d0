"""What `show`, `why` and `replay` make of calls that were no single POST."""

import json
import ssl

import pytest
from typer.testing import CliRunner

import raindrop
from raindrop_playground.cli.app import app
from support.core import chat_client
from support.provider import Raw
from support.sdks import HELLO, anthropic_tool, function

anthropic = pytest.importorskip("anthropic")
genai = pytest.importorskip("google.genai")
sockets = pytest.importorskip("support.sockets")
connect = pytest.importorskip("websockets.sync.client").connect

TOOLS = [{"type": "function", **function()}]
DECLARED = [{"functionDeclarations": [{"name": "f"}]}]


def talk(server, path, frames, ending, **options):
    with server, connect(server.url.replace("http", "ws") + path, **options) as connection:
        for frame in frames:
            connection.send(json.dumps(frame))
        next(frame for frame in connection if ending in frame)


def responses_socket(provider):
    frame = {"type": "response.create", "stream_id": "a", "model": "m", "input": "Hello", "tools": TOOLS}
    talk(sockets.ResponsesServer(), "/v1/responses", [frame], "response.completed")


def realtime(provider):
    frames = [
        {"type": "session.update", "session": {"tools": TOOLS}},
        {"type": "conversation.item.create", "item": {"type": "message", **HELLO[0]}},
        {"type": "response.create"},
    ]
    talk(sockets.RealtimeServer(), "/v1/realtime", frames, "response.done")


def live(provider):
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    turn = {"turns": [{"role": "user", "parts": [{"text": "Hello"}]}], "turnComplete": True}
    frames = [{"setup": {"model": "models/gemini-live", "tools": DECLARED}}, {"clientContent": turn}]
    talk(sockets.LiveServer(), "/x.BidiGenerateContent", frames, "toolCall", ssl=trusting)


def background(provider):
    provider.script(Raw({"id": "resp_queued", "status": "queued", "output": []}))
    chat_client(provider).responses.create(model="m", input="Hello", tools=TOOLS, background=True)


def anthropic_batch(provider):
    provider.script(Raw({"id": "batch_1"}))
    params = {"model": "m", "max_tokens": 9, "messages": HELLO, "tools": [anthropic_tool()]}
    anthropic.Anthropic().messages.batches.create(requests=[{"custom_id": "a", "params": params}])


def gemini_batch(provider):
    provider.script(Raw({"name": "batch_1"}))
    client = genai.Client()
    client.batches.create(model="m", src=[{"contents": "Hello", "config": {"tools": DECLARED}}])


def run(*arguments, status=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def record(store, provider):
    def record(make):
        with raindrop.testing.capture() as calls:
            make(provider)
        store.write(calls.spans)

    return record


@pytest.mark.parametrize(
    ("make", "route"),
    [
        (responses_socket, "/v1/responses"),
        (background, "/v1/responses"),
        (anthropic_batch, "/v1/messages"),
        (gemini_batch, "/v1beta/models/m:generateContent"),
    ],
)
def test_it_is_replayed_as_an_ordinary_call(make, route, record, provider):
    record(make)
    assert json.loads(run("show", "last", "--json").stdout)["tools"] == ["f"]
    (done,) = json.loads(run("replay", "last", "--json").stdout)
    assert (done["outcome"], provider.last.route, provider.last.tool_names) == ("complete", route, ["f"])
    assert provider.last.json.keys().isdisjoint({"background", "type", "stream_id"})


@pytest.mark.parametrize("make", [background, anthropic_batch, gemini_batch])
def test_a_submitted_call_says_that_it_has_no_answer(make, record):
    record(make)
    assert "to be answered later" in run("show", "last").stdout
    assert "the answer was not recorded" in run("why", "f").stdout


@pytest.mark.parametrize("make", [realtime, live])
def test_a_live_turn_is_replayed_on_another_model_and_says_what_is_lost(make, record, provider):
    record(make)
    shown = json.loads(run("show", "last", "--json").stdout)
    assert (shown["tools"], shown["called"]) == (["f"], ["f"])
    assert "Name a model for text" in run("replay", "last", status=2).stderr and provider.requests == []
    assert "earlier turns" in run("replay", "last", "--model", "other").stderr
    assert provider.last.tool_names == ["f"] and b"Hello" in provider.last.body
