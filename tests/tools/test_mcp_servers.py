import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import uvicorn
from starlette.responses import Response
from typer.testing import CliRunner

from raindrop_playground.cli.app import app

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_listing_server.py")
SECRET = "s3cr3t-t0ken"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    behaviours = ("pages", "circles", "dies", "hangs")
    entries = {name: entry(name, env={"TOKEN": f"Bearer {SECRET}"}) for name in behaviours}
    write(".mcp.json", {"mcpServers": entries | {"absent": {"command": "./no-such-server"}, "empty": {}}})


def entry(*args, **more):
    return {"command": sys.executable, "args": [SERVER, *args], **more}


def write(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def run(*args):
    return CliRunner().invoke(app, args)


def listed(*args):
    result = run("convert", *args, "--to", "mcp")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def has_ended(behaviour):
    try:
        os.kill(int(Path(f"{behaviour}.pid").read_text()), 0)
    except ProcessLookupError:
        return True
    return False


def test_only_the_named_server_is_started_and_only_its_pages_are_asked_for():
    tools = listed("mcp:pages")
    assert [tool["name"] for tool in tools] == ["page0", "page1", "page2"]
    assert json.dumps(tools[0]["inputSchema"]["properties"]) == '{"z": {"default": null}, "a": {}}'
    assert [path.name for path in Path().glob("*.pid")] == ["pages.pid"]
    asked = set(Path("methods.log").read_text().split())
    assert asked <= {"server/discover", "initialize", "notifications/initialized", "tools/list"}
    assert has_ended("pages")


def test_a_saved_list_is_checked_against_the_live_one():
    write("saved.json", tools := listed("mcp:pages"))
    assert run("diff", "saved.json", "mcp:pages", "--exit-code").exit_code == 0
    write("saved.json", [*tools, {"name": "gone"}])
    assert run("diff", "saved.json", "mcp:pages", "--fail-on", "breaking").exit_code == 1
    assert run("check", "mcp:pages", "--for", "openai").exit_code == 0


def test_a_file_as_vs_code_users_write_it(monkeypatch, tmp_path):
    monkeypatch.setenv("MY_WORD", "typed")
    monkeypatch.setenv("OTHER", "set")
    written = entry("pages", "${env:OTHER}", "${UNSET:-fallback}", "${workspaceFolder}", 8080, "${input:my-word}")
    write(".env", "WORD='from a file'\n")
    body = json.dumps(written | {"type": "stdio", "envFile": "${workspaceFolder}/.env", "env": {"DEBUG": True}})
    write(".vscode/mcp.json", f'\ufeff{{\r\n // Ours\r\n "servers": {{"code": {body},}}, /* "inputs": [] */\r\n}}')
    assert listed("mcp:code")[0]["description"] == f"from a file set fallback {tmp_path} 8080 typed"
    monkeypatch.delenv("MY_WORD")
    assert "environment variable MY_WORD" in run("convert", "mcp:code", "--to", "mcp").stderr


def test_another_file_and_its_entries_for_this_project(tmp_path):
    write(
        "claude.json", {"mcpServers": {"own": {}}, "projects": {str(tmp_path): {"mcpServers": {"own": entry("pages")}}}}
    )
    assert len(listed("mcp:own", "--mcp-config", "claude.json")) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dies", "Its last output: cannot log in with [redacted]"),
        ("hangs", "did not list its tools in 1 s"),
        ("circles", "go round in a circle"),
        ("absent", "cannot start it: No such file or directory: ./no-such-server"),
        ("empty", "neither a command nor a url"),
        ("page", "no MCP server named 'page' in .mcp.json; choose from pages, circles"),
    ],
)
def test_a_server_that_fails_is_named_with_the_cause_and_ended(name, message, monkeypatch):
    monkeypatch.setenv("RAINDROP_MCP_TIMEOUT", "1" if name == "hangs" else "30")
    result = run("convert", f"mcp:{name}", "--to", "mcp")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert SECRET not in result.stderr
    assert all(has_ended(path.stem) for path in Path().glob("*.pid"))


def test_a_broken_file_is_not_quoted():
    write(".mcp.json", f'{{"mcpServers": {{\n"a": {{"env": {{"TOKEN": {SECRET}}}}}}}}}')
    assert run("check", "mcp:a", "--for", "openai").stderr == "error: .mcp.json is not valid JSON, at line 2\n"


def test_the_server_is_ended_when_the_command_is():
    command = [
        sys.executable,
        "-c",
        "from raindrop_playground.cli import main; main()",
        "convert",
        "mcp:hangs",
        "--to",
        "mcp",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not Path("hangs.pid").exists():
            time.sleep(0.05)
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert has_ended("hangs")


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
def test_the_sdks_own_server_over_http(path, monkeypatch):
    from mcp.server.mcpserver import MCPServer

    orders = MCPServer("orders")
    orders.tool(name="refund")(lambda order: order)
    inner = orders.sse_app() if path == "/sse" else orders.streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or SECRET.encode() in dict(scope["headers"]).get(b"authorization", b"")
        await (inner if allowed else Response(status_code=401))(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
            monkeypatch.setenv("KEY", SECRET)
            write(
                ".cursor/mcp.json",
                {"mcpServers": {"web": {"url": url, "headers": {"Authorization": "Bearer ${env:KEY}"}}}},
            )
            assert [tool["name"] for tool in listed("mcp:web")] == ["refund"]
            refused = run("convert", f"mcp:{url}?key={SECRET}", "--to", "mcp")
        finally:
            server.should_exit = True
            thread.join()
    assert refused.exit_code == 2
    assert "401" in refused.stderr
    assert SECRET not in refused.stderr
