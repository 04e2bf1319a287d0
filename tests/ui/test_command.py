import socket
import subprocess
import sys

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from typer.testing import CliRunner

from raindrop_playground.cli.app import app
from support.viewer import viewer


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
