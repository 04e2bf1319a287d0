"""What `raindrop.testing` offers a user's own tests."""

import subprocess
import sys

import pytest

import raindrop
from raindrop.testing import ToolCall, assert_tools_snapshot
from support.core import ask, chat_client, spec
from support.provider import Call


def test_tool_calls_have_their_arguments(provider, raindrop_calls):
    provider.script(Call("refund", {"order": 7}), "Done")
    with chat_client(provider) as client:
        first = ask(client, "refund")
        ask(client, "refund")
    [made] = raindrop_calls[0].tool_calls
    assert (made, made.id) == (ToolCall("refund", {"order": 7}), first.choices[0].message.tool_calls[0].id)
    assert raindrop_calls[1].tool_calls == []


def test_what_is_withheld_cannot_pass_for_empty(provider, raindrop_calls, monkeypatch, tmp_path):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    provider.script(Call("refund", {"order": 7}))
    with chat_client(provider) as client:
        ask(client, "refund")
    assert raindrop_calls[0].tool_calls is None
    with pytest.raises(AssertionError, match=r"unknown \(withheld\)"):
        assert_tools_snapshot(raindrop_calls[0], tmp_path / "tools.json", update=True)
    assert list(tmp_path.iterdir()) == []


def test_a_snapshot_is_a_tool_file_and_fails_with_the_diff(provider, raindrop_calls, monkeypatch, tmp_path):
    with chat_client(provider) as client:
        ask(client, tools=[spec("refund", "Rembourse é"), spec("find")])
        ask(client, tools=[spec("refund", "Rembourse é", order={"type": "integer"})])
    first, second = raindrop_calls
    path = tmp_path / "new" / "tools.json"
    with pytest.raises(AssertionError, match="there is no snapshot"):
        assert_tools_snapshot(first, path)
    with monkeypatch.context() as patch:
        patch.setenv("RAINDROP_UPDATE_SNAPSHOTS", "1")
        assert_tools_snapshot(first, path)
    assert list(raindrop.tools.load(path)) == first.tools

    path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert_tools_snapshot(first, path)
    with pytest.raises(AssertionError, match=r"- find\n~ refund\n.* added /inputSchema/properties/order"):
        assert_tools_snapshot(second, path)
    path.write_text("<<<<<<< HEAD")
    with pytest.raises(AssertionError, match="is no snapshot of tools"):
        assert_tools_snapshot(first, path)


USERS_TEST = """
import pytest
from raindrop.records.record import SpanRecord
from raindrop.testing import Call
from raindrop.tools.model import Tool, ToolList

@pytest.mark.parametrize("name", ["a/b", "a:b"])
def test_agent(raindrop_snapshot, name):
    for tool in (name, "SECOND"):
        tools = ToolList([Tool(type="function", name=tool)])
        span = SpanRecord(name="", trace_id=1, span_id=1, start_ns=0, end_ns=0, attributes={}, tools=tools)
        raindrop_snapshot(Call(span))
"""


def test_the_fixture_and_its_update_flag(tmp_path):
    def run(second, *options):
        (tmp_path / "test_agent.py").write_text(USERS_TEST.replace("SECOND", second))
        command = [sys.executable, "-B", "-m", "pytest", "--disable-plugin-autoload", "-p", "raindrop.pytest_plugin"]
        return subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)

    assert run("find", "--raindrop-update").returncode == 0
    assert len(list(tmp_path.glob("tool_snapshots/test_agent/*.json"))) == 4
    assert run("find").returncode == 0
    changed = run("search")
    assert (changed.returncode, "+ search" in changed.stdout, "- find" in changed.stdout) == (1, True, True)
