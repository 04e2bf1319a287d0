"""OpenTelemetry's standard variables, Python's own switches, and what set-ups cost in memory."""

import gc
import json
import sys
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from support.core import ask, chat_client
from support.programs import names


@pytest.fixture
def client(provider):
    with chat_client(provider) as client:
        yield client


@pytest.mark.parametrize(("listed", "sent"), [("none", 0), (" None", 0), ("console", 0), ("console, otlp", 1), ("", 1)])
def test_the_variables_endpoint_is_used_only_if_otlp_is_wanted(collector, client, monkeypatch, caplog, listed, sent):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", listed)
    raindrop.init()
    ask(client)
    assert raindrop.flush()
    assert len(collector.spans) == sent
    assert ["OTEL_TRACES_EXPORTER" in message for message in caplog.messages] == [True] * (1 - sent)


def test_an_endpoint_that_the_program_names_is_used_whatever_is_wanted(collector, client, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    raindrop.init(endpoint=collector.url)
    ask(client)
    assert raindrop.flush()
    assert len(collector.spans) == 1


@pytest.mark.parametrize("variable", ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"])
def test_an_endpoint_without_a_scheme_is_named_at_set_up(collector, client, monkeypatch, caplog, variable):
    monkeypatch.setenv(variable, f"127.0.0.1:{collector.port}")
    raindrop.init()
    assert f"{variable} must be a URL" in caplog.text
    ask(client)
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("protocol", ["grpc", "http/json", "http/protobuf"])
def test_a_protocol_that_we_lack_is_named_at_set_up(collector, monkeypatch, caplog, protocol):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    raindrop.init()
    assert (f"asks for {protocol}" in caplog.text) == (protocol != "http/protobuf")


@pytest.mark.parametrize("prefix", ["OTEL_", "OTEL_SPAN_"])
def test_the_length_limit_sheds_long_json_and_keeps_the_tools(collector, client, monkeypatch, prefix):
    monkeypatch.setenv(f"{prefix}ATTRIBUTE_VALUE_LENGTH_LIMIT", "40")
    raindrop.init(endpoint=collector.url, exporter=(exporter := InMemorySpanExporter()))
    ask(client, "refund", model="m" * 100)
    assert raindrop.flush()
    for span in (*collector.spans, *exporter.get_finished_spans()):
        assert span.attributes["gen_ai.request.model"] == "m" * 40
        assert "gen_ai.input.messages" not in span.attributes
        assert "gen_ai.input.messages" in span.attributes["raindrop.content.shed"]
        assert json.loads(span.attributes["ai.prompt.tools"][0])["name"] == "refund"
    assert len(collector.spans) == len(exporter.get_finished_spans()) == 1


def test_the_count_limit_keeps_the_tools(collector, client, monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "3")
    raindrop.init(endpoint=collector.url)
    ask(client, "refund")
    assert raindrop.flush()
    (span,) = collector.spans
    assert span.tool_names == ["refund"]
    assert len([name for name in span.attributes if not name.startswith(("ai.prompt.", "raindrop.tools."))]) == 3


def test_twelve_large_images_at_once_all_arrive(collector, client, monkeypatch):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "AAAA" * (5_000_000 // 3)}}
    messages = [{"role": "user", "content": [{"type": "text", "text": "What\u2019s this?"}, image]}]
    raindrop.init(endpoint=collector.url)
    collector.stop()  # So that all twelve are in the queue together.
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: ask(client, "look", messages=messages), range(12)))
    collector.start()
    assert raindrop.flush()
    assert [span.tool_names for span in collector.spans] == [["look"]] * 12
    for span in collector.spans:
        assert span.attributes["raindrop.content.shed"] == ["media"]
        assert "What\u2019s this?" in span.attributes["gen_ai.input.messages"]


def test_a_flush_claims_to_have_waited_only_if_it_has(collector, client, caplog):
    raindrop.init(endpoint=collector.url)
    collector.script(400, "hang")
    ask(client)
    assert not raindrop.flush(40)
    assert "40 s" not in caplog.text
    assert "dropped, refused" in caplog.messages[-1]
    ask(client)
    assert not raindrop.flush(0.1)
    assert "within 0.1 s" in caplog.messages[-1]


def test_clients_that_are_gone_leave_nothing_behind(collector):
    exporter = InMemorySpanExporter()
    client = raindrop.Raindrop(str(uuid.uuid4()), endpoint=collector.url, exporter=exporter, auto_instrument=False)
    references = [weakref.ref(each) for each in (exporter, client.event_queue, client.recorder.account)]
    del exporter, client
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports came with Python 3.15")
def test_everything_is_delivered_when_all_imports_are_lazy(run, collector):
    program = """
        import openai
        raindrop.init("key", endpoint=URL, store=True)
        raindrop.track("u7", "lazy")
        openai.OpenAI().chat.completions.create(model="m", messages=[])
    """
    assert run(program, "-X", "lazy_imports=all", "app.py").stderr == ""
    assert (names(collector), len(collector.events)) == (["chat m"], 1)
    listed = run("", "-X", "lazy_imports=all", "-m", "raindrop_playground", "show", "last", "--json")
    assert json.loads(listed.stdout)["model"] == "m"
    receiver = "from raindrop_playground.otlp.protobuf import read_protobuf; print(list(read_protobuf(b'')))"
    assert run(receiver, "-X", "lazy_imports=all", "app.py").stdout == "[]\n"
