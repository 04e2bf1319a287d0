"""Ways in which the vendor's packages fail a user, each checked at the collector against what the provider received."""

import asyncio
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic import Anthropic
from openai import AsyncOpenAI, OpenAI
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from support.oracle import recorded_tools
from support.provider import Reply

HELLO = [{"role": "user", "content": "Hi"}]
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}
USER = "traceloop.association.properties.user_id"


def function(name, **extra):
    return {"type": "function", "function": {"name": name, "description": "Does it", "parameters": SCHEMA, **extra}}


@pytest.fixture
def init(collector):
    return lambda **options: raindrop.init(str(uuid.uuid4()), endpoint=collector.url, **options)


@pytest.fixture
def openai(provider, init):
    init()
    with OpenAI(base_url=provider.url + "/v1") as client:
        yield client


@pytest.fixture
def anthropic(provider, init):
    init()
    with Anthropic(base_url=provider.url) as client:
        yield client


@pytest.fixture
def chat(openai):
    return lambda **options: openai.chat.completions.create(**{"model": "m", "messages": HELLO, **options})


@pytest.fixture
def spans(collector):
    def spans():
        assert raindrop.flush()
        return collector.model_spans

    return spans


def test_a_generator_of_tools_still_reaches_the_model(chat, anthropic, provider, spans):
    chat(tools=(tool for tool in [function("f")]))
    tools = (tool for tool in [{"name": "f", "input_schema": SCHEMA}])
    anthropic.messages.create(model="m", max_tokens=9, messages=HELLO, tools=tools)
    assert [request.tool_names for request in provider.requests] == [["f"], ["f"]]
    assert [recorded_tools(span.attributes) for span in spans()] == [request.tools for request in provider.requests]


def test_extra_body_is_what_is_recorded(chat, provider, spans):
    chat(tools=[function("a")], extra_body={"tools": [function("x")]})
    assert spans()[0].tool_names == provider.last.tool_names == ["x"]


def test_hosted_tools_are_kept_and_their_credentials_are_not(openai, anthropic, provider, collector, spans):
    mcp = {"type": "mcp", "server_label": "shop", "authorization": "SECRET", "headers": {"k": "SECRET"}}
    hosted = [{"type": "web_search"}, {"type": "file_search", "vector_store_ids": ["v"]}, mcp]
    own = [{"type": "function", "name": "f", "parameters": SCHEMA}, {"type": "custom", "name": "sql"}]
    openai.responses.create(model="m", input="Hi", tools=[*hosted, *own])
    assert b"SECRET" in provider.last.body
    search = {"type": "web_search_20250305", "name": "web_search", "max_uses": 3}
    anthropic.messages.create(model="m", max_tokens=9, messages=HELLO, tools=[search])
    with raindrop.prompt_tools([mcp]):
        openai.responses.create(model="m", input="Hi")
    responses, messages, overridden = spans()
    assert [tool.get("id", tool["name"]) for tool in responses.tools] == [
        "web_search",
        "file_search",
        "mcp",
        "f",
        "custom",
    ]
    assert (messages.tools[0]["type"], messages.tools[0]["args"]) == ("provider-defined", {"max_uses": 3})
    assert overridden.tools[0]["args"]["authorization"] == "[redacted]"
    assert not any(b"SECRET" in request.body for request in collector.requests)


def test_no_tools_strict_and_the_choice_are_recorded_under_a_length_limit(chat, init, spans, monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "20")
    init()
    chat()
    chat(tools=[])
    chat(tools=[function("f", strict=True)], tool_choice="required")
    without, empty, strict = spans()
    assert without.tools == empty.tools == []
    assert (strict.tools[0]["strict"], strict.tools[0]["inputSchema"]) == (True, SCHEMA)
    assert json.loads(strict.attributes["ai.prompt.toolChoice"]) == {"type": "required"}


@pytest.mark.parametrize(("value", "on"), [("1", True), ("", True), ("false", False)])
def test_the_gate_means_the_same_for_tools_and_messages(chat, spans, monkeypatch, value, on):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", value)
    chat(tools=[function("f")])
    (span,) = spans()
    assert ("ai.prompt.tools" in span.attributes, "gen_ai.input.messages" in span.attributes) == (on, on)


def test_redact_pii_is_refused_rather_than_half_done(init):
    with pytest.raises(ValueError, match="scrub="):
        raindrop.set_redact_pii(True)
    with pytest.raises(ValueError, match="scrub="):
        init(redact_pii=True)


def test_span_postprocess_callback_edits_what_leaves(chat, init, collector, spans, contained_errors):
    def mask(span):
        if span.attributes["gen_ai.request.model"] == "breaks":
            raise KeyError
        span._attributes["gen_ai.input.messages"] = "masked"

    init(span_postprocess_callback=mask, app_git=False, wizard_session="w", bypass_otel_for_tools=True)
    for model in ("m", "breaks"):
        chat(model=model, messages=[{"role": "user", "content": "SECRET"}], tools=[function("f")])
    masked, emptied = spans()
    assert (masked.attributes["gen_ai.input.messages"], masked.tool_names) == ("masked", ["f"])
    assert emptied.attributes == {"raindrop.content.withheld": "all"}
    assert not any(b"SECRET" in request.body for request in collector.requests)
    assert [site for site, _ in contained_errors] == ["span_postprocess_callback"]
    contained_errors.clear()


@pytest.mark.parametrize("size", [100, 6_000_000])
def test_an_inline_image_costs_no_upload_and_no_message(chat, collector, spans, size):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * size}}
    chat(messages=[{"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]}])
    (span,) = spans()
    assert "What is this?" in span.attributes["gen_ai.input.messages"]
    assert span.attributes.get("raindrop.content.shed") == (None if size == 100 else ["media"])
    assert [request.path for request in collector.requests] == ["/v1/traces"]


def test_an_override_may_be_in_any_shape(chat, spans):
    bedrock = {"toolSpec": {"name": "b", "inputSchema": {"json": SCHEMA}}}
    for tools in ([bedrock], [{"functionDeclarations": [{"name": "g"}]}], None):
        with raindrop.prompt_tools(tools):
            chat(tools=[function("sent")])
    assert [span.tool_names for span in spans()] == [["b"], ["g"], ["sent"]]


def test_an_interaction_is_one_trace_and_its_identity_ends_with_it(chat, spans):
    turn = raindrop.begin("u7", "support")
    chat()
    assert raindrop.resume_interaction() is turn
    chat()
    turn.finish(output="Done")
    chat()
    first, second, after = spans()
    assert first.trace_id == second.trace_id != after.trace_id
    assert [span.attributes.get(USER) for span in (first, second, after)] == ["u7", "u7", None]


def test_spans_need_no_key(chat, collector, spans):
    raindrop.init(endpoint=collector.url)
    chat(tools=[function("f")])
    assert spans()[0].tool_names == ["f"]
    assert "authorization" not in collector.requests[0].headers


def test_our_uploads_are_hidden_from_http_instrumentation(chat):
    traced = []

    class Watching(InMemorySpanExporter):
        def export(self, spans):
            traced.append(is_instrumentation_enabled())
            return super().export(spans)

    raindrop.init(exporter=Watching())
    chat()
    assert raindrop.flush()
    assert traced == [False]
    assert is_instrumentation_enabled()


def test_a_stream_gives_a_span_with_its_output(chat, spans):
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chat(stream=True)) == "Hello there"
    assert "Hello there" in spans()[0].attributes["gen_ai.output.messages"]


def test_no_span_has_the_tools_or_user_of_another_thread(chat, provider, spans):
    def turn(number):
        with raindrop.begin(f"t{number}", "support"):
            chat(model=f"t{number}", tools=[function(f"t{number}")])

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(turn, range(96)))
    assert_unmixed(spans(), 96)


async def test_no_span_has_the_tools_or_user_of_another_task(init, provider, spans):
    init()
    provider.default = Reply(delay=0.005)
    slots = asyncio.Semaphore(8)

    async def turn(client, name):
        with raindrop.begin(name, "support"):
            async with slots:
                await client.chat.completions.create(model=name, messages=HELLO, tools=[function(name)])

    async with AsyncOpenAI(base_url=provider.url + "/v1") as client:
        await asyncio.gather(*(turn(client, f"t{number}") for number in range(100)))
    assert_unmixed(spans(), 100)


def assert_unmixed(spans, count):
    seen = [(span.attributes["gen_ai.request.model"], span.attributes[USER], *span.tool_names) for span in spans]
    assert sorted(seen) == sorted((f"t{number}",) * 3 for number in range(count))
    assert len({span.trace_id for span in spans}) == count
