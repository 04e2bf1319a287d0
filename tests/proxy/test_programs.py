"""Real programs in other languages, unchanged, against the loopback provider."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.provider import Call
from support.proxy import environment, function_tools, recorded, run

NODE = Path(__file__).with_name("node")
SETTINGS = {
    "OPENAI_API_KEY": "test",
    "ANTHROPIC_API_KEY": "test",
    "MASTRA_TELEMETRY_DISABLED": "1",
    "MASTRA_OFFLINE": "true",
    "MASTRA_AUTO_REFRESH_PROVIDERS": "false",
}

needs_node = pytest.mark.skipif(
    not (shutil.which("node") and (NODE / "node_modules").is_dir()),
    reason="run `npm install --ignore-scripts` in tests/proxy/node",
)


@pytest.fixture
def settings(provider):
    """The model looks an order up, then answers."""
    provider.default = lambda request: "It has shipped" if b"shipped" in request.body else Call("lookup", {"order": 7})
    return {**SETTINGS, "ANTHROPIC_BASE_URL": f"{provider.url}/v1"}  # these libraries take /v1 to be in the variable


def node(program, *preloads):
    return ["node", *(f"--import={(NODE / each).as_uri()}" for each in ("loopback.mjs", *preloads)), NODE / program]


@needs_node
@pytest.mark.parametrize(
    ("program", "formats", "lists"),
    [
        ("vercel.mjs", ["openai-responses", "openai-chat", "anthropic"], [["lookup"], ["lookup", "refund"]]),
        ("mastra.mjs", ["openai-responses", "anthropic"], [["lookup"], ["lookup"]]),
    ],
)
def test_a_node_program_through_the_proxy(provider, settings, tmp_path, program, formats, lists):
    result = run(provider, tmp_path, "--", *node(program), **settings)
    assert (result.returncode, result.stdout) == (0, "It has shipped\n" * len(formats)), result.stderr
    calls = recorded(tmp_path)
    assert [function_tools(call) for call in calls] == [request.tools for request in provider.requests]
    assert [(call.format, call.tools) for call in calls] == [(name, tools) for name in formats for tools in lists]
    assert [call.called for call in calls] == [["lookup"], []] * len(formats)
    assert {(call.capture, call.outcome) for call in calls} == {("exact", "complete")}


@needs_node
@pytest.mark.parametrize("integration", ["OpenTelemetry", "LegacyOpenTelemetry"])
def test_the_vercel_ai_sdks_own_telemetry_shows_its_tools(provider, settings, tmp_path, integration):
    env = environment(provider, tmp_path, **settings, INTEGRATION=integration)
    command = [sys.executable, "-m", "raindrop_playground", "ui", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as ui:
        try:
            env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://{urlsplit(ui.stdout.readline()).netloc}"
            subprocess.run(node("vercel.mjs", "telemetry.mjs"), env=env, check=True)
        finally:
            ui.terminate()
    calls = recorded(tmp_path)
    assert [function_tools(call) for call in calls] == [request.tools for request in provider.requests]
    assert [(call.capture, call.called) for call in calls] == [("mirrored", ["lookup"]), ("mirrored", [])] * 3
    assert [call.provider for call in calls] == ["openai"] * 4 + ["anthropic"] * 2


def test_the_claude_agent_sdks_bundled_cli_through_the_proxy(provider, tmp_path):
    sdk = importlib.util.find_spec("claude_agent_sdk") or pytest.skip("claude-agent-sdk is not installed")
    (notes := tmp_path / "notes.txt").write_text("Order 7 has shipped")
    provider.default = lambda request: (
        "It has shipped" if b"7 has shipped" in request.body else Call("Read", {"file_path": str(notes)})
    )
    key = "sk-ant-test-0123456789abcdef"
    command = [Path(sdk.origin).with_name("_bundled") / "claude", "--print", "Where is order 7?", "--max-turns", "3"]
    result = run(provider, tmp_path, *command, ANTHROPIC_API_KEY=key, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")

    assert (result.returncode, result.stdout) == (0, "It has shipped\n"), result.stderr
    calls, sent = recorded(tmp_path), [request for request in provider.requests if request.format]
    assert [function_tools(call) for call in calls] == [request.tools for request in sent]
    assert [call.called for call in calls] == [["Read"], []]
    assert {"Read", "Bash"} <= set(calls[0].tools)
    assert sent[0].headers["x-api-key"] == key
    assert not any(key.encode() in file.read_bytes() for file in tmp_path.glob("traces.db*"))
