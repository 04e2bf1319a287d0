"""The server's side of the playground."""

import runpy
import socket
from pathlib import Path

import httpx
import msgspec
import pytest

from raindrop_playground import replay
from support.provider import Call, Error, Hangup
from support.replays import drafted, point_at, sent
from support.viewer import viewer

CLIENTS = ["openai", "anthropic", "bedrock", "gemini", "vertex", "ollama"]


@pytest.fixture
def silent(monkeypatch):
    """Every provider is a server that takes requests and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        point_at(monkeypatch, f"http://127.0.0.1:{server.getsockname()[1]}")
        yield server


def accept_request(server):
    connection, _ = server.accept()
    connection.settimeout(20)
    assert connection.recv(4) == b"POST"
    return connection


def is_closed(connection):
    with connection:
        try:
            while connection.recv(65536):
                pass
        except TimeoutError:
            return False
    return True


@pytest.mark.parametrize("name", CLIENTS)
def test_cancelling_closes_the_connection_to_a_provider_that_hangs(store, silent, name):
    draft = msgspec.structs.replace(drafted(store, "openai"), provider=name)
    run = replay.send(store, replay.prepare(store, draft))
    connection = accept_request(silent)
    run.cancel()
    assert (is_closed(connection), run.wait()["outcome"]) == (True, "cancelled")


def test_a_page_that_stops_listening_closes_the_providers_connections(store, silent):
    draft = msgspec.json.encode(drafted(store, "openai"))
    with viewer(store.location) as server:
        headers = server.headers | {"content-type": "application/json"}
        with httpx.stream("POST", f"{server.origin}/api/replay?repeat=2", content=draft, headers=headers, timeout=60):
            connections = [accept_request(silent) for _ in range(2)]
        assert [is_closed(each) for each in connections] == [True, True]


@pytest.mark.parametrize("name", CLIENTS)
def test_a_failure_says_whether_the_request_was_sent(store, provider, name):
    prepared = replay.prepare(store, msgspec.structs.replace(drafted(store, "openai"), provider=name))
    provider.script(Hangup(), Error(500))
    runs = [replay.send(store, prepared).wait() for _ in range(2)]
    provider.close()
    runs.append(replay.send(store, prepared).wait())
    assert [(done["outcome"], done["sent"]) for done in runs] == [("failed", True), ("failed", True), ("failed", False)]


def test_replays_are_grouped_by_variant_and_all_are_listed(store, provider):
    draft = drafted(store, "openai")
    first = store.record(sent(store, draft, stream=False)["id"])
    store.write(msgspec.structs.replace(first, span_id=number) for number in range(1, 120))
    sent(store, draft)
    draft.provider, draft.model, draft.tools = "anthropic", "claude", draft.tools[1:]
    provider.script(Call("refund"), Error(500))
    for _ in range(2):
        replay.send(store, replay.prepare(store, draft)).wait()
    moved, same = replay.variants(store, draft.source)
    assert (same.changes, same.tally, len(same.runs)) == ([], {"(no tool)": 121}, 121)
    assert moved.changes == ["provider: anthropic", "model: claude", "tools: -lookup", "parameters: temperature"]
    assert moved.tally == {"refund": 1, "(failed)": 1}


def test_the_examples_provider_streams_converse(store, monkeypatch):
    import boto3

    scripted = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "scripted_provider.py"))
    draft = drafted(store, "bedrock")
    draft.messages = draft.messages[:1]
    with scripted["serve"]() as url:
        point_at(monkeypatch, url)
        assert sent(store, draft)["message"]["parts"][0]["arguments"] == {"order_id": 1}
        client = boto3.Session(region_name="us-east-1").client("bedrock-runtime")
        stream = client.converse_stream(modelId="m", messages=[{"role": "user", "content": [{"text": "Hi"}]}])["stream"]
        assert list(stream)[1]["contentBlockDelta"]["delta"] == {"text": "Which order is this about?"}
