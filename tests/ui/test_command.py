import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from typer.testing import CliRunner

from raindrop_playground.cli.app import app
from support.viewer import viewer

TEXT = {"type": "text", "content": "Hi"}


def test_it_takes_spans_from_the_stock_exporter_and_serves_them(tmp_path):
    with viewer(tmp_path / "new" / "traces.db", RAINDROP_UI_TOKEN="mine") as ui:
        assert ui.url == f"http://127.0.0.1:{httpx.URL(ui.url).port}/?token=mine"
        tracing = TracerProvider(shutdown_on_exit=False)
        exporter = OTLPSpanExporter(ui.origin + "/v1/traces", compression=Compression.Gzip)
        tracing.add_span_processor(SimpleSpanProcessor(exporter))
        attributes = {"gen_ai.request.model": "m", "ai.prompt.tools": []}
        tracing.get_tracer("app").start_span("chat", attributes=attributes).end()
        tracing.shutdown()
        [call] = httpx.get(ui.origin + "/api/calls", headers=ui.headers).json()["items"]
        assert (call["model"], call["tools"]) == ("m", [])


def test_under_another_name_ingest_needs_the_token(tmp_path):
    with viewer(tmp_path / "traces.db", "--allow-host", "traces.example") as ui:
        named = {"Host": "traces.example"}
        assert httpx.post(ui.origin + "/v1/traces", json={}, headers=named).status_code == 401
        assert httpx.post(ui.origin + "/v1/traces", json={}, headers=named | ui.headers).status_code == 200


@pytest.mark.parametrize(("content", "cause"), [(b"", "is in use"), (b"name,age\n" * 50, "traces.db")])
def test_what_stops_it_starting_is_one_line(tmp_path, content, cause):
    (db := tmp_path / "traces.db").write_bytes(content)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(app, ["ui", "--db", str(db), "--port", str(taken.getsockname()[1])])
    assert result.exit_code == 2
    [line] = result.stderr.splitlines()
    assert cause in line


def test_starting_imports_no_provider_sdk():
    code = "import sys, raindrop_playground.server.app; print({'openai', 'anthropic', 'boto3'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_key_env_pairs_each_variable_with_its_url(tmp_path, provider):
    lab, other = provider.url + "/lab=1/v1", provider.url + "/v1"
    draft = {"provider": "compatible", "model": "m", "messages": [{"role": "user", "parts": [TEXT]}]}
    options = "--key-env", f"LAB_KEY={lab}/", "--key-env", f"OTHER_KEY={other}"
    with viewer(tmp_path / "traces.db", *options, LAB_KEY="lab", OTHER_KEY="other") as ui:
        for name, url, status in [("LAB_KEY", lab, 200), ("LAB_KEY", other, 403), ("OTHER_KEY", other + "/", 200)]:
            body = draft | {"key_env": name, "base_url": url}
            assert httpx.post(ui.origin + "/api/replay", json=body, headers=ui.headers).status_code == status
    assert [each.headers["authorization"] for each in provider.requests] == ["Bearer lab", "Bearer other"]


@pytest.mark.parametrize(
    "given", ["", "KEY", "KEY=", "=http://127.0.0.1", "KEY=127.0.0.1:8080", "KEY=http://", "sk-secret=http://127.0.0.1"]
)
def test_a_bad_key_env_gets_one_line_that_does_not_repeat_it(tmp_path, given):
    result = CliRunner().invoke(app, ["ui", "--db", str(tmp_path), "--key-env", given])
    [line] = result.stderr.splitlines()
    assert (result.exit_code, "--key-env takes NAME=URL" in line, "secret" in line) == (2, True, False)


def test_a_post_that_is_abandoned_mid_body_is_no_error(tmp_path, capfd):
    with viewer(tmp_path / "traces.db") as ui:
        for path in ("/v1/traces", "/api/replay/prepare"):
            with closing(HTTPConnection(ui.origin.removeprefix("http://"), timeout=30)) as connection:
                headers = {"Content-Type": "application/json", "Content-Length": "100", "Expect": "100-continue"}
                connection.request("POST", path, b"{", ui.headers | headers)
                assert b"100 Continue" in connection.sock.recv(100)  # the server has begun to read the body
        assert httpx.get(ui.origin + "/api/calls", headers=ui.headers).json()["items"] == []
    assert "Traceback" not in capfd.readouterr().err
