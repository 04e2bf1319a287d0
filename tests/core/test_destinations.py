import json

import pytest
from opentelemetry.sdk.trace import SpanLimits, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop.factory import RaindropIntegration
from support.core import ask, chat_client, listed, run_python, spec, tracer_provider


class Factory(RaindropIntegration):
    integration = "openai"


def exported(exporter):
    assert raindrop.flush()
    return [listed(span) for span in exporter.get_finished_spans()]


def test_each_destination_gets_a_call_once(client):
    shared, on_provider = tracer_provider()
    exporter, processed = InMemorySpanExporter(), InMemorySpanExporter()
    for _ in range(2):
        raindrop.init(tracer_provider=shared, exporter=exporter, processor=SimpleSpanProcessor(processed))
    ask(Factory(exporter=exporter).wrap(raindrop.wrap(client)), "f")
    assert exported(exporter) == exported(on_provider) == exported(processed) == [["f"]]
    assert exporter.get_finished_spans()[0].context.span_id == on_provider.get_finished_spans()[0].context.span_id


@pytest.mark.parametrize("setting", [{"app_name": "shop"}, {"disable_batch": True}, {"sampler": sampling.ALWAYS_ON}])
def test_a_destination_named_twice_with_other_settings_still_gets_a_call_once(client, collector, setting):
    exporter, processed = InMemorySpanExporter(), InMemorySpanExporter()
    both = {"exporter": exporter, "processor": SimpleSpanProcessor(processed)}
    raindrop.init(endpoint=collector.url, **both, **setting)
    ask(Factory(endpoint=collector.url + "/v1", **both).wrap(client), "f")
    assert exported(exporter) == exported(processed) == [span.tool_names for span in collector.spans] == [["f"]]
    assert (collector.spans[0].resource["service.name"] == "shop") == ("app_name" in setting)


def test_one_address_with_other_headers_is_another_destination(client, collector):
    raindrop.init(endpoint=collector.url, headers={"x-tenant": "a"})
    ask(Factory(endpoint=collector.url, headers={"x-tenant": "b"}).wrap(client), "f")
    assert raindrop.flush()
    assert sorted(request.headers["x-tenant"] for request in collector.requests) == ["a", "b"]


def test_wrap_captures_that_client_and_no_other(client, provider):
    exporter = InMemorySpanExporter()
    assert raindrop.wrap(client) is client
    raindrop.init(exporter=exporter, auto_instrument=False)
    with raindrop.begin("u", "turn"):
        ask(client, "wrapped")
        ask(chat_client(provider), "other")
    assert exported(exporter) == [["wrapped"], None]


def test_wrap_names_what_it_cannot_take():
    with pytest.raises(TypeError, match=r"openai.*not builtins\.dict"):
        raindrop.wrap({})


def test_two_clients_keep_their_calls_apart(client):
    first, second = InMemorySpanExporter(), InMemorySpanExporter()
    raindrop.Raindrop(exporter=first)
    with raindrop.Raindrop(exporter=second).as_current():
        ask(client, "second")
    ask(client, "unclaimed")
    assert (exported(first), exported(second)) == ([["unclaimed"]], [["second"]])


@pytest.mark.parametrize(
    "options",
    [
        {"tracing_enabled": False},
        {"block_instruments": {raindrop.Instruments.OPENAI}},
        {"block_instruments": raindrop.Instruments.OPENAI},
        {"block_instruments": "openai"},
        {"instruments": {raindrop.Instruments.ANTHROPIC}},
        {"sampler": sampling.ALWAYS_OFF},
    ],
)
def test_switching_off_is_honoured(client, caplog, options):
    exporter = InMemorySpanExporter()
    raindrop.init(exporter=exporter, **options)
    ask(client)
    assert (exported(exporter), caplog.records) == ([], [])


def test_no_destination_warns_once_and_writes_nothing(client, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    raindrop.init()
    ask(client)
    ask(client)
    assert ["go nowhere" in record.message for record in caplog.records] == [True]
    assert list(tmp_path.iterdir()) == []


def test_we_export_every_call_of_an_unsampled_trace_and_none_of_its_spans(client):
    application, _ = tracer_provider(sampler=sampling.ALWAYS_OFF)
    exporter = InMemorySpanExporter()
    raindrop.init(exporter=exporter, disable_batch=True)
    with application.get_tracer("app").start_as_current_span("request") as request:
        ask(client, "f")
    (span,) = exporter.get_finished_spans()
    assert (span.context.trace_id, span.parent.span_id) == (
        request.get_span_context().trace_id,
        request.get_span_context().span_id,
    )


def test_our_spans_and_the_applications_nest_both_ways(client):
    shared, exporter = tracer_provider()
    raindrop.init(tracer_provider=shared)
    tracer = shared.get_tracer("app")
    with tracer.start_as_current_span("request"), raindrop.begin("u", "turn"), tracer.start_as_current_span("plan"):
        ask(client)
    spans = exporter.get_finished_spans()
    assert [span.name for span in spans] == ["chat m", "plan", "turn.workflow", "request"]
    assert [span.parent.span_id for span in spans[:-1]] == [span.context.span_id for span in spans[1:]]


@pytest.mark.parametrize("limits", [{"max_attribute_length": 64}, {"max_span_attributes": 4}, {}])
def test_the_applications_limits_never_cut_json_or_evict_the_list(client, provider, limits):
    shared, exporter = tracer_provider(span_limits=SpanLimits(**limits))
    raindrop.init(tracer_provider=shared, conventions=["otel", "openinference"])
    ask(client, tools=[spec(f"t{index}", "d" * 200) for index in range(150)])
    (span,) = exporter.get_finished_spans()
    assert listed(span) == provider.last.tool_names
    assert not any(name.startswith("llm.tools.") for name in span.attributes)
    assert "llm.tools" in span.attributes["raindrop.content.shed"]
    for name in ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.definitions"):
        assert isinstance(json.loads(span.attributes.get(name, "[]")), list)


def test_conventions_repeat_the_list(client, raindrop_calls, monkeypatch):
    monkeypatch.setenv("RAINDROP_CONVENTIONS", "otel,openinference")
    raindrop.init()
    ask(client, "f", tool_choice="required", temperature=0.5)
    attributes = raindrop_calls[0].attributes
    assert json.loads(attributes["gen_ai.tool.definitions"]) == [{"type": "function", **spec("f")["function"]}]
    assert json.loads(attributes["llm.tools.0.tool.json_schema"]) == spec("f")
    assert json.loads(attributes["llm.invocation_parameters"]) == {
        "model": "m",
        "temperature": 0.5,
        "tool_choice": "required",
    }
    with pytest.raises(ValueError, match="'zipkin'"):
        raindrop.init(conventions=["zipkin"])


def test_init_imports_no_sdk_and_finds_a_global_provider_set_later(provider):
    source = """
        import sys, raindrop
        from opentelemetry import trace
        raindrop.init()
        heavy = {"openai", "anthropic", "botocore", "google.genai", "litellm", "httpx", "pydantic", "fastapi"}
        assert not heavy & set(sys.modules), heavy & set(sys.modules)
        assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)

        from support.core import ask, listed, tracer_provider
        shared, exporter = tracer_provider()
        trace.set_tracer_provider(shared)
        import openai
        ask(openai.OpenAI(base_url=sys.argv[1]), "f")
        print([listed(span) for span in exporter.get_finished_spans()])
    """
    result = run_python(source, provider.url)
    assert (result.stdout, result.stderr) == ("[['f']]\n", "")


def test_captured_calls_are_in_order_though_a_stream_is_let_go_late(client, raindrop_calls):
    stream = ask(client, "first", stream=True)
    next(stream)
    ask(client, "second")
    stream.close()
    assert [call.tool_names for call in raindrop_calls] == [["first"], ["second"]]
