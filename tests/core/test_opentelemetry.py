"""What OpenTelemetry's own tools and conventions expect of an instrumentation."""

import json
import os
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import anthropic
import boto3
import cohere
import ollama
import pytest
from google import genai
from opentelemetry import trace
from opentelemetry.sdk.trace import sampling
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop.calls import endpoints
from raindrop.otel import private
from support.core import HELLO, ask, chat_client, listed, run_python, tracer_provider
from support.provider import Reply

GATE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.mark.parametrize("value", ["false", "False", "NO_CONTENT", "no_content", "0", "EVENT_ONLY"])
def test_an_explicit_no_closes_the_gate(client, raindrop_calls, monkeypatch, value):
    monkeypatch.setenv(GATE, value)
    ask(client, "refund")
    assert raindrop_calls[0].tool_names is None
    assert "Hello" not in str(raindrop_calls[0].record)


@pytest.mark.parametrize("value", ["", "true", "SPAN_ONLY", "span_and_event"])
def test_a_yes_leaves_it_open_unless_something_else_closes_it(client, raindrop_calls, monkeypatch, value):
    monkeypatch.setenv(GATE, value)
    ask(client, "refund")
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    ask(client, "refund")
    assert [call.tool_names for call in raindrop_calls] == [["refund"], None]


def capture_with(way, sampler):
    """Returns a function that gives the names of our finished spans."""
    if way == "provider":
        shared, exporter = tracer_provider(sampler=sampler)
        raindrop.init(tracer_provider=shared)
    else:
        raindrop.init(exporter=(exporter := InMemorySpanExporter()), sampler=sampler)
    return lambda: raindrop.flush() and [span.name for span in exporter.get_finished_spans()]


def remote_parent(sampled):
    ids = trace.SpanContext(7, 8, is_remote=True, trace_flags=trace.TraceFlags(sampled))
    return trace.use_span(trace.NonRecordingSpan(ids))


@pytest.mark.parametrize("way", ["provider", "exporter"])
def test_a_sampler_sees_the_parent_the_kind_and_the_opening_attributes(client, provider, way):
    asked = []

    class Watching(sampling.StaticSampler):
        def should_sample(self, parent_context, trace_id, name, kind=None, attributes=None, *others, **more):
            parent = trace.get_current_span(parent_context).get_span_context().span_id
            asked.append((parent, trace_id, name, kind, dict(attributes), len(provider.requests)))
            return super().should_sample(parent_context, trace_id, name, kind, attributes)

    capture_with(way, Watching(sampling.Decision.RECORD_AND_SAMPLE))
    with remote_parent(1):
        ask(client, "refund")
    opening = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "server.address": "127.0.0.1",
        "server.port": provider.port,
        "url.path": "/v1/chat/completions",
    }
    assert asked == [(8, 7, "chat m", trace.SpanKind.CLIENT, opening, 0)]


@pytest.mark.parametrize("way", ["provider", "exporter"])
@pytest.mark.parametrize("root", [sampling.ALWAYS_ON, sampling.ALWAYS_OFF])
@pytest.mark.parametrize("sampled", [0, 1])
def test_a_parent_based_sampler_follows_the_parent_through_our_own_spans(client, way, root, sampled):
    names = capture_with(way, sampling.ParentBased(root))
    with remote_parent(sampled), raindrop.task_span("step"):
        ask(client)
    assert names() == (["chat m", "step.task"] if sampled else [])


@pytest.mark.parametrize(("url", "port"), [("https://a.test/v1", 443), ("http://a.test/", 80), ("http://a.test:9", 9)])
def test_the_port_stands_beside_the_address(url, port):
    assert endpoints.describe(url, None, "openai")["server.port"] == port


def bedrock(url):
    return boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1")


def gemini(url):
    with genai.Client(api_key="test", http_options={"base_url": url}) as client:
        client.models.generate_content(model="m", contents="Hello")


CALLS = {
    "openai": lambda server: ask(chat_client(server)),
    "openai stream": lambda server: list(ask(chat_client(server), stream=True)),
    "anthropic": lambda server: anthropic.Anthropic(base_url=server.url).messages.create(
        model="m", max_tokens=1, messages=HELLO
    ),
    "cohere": lambda server: cohere.ClientV2("test", base_url=server.url).chat(model="m", messages=HELLO),
    "cohere stream": lambda server: list(
        cohere.ClientV2("test", base_url=server.url).chat_stream(model="m", messages=HELLO)
    ),
    "ollama": lambda server: ollama.Client(server.url).chat("m", HELLO),
    "gemini": lambda server: gemini(server.url),
    "bedrock": lambda server: bedrock(server.url).converse(modelId="m", messages=[]),
}


@pytest.mark.parametrize("sdk", CALLS)
def test_an_http_librarys_span_is_a_child_of_the_model_span(provider, monkeypatch, sdk):
    shared, exporter = tracer_provider()
    raindrop.init(tracer_provider=shared)
    tracer = shared.get_tracer("app")
    for name in ("httpx.HTTPTransport.handle_request", "httpx2.HTTPTransport.handle_request"):
        trace_method(monkeypatch, tracer, name)
    trace_method(monkeypatch, tracer, "botocore.httpsession.URLLib3Session.send")
    with tracer.start_as_current_span("request") as request:
        CALLS[sdk](provider)
        assert trace.get_current_span() is request
    http, model, _ = exporter.get_finished_spans()
    assert (http.name, http.parent, model.parent) == ("POST", model.context, request.context)


def trace_method(monkeypatch, tracer, name):
    """As OpenTelemetry's HTTP instrumentations do, at the places where they do."""
    module, kind, method = name.rsplit(".", 2)
    owner = getattr(pytest.importorskip(module), kind)
    monkeypatch.setattr(owner, method, tracer.start_as_current_span("POST")(getattr(owner, method)))


@pytest.mark.parametrize("stream", [False, True])
def test_our_span_keeps_what_the_anthropic_sdks_own_would_say(provider, stream):
    ids = {"request-id": "req_7", "anthropic-organization-id": "org_7", "anthropic-workspace-id": "ws_7"}
    provider.default = Reply(headers=ids, id="msg_7")
    shared, exporter = tracer_provider()
    tracing = {"tracer_provider": shared, "conversation_id": "c7"}
    client = anthropic.Anthropic(base_url=provider.url, open_telemetry=tracing)
    settings = {"service_tier": "auto", "thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}

    def call():
        list(
            client.beta.messages.create(model="m", max_tokens=9, messages=HELLO, betas=["b"], stream=stream, **settings)
        )

    call()
    raindrop.init(tracer_provider=shared)
    call()
    theirs, ours = (dict(span.attributes) for span in exporter.get_finished_spans())
    waits = [each.pop("gen_ai.response.time_to_first_chunk", 0) > 0 for each in (theirs, ours)]
    assert {name: value for name, value in theirs.items() if ours.get(name) != value} == {}
    assert (waits, theirs["anthropic.request.id"]) == ([stream, stream], "req_7")
    assert ours["http.request.header.anthropic-beta"] == ("b",)


def test_a_callback_can_remove_an_opening_attribute(client):
    shared, exporter = tracer_provider()
    raindrop.init(tracer_provider=shared, span_postprocess_callback=lambda span: span._attributes.pop("server.address"))
    ask(client, "refund")
    (span,) = exporter.get_finished_spans()
    assert ("server.address" in span.attributes, listed(span)) == (False, ["refund"])


def test_opentelemetry_instrument_captures_with_no_code(provider, collector):
    program = "import openai, sys; from support.core import ask; ask(openai.OpenAI(base_url=sys.argv[1]), 'refund')"
    others = {entry.name for entry in entry_points(group="opentelemetry_instrumentor")} - {"raindrop"}
    settings = {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
        "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": ",".join(others),
    }
    command = [Path(sys.executable).with_name("opentelemetry-instrument"), sys.executable, "-c", program, provider.url]
    subprocess.run(command, env=os.environ | settings, check=True)
    assert [span.tool_names for span in collector.spans] == [["refund"]]


def test_uninstrument_puts_back_every_patched_attribute(provider, collector):
    source = """
        import gc, json, multiprocessing.pool, signal, sys, threading, wrapt, ollama, openai, raindrop
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        from openai._base_client import SyncAPIClient
        from support.core import HELLO, ask

        model, collector = sys.argv[1:]
        client, local = openai.OpenAI(base_url=model), ollama.Client(model)
        ask(client, "before"), local.chat("m", HELLO)

        def functions():
            modules = [module for name, module in sys.modules.items() if not name.startswith("raindrop")]
            classes = [each for module in modules for each in vars(module).values() if type(each) is type]
            found = [(owner, *item) for owner in (*modules, *classes, local._client) for item in vars(owner).items()]
            return {(id(owner), name): id(each) for owner, name, each in found if callable(each)}

        def patched():
            return sum(type(each).__name__ == "Patched" for each in gc.get_objects())

        before = functions(), gc.callbacks.copy(), signal.getsignal(signal.SIGTERM)
        raindrop.init(endpoint=collector)
        with raindrop.prompt_tools(None):
            ask(raindrop.wrap(client), "during"), local.chat("m", HELLO)
        assert functions() != before[0] and patched() > 20
        raindrop.uninstrument()
        import anthropic
        gc.collect()
        after = functions()
        assert [key for key, each in before[0].items() if after.get(key) != each] == []
        assert (patched(), gc.callbacks, signal.getsignal(signal.SIGTERM)) == (0, *before[1:])
        ask(client, "after")

        raindrop.init(endpoint=collector)
        ask(client, "again")
        seen = []
        def neighbour(wrapped, instance, args, kwargs):
            seen.append(1)
            return wrapped(*args, **kwargs)
        wrapt.wrap_function_wrapper(SyncAPIClient, "request", neighbour)
        raindrop.uninstrument()
        ask(client, "after")
        gc.collect()
        print(json.dumps([seen, patched()]))
    """
    assert json.loads(run_python(source, provider.url, collector.url).stdout) == [[1], 0]
    assert [span.tool_names for span in collector.spans] == [["during"], [], ["again"]]


def test_doctor_notices_a_private_name_that_has_moved(monkeypatch):
    assert private.missing_names() == []
    monkeypatch.delattr("opentelemetry.sdk.trace.SpanProcessor._on_ending")
    assert private.missing_names() == ["SpanProcessor._on_ending"]
