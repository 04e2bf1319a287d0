"""Other instrumentations on the application's provider."""

import json

import pytest
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop_playground.otlp.foreign import mirrored
from support.core import ask, listed, run_python, spec, tracer_provider

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}
DOCUMENT = {"type": "function", "name": "f", "description": "d", "inputSchema": SCHEMA}
FLAT = {"name": "f", "description": "d", "parameters": SCHEMA}
WRITERS = {
    "older OpenLLMetry": {
        "llm.request.type": "chat",
        "llm.request.functions.0.name": "f",
        "llm.request.functions.0.description": "d",
        "llm.request.functions.0.parameters": json.dumps(SCHEMA),
        "gen_ai.tool.definitions": '[{"name":"less preferred"}]',
    },
    "OpenTelemetry": {
        "gen_ai.request.model": "m",
        "gen_ai.tool.definitions": json.dumps([{"type": "function", **FLAT}]),
    },
    "OpenInference": {
        "llm.model_name": "m",
        "llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": FLAT}),
    },
    "OpenInference on Bedrock": {
        "llm.model_name": "m",
        "llm.tools.0.tool.json_schema": json.dumps({"name": "f", "description": "d", "inputSchema": {"json": SCHEMA}}),
    },
}


@pytest.fixture
def foreign():
    """Ends a span of another instrumentation's, and returns it as exported."""
    shared, exporter = tracer_provider()
    raindrop.init(tracer_provider=shared)

    def span(attributes, inside=lambda: None):
        with shared.get_tracer("other").start_as_current_span("theirs", attributes=attributes):
            inside()
        return exporter.get_finished_spans()[-1]

    span.exporter = exporter
    return span


@pytest.mark.parametrize("writer", WRITERS)
def test_a_list_is_mirrored_in_the_process_and_at_ingest(foreign, writer):
    span = foreign(WRITERS[writer])
    attributes, tools = mirrored(WRITERS[writer])
    assert [json.loads(document) for document in span.attributes["ai.prompt.tools"]] == [DOCUMENT]
    assert tools.documents == span.attributes["ai.prompt.tools"]
    assert attributes["raindrop.tools.capture"] == span.attributes["raindrop.tools.capture"] == "mirrored"


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({}, "mirrored.not_recorded"),
        ({"gen_ai.tool.definitions": '[{"name":"f"},{"na'}, "mirrored.truncated"),
        ({"llm.tools.1.tool.json_schema": json.dumps(FLAT)}, "mirrored.truncated"),
    ],
)
def test_a_missing_or_damaged_list_is_unknown(foreign, attributes, reason):
    span = foreign({"llm.model_name": "m", **attributes})
    assert (listed(span), span.attributes["raindrop.tools.unknown"]) == (None, reason)


@pytest.mark.parametrize(
    "kind",
    [
        {"gen_ai.operation.name": "invoke_agent"},
        {"gen_ai.operation.name": "embeddings"},
        {"llm.request.type": "embedding"},
        {"openinference.span.kind": "AGENT"},
        {"ai.operationId": "ai.generateText"},
    ],
)
def test_agent_and_embedding_spans_are_left_alone(foreign, kind):
    attributes = {"gen_ai.request.model": "m", **kind}
    with raindrop.prompt_tools([spec("f")]):
        assert dict(foreign(attributes).attributes) == attributes


def test_overrides_and_the_gate_apply_to_mirroring(foreign, monkeypatch):
    with raindrop.prompt_tools([spec("shown")]):
        span = foreign(WRITERS["OpenTelemetry"])
        assert (listed(span), "gen_ai.tool.definitions" in span.attributes) == (["shown"], False)
        monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
        assert listed(foreign(WRITERS["OpenTelemetry"])) is None


def test_a_span_over_several_requests_takes_the_last_and_we_make_the_others(foreign, client):
    foreign({"gen_ai.operation.name": "chat"}, lambda: [ask(client, name) for name in "ab"])
    assert [(span.name, listed(span)) for span in foreign.exporter.get_finished_spans()] == [
        ("chat m", ["a"]),
        ("theirs", ["b"]),
    ]


def test_a_span_that_ends_before_its_stream_still_gets_the_list(foreign, client):
    streams = []
    span = foreign({"gen_ai.operation.name": "chat"}, lambda: streams.append(ask(client, "f", stream=True)))
    streams[0].close()
    assert (listed(span), len(foreign.exporter.get_finished_spans())) == (["f"], 1)


def test_a_vercel_span_is_completed():
    call = {"type": "tool-call", "toolCallId": "c", "toolName": "f", "input": {"a": "x"}}
    attributes, tools = mirrored(
        {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.model.id": "m",
            "ai.prompt.tools": [
                json.dumps(DOCUMENT),
                '{"type":"provider","id":"openai.web_search","name":"web","args":{}}',
            ],
            "ai.prompt.toolChoice": '{"type":"tool","toolName":"f"}',
            "ai.prompt.messages": json.dumps([{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]),
            "ai.response.toolCalls": json.dumps([{**call, "input": '{"a":"x"}'}]),
        }
    )
    assert [(tool.type, tool.name) for tool in tools.tools] == [("function", "f"), ("provider-defined", "web")]
    assert (attributes["gen_ai.request.model"], attributes["raindrop.tools.called"]) == ("m", ("f",))
    assert json.loads(attributes["gen_ai.output.messages"])[0]["parts"][0]["arguments"] == {"a": "x"}
    assert json.loads(attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Hi"}]}
    ]


def test_an_openinference_span_is_completed():
    attributes, _ = mirrored(
        {
            **WRITERS["OpenInference"],
            "llm.invocation_parameters": '{"tool_choice":"required"}',
            "llm.token_count.prompt": 5,
            "llm.input_messages.0.message.role": "tool",
            "llm.input_messages.0.message.tool_call_id": "c",
            "llm.input_messages.0.message.content": "sunny",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "f",
        }
    )
    assert attributes["ai.prompt.toolChoice"] == '{"type":"required"}'
    assert (attributes["gen_ai.usage.input_tokens"], attributes["raindrop.tools.called"]) == (5, ("f",))
    assert json.loads(attributes["gen_ai.input.messages"])[0]["parts"] == [
        {"type": "tool_call_response", "id": "c", "response": "sunny"}
    ]


def test_our_own_span_comes_through_ingest_unchanged(client, raindrop_calls):
    ask(client, "f", tool_choice="none")
    (call,) = raindrop_calls
    assert mirrored(call.attributes) == (call.record.attributes, call.record.tools)


BESIDE = """
    import asyncio, importlib, json, sys
    import openai, raindrop
    from opentelemetry import trace
    from support.core import HELLO, ask, spec, tracer_provider

    url, module, order = sys.argv[1:]
    shared, exporter = tracer_provider()
    trace.set_tracer_provider(shared)
    steps = [raindrop.init, importlib.import_module(module).OpenAIInstrumentor().instrument]
    for step in steps if order == "first" else reversed(steps):
        step()

    tools = [{"type": "function", "name": "f", "parameters": {}, "strict": True}, {"type": "web_search"}]
    client, usage = openai.OpenAI(base_url=url), {"stream_options": {"include_usage": True}}
    ask(client, extra_body={"tools": [spec("extra")]})
    list(ask(client, *[f"t{index}" for index in range(140)], stream=True, **usage))
    client.responses.create(model="m", input="Hi", tools=tools)
    list(client.responses.create(model="m", input="Hi", tools=tools, stream=True))

    async def main():
        async with openai.AsyncOpenAI(base_url=url) as client:
            await ask(client)
            await client.responses.create(model="m", input="Hi", tools=tools)

    asyncio.run(main())
    raindrop.flush()
    spans = exporter.get_finished_spans()
    print(json.dumps([[span.instrumentation_scope.name, dict(span.attributes)] for span in spans]))
"""


@pytest.mark.parametrize("order", ["first", "second"])
@pytest.mark.parametrize("module", ["openinference.instrumentation.openai", "opentelemetry.instrumentation.openai"])
def test_beside_a_real_instrumentation_each_request_has_one_span_with_the_exact_list(provider, module, order):
    spans = json.loads(run_python(BESIDE, provider.url, module, order).stdout)
    assert [scope.startswith(module) for scope, _ in spans] == [True] * 6
    recorded = [[json.loads(document)["name"] for document in each["ai.prompt.tools"]] for _, each in spans]
    hosted = ["f", "web_search"]
    assert recorded == [["extra"], provider.requests[1].tool_names, hosted, hosted, [], hosted]
    assert {each["raindrop.tools.capture"] for _, each in spans} == {"exact"}
    tokens = [each.get("gen_ai.usage.input_tokens", 0) + each.get("llm.token_count.prompt", 0) for _, each in spans]
    assert tokens[:1] + tokens[2:] == [11] * 5  # OpenInference's own attributes evict its usage from the second


@pytest.mark.parametrize("module", ["openinference.instrumentation.openai", "opentelemetry.instrumentation.openai"])
def test_an_override_leaves_no_trace_of_the_list_on_a_real_instrumentations_span(provider, module):
    source = """
        import importlib, sys, openai, raindrop
        from opentelemetry import trace
        from support.core import ask, tracer_provider

        shared, exporter = tracer_provider()
        trace.set_tracer_provider(shared)
        importlib.import_module(sys.argv[2]).OpenAIInstrumentor().instrument()
        raindrop.init()
        client = openai.OpenAI(base_url=sys.argv[1])
        with raindrop.prompt_tools([]):
            ask(client, "withheld", tool_choice={"type": "function", "function": {"name": "withheld"}})
            client.responses.create(model="m", input="Hi", tools=[{"type": "function", "name": "withheld"}])
        for span in exporter.get_finished_spans():
            print([name for name, value in span.attributes.items() if "withheld" in str(value)])
    """
    assert run_python(source, provider.url, module).stdout == "[]\n[]\n"


def test_our_span_replaces_the_anthropic_sdks_own_which_keeps_sending_traceparent(provider):
    import anthropic

    shared, exporter = tracer_provider()
    raindrop.init(tracer_provider=shared)
    client = anthropic.Anthropic(base_url=provider.url, open_telemetry={"tracer_provider": shared})
    request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    for stream in (False, True):
        list(client.messages.create(**request, tools=[{"name": "f", "input_schema": SCHEMA}], stream=stream))
    spans = exporter.get_finished_spans()
    assert [(listed(span), span.attributes["gen_ai.usage.input_tokens"]) for span in spans] == [(["f"], 11)] * 2
    sent = [each.headers["traceparent"].split("-")[2] for each in provider.requests]
    assert sent == [f"{span.context.span_id:016x}" for span in spans]


def test_the_applications_flush_reaches_a_processor_that_it_added_after_ours():
    shared, _ = tracer_provider()
    raindrop.init(tracer_provider=shared)
    shared.add_span_processor(BatchSpanProcessor(exporter := InMemorySpanExporter()))
    shared.get_tracer("app").start_span("work").end()
    assert (shared.force_flush(), len(exporter.get_finished_spans())) == (True, 1)
    shared.shutdown()
