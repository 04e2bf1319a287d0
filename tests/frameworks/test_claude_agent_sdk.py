"""The SDK's real bundled CLI, with nothing in its environment but what it needs to reach a loopback provider."""

import asyncio
import os
import stat
import subprocess
import sys
import threading
from contextlib import aclosing
from pathlib import Path

import pytest

import raindrop
from raindrop_claude_agent_sdk import create_raindrop_claude_agent_sdk
from raindrop_claude_agent_sdk.bodies import BodyLog
from support.framework_contract import ANSWER, QUESTION, Spans, failed, spec
from support.provider import Call, Error, Reply

sdk = pytest.importorskip("claude_agent_sdk")

REFUND = "mcp__shop__refund"


@sdk.tool("refund", "Refund an order", {"order": int})
async def refund(arguments):
    return {"content": [{"type": "text", "text": "Refunded"}]}


@pytest.fixture
def options(provider, monkeypatch, tmp_path):
    for name in set(os.environ) - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    environment = {
        "ANTHROPIC_BASE_URL": provider.url,
        "ANTHROPIC_API_KEY": "test",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    servers = {"shop": sdk.create_sdk_mcp_server("shop", tools=[refund])}
    return sdk.ClaudeAgentOptions(
        cwd=tmp_path, model="claude-sonnet-4-5", env=environment, mcp_servers=servers, allowed_tools=[REFUND]
    )


@pytest.fixture
def folders(monkeypatch):
    """The folders that are made for bodies."""
    import tempfile

    made, make = [], tempfile.mkdtemp
    monkeypatch.setattr(
        tempfile, "mkdtemp", lambda *args, **kwargs: made.append(Path(make(*args, **kwargs))) or made[-1]
    )
    return made


async def test_a_wrapped_query_gives_lists_equal_to_the_wire(provider, collector, options, folders):
    # The CLI names a response's file after its request id, so the two must differ, as a real provider's do.
    provider.script(Reply("One moment", [Call(REFUND, {"order": 7})], headers={"request-id": "req_0"}), ANSWER)
    query = create_raindrop_claude_agent_sdk(api_key="key", endpoint=collector.url, user_id="u7").wrap(sdk.query)
    messages, modes = [], set()
    async for message in query(prompt=QUESTION, options=options):
        messages.append(message)
        modes |= {stat.S_IMODE(folder.stat().st_mode) for folder in folders if folder.exists()}
    spans = Spans(collector)
    spans.assert_one_run()
    spans.assert_equal_to_the_wire(provider)
    assert spans.lists[0] != messages[0].data["tools"]
    assert [span.attributes["gen_ai.usage.output_tokens"] for span in spans.models] == [7, 7]
    assert list(spans.models[0].attributes["raindrop.tools.called"]) == [REFUND]
    assert "Refunded" in spans.tool(REFUND).attributes["traceloop.entity.output"]
    assert [(event["ai_data"]["input"], event["ai_data"]["output"]) for event in collector.events] == [
        (QUESTION, ANSWER)
    ]
    assert (modes, [folder.exists() for folder in folders]) == ({0o700}, [False])
    assert "OTEL_LOG_RAW_API_BODIES" not in options.env


async def test_each_turn_of_a_client_is_a_run_that_is_whole_when_its_result_arrives(
    provider, collector, options, folders
):
    rd = create_raindrop_claude_agent_sdk(endpoint=collector.url)
    async with rd.wrap(sdk.ClaudeSDKClient(options), tools=[refund, spec("shown")]) as client:
        for turn in (1, 2):
            await client.query(QUESTION)
            assert [message async for message in client.receive_response()]
            spans = Spans(collector)
            assert (len(spans.roots), spans.lists) == (turn, [["refund", "shown"]] * turn)
            assert [path.name for path in folders[0].iterdir()] == ["index.jsonl"]
        with pytest.raises(ValueError, match="before it connects"):
            rd.wrap(client)
    assert spans.models[0].tools[0]["inputSchema"]["properties"] == {"order": {"type": "integer"}}


async def test_a_sub_agents_calls_are_under_its_tool_span(provider, collector, options):
    task = {
        "description": "Look",
        "prompt": "Look around",
        "subagent_type": "general-purpose",
        "run_in_background": False,
    }
    provider.script(Call("Agent", task), "Looked", ANSWER)
    raindrop.init(endpoint=collector.url)
    assert [message async for message in sdk.query(prompt=QUESTION, options=options)]
    spans = Spans(collector)
    spans.assert_equal_to_the_wire(provider)
    assert [spans.above(span) for span in spans.models] == [["agent"], ["tool", "agent"], ["agent"]]


async def test_with_content_off_no_file_is_made(provider, collector, options, folders):
    query = create_raindrop_claude_agent_sdk(endpoint=collector.url, capture_content=False).wrap(sdk.query)
    assert [message async for message in query(prompt=QUESTION, options=options)]
    assert (Spans(collector).lists, folders) == ([None], [])
    assert not any(QUESTION.encode() in request.body for request in collector.requests)


async def test_a_failed_request_keeps_its_list(provider, collector, options):
    provider.default = Error(401, "No such key")
    raindrop.init(endpoint=collector.url)
    async with sdk.ClaudeSDKClient(options) as client:
        await client.query(QUESTION)
        assert [message async for message in client.receive_response()][-1].is_error
    spans = Spans(collector)
    spans.assert_one_run()
    assert spans.lists == [provider.last.tool_names] and all(map(failed, spans))


async def test_an_abandoned_query_ends_every_span(provider, collector, options, folders):
    provider.script(Reply(hold=(hold := threading.Event())))
    raindrop.init(endpoint=collector.url)

    async def consume():
        async with aclosing(sdk.query(prompt=QUESTION, options=options)) as messages:
            return [message async for message in messages]

    running = asyncio.create_task(consume())
    while not provider.requests and not running.done():
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.1)
    running.cancel()
    hold.set()
    with pytest.raises(asyncio.CancelledError):
        await running
    spans = Spans(collector)
    spans.assert_one_run()
    spans.assert_equal_to_the_wire(provider)
    assert not folders[0].exists()


@pytest.mark.parametrize(("written", "last", "response"), [('{"id": "m"}', False, {"id": "m"}), ("{", True, None)])
def test_a_call_waits_for_a_response_that_is_still_being_written(written, last, response):
    log = BodyLog.open({})
    (log.folder / "a.request.json").write_text("{}")
    (log.folder / "index.jsonl").write_text('{"request_file": "a.request.json", "response_file": "a.response.json"}\n')
    log.collect(last=False)
    assert log.answered == []
    (log.folder / "a.response.json").write_text(written)
    log.collect(last=last)
    assert [each for _, _, each in log.answered] == [response]
    log.remove()


@pytest.fixture
def memory(monkeypatch, tmp_path):
    monkeypatch.setattr("raindrop_claude_agent_sdk.folders._MEMORY", str(tmp_path))
    return tmp_path


def test_the_next_run_clears_what_a_killed_host_left(memory):
    host = (
        f"from raindrop_claude_agent_sdk import folders; folders._MEMORY = {str(memory)!r}\n"
        "folder, remove = folders.create(); (folder / 'a.request.json').touch(); print(folder, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", host], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        folder = Path(process.stdout.readline().decode().strip())
        os.utime(folder, (0, 0))
        BodyLog.open({}).remove()
        assert os.listdir(folder) == ["a.request.json"]
        os.utime(folder)
        process.kill()
    BodyLog.open({}).remove()
    assert os.listdir(folder) == []
    os.utime(folder, (0, 0))
    BodyLog.open({}).remove()
    assert not folder.exists()


def test_the_next_run_leaves_open_logs_links_and_other_folders(memory):
    log = BodyLog.open({})
    (other := memory / "other").mkdir()
    (memory / "raindrop-claude-link").symlink_to(other)
    files = [log.folder / "a.request.json", other / "notes"]
    for file in files:
        file.touch()
    BodyLog.open({}).remove()
    assert all(file.exists() for file in files)
    log.remove()


async def test_a_clouds_service_is_named_as_the_provider(provider, raindrop_calls, options):
    options.env |= {
        "CLAUDE_CODE_USE_FOUNDRY": "1",
        "ANTHROPIC_FOUNDRY_BASE_URL": provider.url + "/anthropic",
        "ANTHROPIC_FOUNDRY_API_KEY": "test",
    }
    async for _ in sdk.query(prompt=QUESTION, options=options):
        pass
    assert provider.last.route == "/anthropic/v1/messages"
    assert {call.attributes["gen_ai.provider.name"] for call in raindrop_calls} == {"azure.ai.inference"}
