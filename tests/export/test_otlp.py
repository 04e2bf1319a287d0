import base64
import json
import shutil
import ssl
import subprocess
import time
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from raindrop.export.exporter import exporter_sink, readable
from raindrop.export.otlp import otlp_sink
from raindrop.export.protobuf import Encoder
from raindrop.tools.model import NO_TOOLS
from support.collector import Collector, decode
from support.records import record, tool_list


def send(sink, *records):
    for each in records or [record()]:
        sink.emit(each)
    return sink.flush(20)


VALUES = st.text() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.lists(st.text())


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.dictionaries(st.text(min_size=1), VALUES),
    st.none() | st.integers(0, 300),
    st.none() | st.integers(1, 2**64 - 1),
    st.none() | st.text(),
    st.booleans(),
)
def test_a_span_is_encoded_as_the_stock_encoder_would(attributes, tools, parent_id, error, client):
    tools = None if tools is None else tool_list(tools)
    span = record(attributes=attributes, tools=tools, parent_id=parent_id, error=error, client=client)
    (stock,) = decode(encode_spans([readable(span)]).SerializeToString())
    first, second = decode(Encoder({}, {}).request([span, span]))
    assert first.attributes == second.attributes == stock.attributes
    for field in ("trace_id", "span_id", "parent_span_id", "name", "kind", "status", "end_time_unix_nano"):
        assert getattr(first.proto, field) == getattr(stock.proto, field)


def test_no_tools_is_an_empty_array_and_unknown_is_absent(collector):
    assert send(otlp_sink(endpoint=collector.url), record(tools=NO_TOOLS), record())
    assert [span.attributes for span in collector.spans] == [{"ai.prompt.tools": []}, {}]


def test_odd_values_do_not_cost_the_span(collector):
    odd = {"half": "a\ud83e", "k\ud83e": 1, "huge": 2**70, "none": None}
    assert send(otlp_sink(endpoint=collector.url), record(attributes=odd))
    assert collector.spans[0].attributes == {"half": "a\\ud83e", "k\\ud83e": 1, "huge": str(2**70)}


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", "/v1/traces"),
        ("/", "/v1/traces"),
        ("/v1", "/v1/traces"),
        ("/prefix/v1/", "/prefix/v1/traces"),
        ("/prefix", "/prefix/v1/traces"),
        ("/prefix/v1/traces?tenant=7", "/prefix/v1/traces?tenant=7"),
    ],
)
def test_an_endpoint_keeps_its_prefix(collector, given, path):
    assert send(otlp_sink(endpoint=collector.url + given, api_key="key\n", project_id="shop-1"))
    (request,) = collector.requests
    assert request.path == path
    assert (request.headers["authorization"], request.headers["x-raindrop-project-id"]) == ("Bearer key", "shop-1")
    assert collector.spans[0].attributes == {"raindrop.project_id": "shop-1"}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"endpoint": "localhost:4318"}, "endpoint must be a URL"),
        ({"endpoint": "http://localhost:port"}, "endpoint must be a URL"),
        ({"project_id": "My Project"}, "not a slug"),
        ({"api_key": "SECRET\r\nx-other: 1"}, "line break"),
        ({"headers": {"x-token": "SECRET\u2019"}}, "x-token"),
    ],
)
def test_a_bad_setting_is_refused_at_set_up(options, named):
    with pytest.raises(ValueError, match=named) as caught:
        otlp_sink(**{"endpoint": "http://127.0.0.1:1", **options})
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("compression", ["gzip", "deflate"])
def test_the_standard_variables_apply(collector, monkeypatch, compression):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url + "/base/")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20abc,x-team=7")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", compression)
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "region=north")
    assert send(otlp_sink(resource_attributes={"tier": 2}))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.url + "/as/given")
    assert send(otlp_sink())
    first, second = collector.requests
    assert (first.path, second.path) == ("/base/v1/traces", "/as/given")
    assert first.headers.items() >= {"authorization": "Basic abc", "content-encoding": compression}.items()
    assert collector.spans[0].resource.items() >= {"service.name": "shop", "region": "north", "tier": 2}.items()


def test_credentials_reach_their_own_destination_alone(collector, monkeypatch):
    with Collector() as other:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", other.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-secret=1")
        assert send(otlp_sink(endpoint=collector.url))
        keyed = otlp_sink(endpoint=collector.url, api_key="key")
        assert send(keyed)
        collector.script((307, {"location": other.url + "/v1/traces"}))
        assert not send(keyed)
        assert other.requests == []
    assert not any("x-secret" in request.headers for request in collector.requests)


def test_a_password_in_the_address_is_sent_and_not_logged(collector, caplog):
    collector.script(401)
    assert not send(otlp_sink(endpoint=collector.url.replace("//", "//ann:p%40ss@")))
    assert collector.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()
    assert collector.url in caplog.text
    assert "ann" not in caplog.messages[0]


def test_a_proxy_is_used(collector, monkeypatch):
    with Collector() as destination:
        monkeypatch.setenv("http_proxy", collector.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert send(otlp_sink(endpoint=destination.url))
        assert [request.path for request in collector.requests] == [destination.url + "/v1/traces"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls_is_verified_and_takes_a_client_certificate(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", str(certificate))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_KEY", str(key))
    with Collector(tls=tls) as collector:
        untrusting = otlp_sink(endpoint=collector.url)
        untrusting.emit(record("untrusted"))
        assert not untrusting.flush(0.3)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(certificate))
        assert send(otlp_sink(endpoint=collector.url), record("trusted"))
        assert [span.name for span in collector.spans] == ["trusted"]


@pytest.mark.parametrize("failure", [408, 429, 500, 502, 503, 504, "reset", "hang"])
def test_a_passing_failure_loses_nothing(collector, monkeypatch, failure):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1" if failure == "hang" else "10")
    collector.script(failure)
    assert send(otlp_sink(endpoint=collector.url), record("a"), record("b"))
    assert collector.requests[0].status == failure
    assert [span.name for span in collector.spans] == ["a", "b"]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured_even_by_a_flush(collector, as_date):
    collector.script((429, {"retry-after": formatdate(time.time() + 2.5, usegmt=True) if as_date else "1"}))
    start = time.monotonic()
    assert send(otlp_sink(endpoint=collector.url))
    _, accepted = collector.requests
    assert accepted.time - start >= 1


def test_a_refused_key_is_named_once_and_not_retried(collector, caplog):
    sink = otlp_sink(endpoint=collector.url, api_key="SECRET")
    collector.script(401, 401)
    assert [send(sink), send(sink), send(sink)] == [False, False, True]
    assert len(collector.requests) == 3
    (warning,) = caplog.messages
    assert "HTTP 401; check the key" in warning
    assert "SECRET" not in warning


def test_a_partial_success_fails_the_flush(collector, caplog):
    answer = ExportTraceServiceResponse(partial_success={"rejected_spans": 2}).SerializeToString()
    collector.script((200, {}, answer), (200, {}, b"\n{}"))
    sink = otlp_sink(endpoint=collector.url)
    assert not send(sink, record(), record(), record())
    assert "did not accept 2 spans" in caplog.text
    assert send(sink)


def test_an_outage_is_outlasted_and_the_connection_is_kept(collector):
    sink = otlp_sink(endpoint=collector.url)
    assert send(sink, record("0"))
    collector.stop()
    for number in range(1, 10):
        sink.emit(record(str(number)))
    assert not sink.flush(0.3)
    collector.start()
    assert send(sink, record("10"))
    assert send(sink, record("11"))
    assert [span.name for span in collector.spans] == [str(number) for number in range(12)]
    assert collector.requests[-1].port == collector.requests[-2].port


@pytest.mark.parametrize("limit", [4 << 20, 300_000])
def test_a_burst_of_long_lists_arrives_whole(limit):
    tools = tool_list(128, description="\u00e9" * 400)
    with Collector(max_bytes=limit) as collector:
        assert send(otlp_sink(endpoint=collector.url), *(record(str(number), tools=tools) for number in range(150)))
        spans = collector.spans
        assert [span.name for span in spans] == [str(number) for number in range(150)]
        assert {tuple(span.attributes["ai.prompt.tools"]) for span in spans} == {tools.documents}
        assert len(collector.requests) - len(collector.accepted()) <= (0 if limit == 4 << 20 else 10)


def heavy(media=10, body=10, text=10):
    parts = [{"type": "text", "content": "t" * text}, {"type": "blob", "modality": "image", "content": "m" * media}]
    messages = json.dumps([{"role": "user", "parts": parts}])
    attributes = {"gen_ai.input.messages": messages, "raindrop.request.body": "b" * body, "gen_ai.request.model": "m"}
    return record(attributes=attributes, tools=tool_list(3))


@pytest.mark.parametrize("through", ["otlp", "small collector", "exporter"])
@pytest.mark.parametrize(
    ("large", "shed"), [("media", ["media"]), ("body", ["media", "body"]), ("text", ["media", "body", "messages"])]
)
def test_a_span_too_large_sheds_in_order_and_keeps_its_tools(through, large, shed):
    limit = 100_000 if through == "small collector" else 4 << 20
    with Collector(max_bytes=limit) as collector:
        url = collector.url + "/v1/traces"
        sink = exporter_sink(OTLPSpanExporter(url)) if through == "exporter" else otlp_sink(endpoint=url)
        assert send(sink, record("before"), heavy(**{large: limit + 1}), record("after"))
        _, span, _ = collector.spans
    assert span.attributes["raindrop.content.shed"] == shed
    assert span.tool_names == ["f0", "f1", "f2"]
    assert span.attributes["gen_ai.request.model"] == "m"
    assert ("raindrop.request.body" in span.attributes) == (large == "media")
    if large != "text":
        parts = json.loads(span.attributes["gen_ai.input.messages"])[0]["parts"]
        assert parts == [{"type": "text", "content": "t" * 10}, {"type": "blob", "modality": "image"}]


def test_a_list_over_the_limit_is_never_cut(collector, caplog):
    span = record(tools=tool_list(5, description="x" * 1_000_000))
    assert not send(otlp_sink(endpoint=collector.url), span)
    assert "HTTP 413" in caplog.text
    collector.max_bytes = 8 << 20
    assert send(otlp_sink(endpoint=collector.url), span)
    assert tuple(collector.spans[0].attributes["ai.prompt.tools"]) == span.tools.documents


def test_an_exporter_gets_bounded_batches_and_a_second_chance():
    sizes = []

    class Flaky(InMemorySpanExporter):
        def export(self, spans):
            sizes.append(encode_spans(spans).ByteSize())
            return SpanExportResult.FAILURE if len(sizes) == 1 else super().export(spans)

    exporter, tools = Flaky(), tool_list(10, description="x" * 10_000)
    sink = exporter_sink(exporter, resource_attributes={"service.name": "shop"})
    assert send(sink, *(record(tools=tools) for _ in range(100)))
    spans = exporter.get_finished_spans()
    assert len(spans) == 100
    assert max(sizes) < 4 << 20
    assert spans[0].attributes["ai.prompt.tools"] == tools.documents
    assert json.loads(spans[0].to_json())["resource"]["attributes"]["service.name"] == "shop"


def test_an_exporter_class_is_refused():
    with pytest.raises(TypeError, match="an instance of a SpanExporter"):
        exporter_sink(InMemorySpanExporter)


def test_a_connection_is_not_used_again_after_a_refusal(collector):
    """A server that refuses a body unread goes on to close the connection, and would take the next request with it."""
    collector.script(413)
    assert send(otlp_sink(endpoint=collector.url + "/v1/traces"), heavy(media=1000))
    refused, accepted = collector.requests
    assert (refused.status, accepted.status) == (413, 200)
    assert refused.port != accepted.port
