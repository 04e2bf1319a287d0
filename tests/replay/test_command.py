"""`raindrop replay`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from raindrop_playground.cli.replay import replay
from support.data import ROOT, exchanges, needs_data
from support.provider import Call, Error, Provider, Reply
from support.replays import CONVERSATIONS, ORDER, record

app = typer.Typer()
app.command()(replay)


def run(*arguments, **options):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False, **options)


@needs_data
@pytest.mark.parametrize(
    "file", ["openai-chat", "openai-responses", "anthropic", "bedrock-converse", "bedrock-invoke", "gemini", "ollama"]
)
def test_a_dry_run_prints_every_recorded_body(store, provider, file):
    credentials = {
        "openai-responses:25": {"headers": {"custom-header-key": "[redacted]"}},
        "openai-responses:26": {"authorization": "[redacted]"},
    }
    for exchange in exchanges(file):
        result = run(record(store, exchange["url_path"], exchange["request"]), "--dry-run")
        if exchange["id"] == "openai-responses:24":
            exchange["request"]["tools"][-1]["server_url"] = "https://gitmcp.io/[redacted]~81f4/[redacted]"
        if exchange["id"] in credentials:
            exchange["request"]["tools"][0].update(credentials[exchange["id"]])
        assert (result.exit_code, "loss:" in result.stderr) == (0, False), (exchange["id"], result.stderr)
        assert json.dumps(json.loads(result.stdout)) == json.dumps(exchange["request"]), exchange["id"]
    assert provider.requests == []


def test_the_installed_command(store, provider):
    source = record(store, "openai", CONVERSATIONS["openai"])
    provider.script(Call("refund", {"order": 1}))
    command = [Path(sys.executable).with_name("raindrop"), "replay", "last", "--json"]
    [done] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert provider.last.json == CONVERSATIONS["openai"]
    assert (done["called"], store.call(done["id"]).replay_of) == (["refund"], source)
    assert [tool.called for tool in store.tools().tools] == [0, 0]


def test_repeats_are_counted_and_last_is_never_a_replay(store, provider):
    source = record(store, "openai", CONVERSATIONS["openai"])
    provider.script(Call("refund", {"order": 1}), Reply("No\x1b[2J"), Call("refund", {"order": 2}))
    result = run("last", "--provider", "gemini", "--model", "gemini-3-pro", "--without", "lookup", "--repeat", "3")
    assert result.stdout.splitlines()[-2:] == ["2/3  refund", "1/3  (no tool)"]
    assert 'refund({"order":2})' in result.stdout
    assert "\x1b" not in result.stdout
    assert "loss: These fields of the recorded request are left out: metadata." in result.stderr
    assert [request.tool_names for request in provider.requests] == [["refund"]] * 3
    assert json.loads(run("last", "--dry-run").stdout) == CONVERSATIONS["openai"]
    assert len(store.call(source).replays) == 3


def test_tools_from_a_file_and_a_choice(store, provider):
    source = record(store, "anthropic", CONVERSATIONS["anthropic"])
    listed = json.dumps({"tools": [{"name": "cancel", "inputSchema": ORDER}]})
    assert run(source[:8], "--tools", "-", "--choice", "cancel", "--set", "thinking=null", input=listed).exit_code == 0
    changed = {"tools": [{"name": "cancel", "input_schema": ORDER}], "tool_choice": {"type": "tool", "name": "cancel"}}
    assert (
        provider.last.json | {"thinking": CONVERSATIONS["anthropic"]["thinking"]}
        == CONVERSATIONS["anthropic"] | changed
    )


@pytest.mark.parametrize("shape", ["openai", "anthropic", "bedrock", "gemini"])
def test_loose_tools_from_a_file_do_not_turn_strict_in_responses(store, shape):
    source = record(store, "openai-responses", CONVERSATIONS["openai-responses"])
    result = run(source, "--tools", "-", "--without", "lookup", "--dry-run", input=json.dumps(CONVERSATIONS[shape]))
    assert [(tool["name"], tool["strict"]) for tool in json.loads(result.stdout)["tools"]] == [("refund", False)]


@pytest.mark.parametrize("shape", ["openai", "anthropic", "bedrock", "gemini"])
def test_tools_come_from_another_call(store, shape):
    other = record(store, shape, CONVERSATIONS[shape])
    source = record(store, "openai-responses", {"model": "m", "input": "Hi"})
    sent = json.loads(run(source, "--tools", other[:8], "--dry-run").stdout)["tools"]
    assert {tool["name"]: tool["strict"] for tool in sent} == {"lookup": False, "refund": False}


def test_one_page_of_a_servers_tools_is_said_to_be_so(store):
    listed = json.dumps({"tools": [{"name": "cancel", "inputSchema": ORDER}], "nextCursor": "2"})
    result = run(record(store, "openai", CONVERSATIONS["openai"]), "--tools", "-", "--dry-run", input=listed)
    assert "one page of a longer list" in result.stderr


@pytest.mark.parametrize("write", [json.dumps, lambda tools: "\n".join(map(json.dumps, tools))])
def test_a_credential_comes_from_the_tools_file(store, provider, write):
    tools = [{"type": "mcp", "server_label": label, "authorization": f"{label}-token"} for label in ("shop", "crm")]
    body = {"model": "m", "input": "Hi", "tools": tools}
    source = record(store, "openai-responses", body)
    assert run(source).exit_code == 2
    assert run(source, "--tools", "-", input=write(tools)).exit_code == 0
    assert [request.json for request in provider.requests] == [body]


def test_the_options_of_a_change_combine(store, tmp_path):
    files = {
        "--edit": json.dumps({"name": "lookup", "description": "Find", "input_schema": ORDER}),
        "--add": json.dumps(
            [{"name": "cancel", "inputSchema": {"type": "object", "properties": {"a": {"type": "array"}}}}]
        ),
        "--system": "\ufeffBe kind\r\nand quick\r\n",
    }
    arguments = [record(store, "openai", CONVERSATIONS["openai"]), "--rename", "lookup=find", "--without", "refund"]
    for option, text in files.items():
        (tmp_path / option).write_bytes(text.encode())
        arguments += [option, str(tmp_path / option)]
    assert "Give --repair" in run(*arguments).stderr
    result = run(*arguments, "--repair", "--dry-run")
    body = json.loads(result.stdout)
    find, cancel = (tool["function"] for tool in body["tools"])
    assert (find["name"], find["description"], "items" in cancel["parameters"]["properties"]["a"]) == (
        "find",
        "Find",
        True,
    )
    assert body["messages"][0] == {"role": "developer", "content": "Be kind\nand quick"}
    assert "loss: cancel: repaired" in result.stderr


def test_another_base_url_with_its_own_key(store, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "lab")
    with Provider() as lab:
        run(record(store, "openai", CONVERSATIONS["openai"]), "--base-url", lab.url, "--key-env", "LAB_KEY")
    assert lab.last.headers["authorization"] == "Bearer lab"


def test_a_call_to_a_private_server_does_not_go_to_the_public_one_unasked(store, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setattr("raindrop_playground.replay.runs.transmit", None)
    result = run(record(store, "openai", CONVERSATIONS["openai"], host="127.0.0.1"))
    assert result.exit_code == 2
    assert "This call went to 127.0.0.1" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--without", "absent"], "no such tool"),
        (["--rename", "absent=other"], "no such tool"),
        (["--rename", "lookup"], "OLD=NEW"),
        (["--system", "absent.txt"], "No such file"),
        (["--add", "last"], "already has lookup, refund"),
        (["--tools", "-", "--system", "-"], "only one file"),
        (["--choice", "absent"], "not among the tools"),
        (["--provider", "absent"], "Choose one of"),
        (["--provider", "compatible"], "Give a base URL"),
        (["--set", 'conversation="c"'], "--allow-side-effects"),
        (["--set", "user=ann"], "must be JSON"),
        (["--set", "=1"], "KEY=VALUE"),
        (["--tools", "-"], "empty"),
    ],
)
def test_a_refusal_sends_nothing(store, provider, arguments, message):
    result = run(record(store, "openai", CONVERSATIONS["openai"]), *arguments)
    assert (result.exit_code, result.stdout, provider.requests) == (2, "", [])
    assert message in result.stderr


def test_a_providers_error_is_shown_and_stored(store, provider):
    provider.default = Error(429, "Slow down")
    result = run(record(store, "anthropic", CONVERSATIONS["anthropic"]))
    assert (result.exit_code, len(provider.requests)) == (1, 1)
    assert "Slow down" in result.stderr
    assert store.call("last", replays=True).outcome == "failed"


@pytest.mark.parametrize(("option", "kept"), [("--tools", []), ("--add", ["lookup", "refund"])])
def test_a_live_mcp_server_stands_for_a_file(store, tmp_path, monkeypatch, option, kept):
    monkeypatch.chdir(tmp_path)
    server = {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_listing_server.py"), "pages"]}
    Path("servers.json").write_text(json.dumps({"mcpServers": {"shop": server}}))
    source = record(store, "openai", CONVERSATIONS["openai"])
    body = json.loads(run(source, option, "mcp:shop", "--mcp-config", "servers.json", "--dry-run").stdout)
    assert [tool["function"]["name"] for tool in body["tools"]] == [*kept, "page0", "page1", "page2"]
