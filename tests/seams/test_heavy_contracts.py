"""The seam contract on the HTTP SDKs of the dependency group `heavy`."""

import json
from operator import attrgetter

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from support.chat import ChatShaped, chat_tool
from support.contract import SCHEMA, style
from support.heavy import heavy
from support.oracle import recorded_tools
from support.provider import Error, Raw

WITH_USAGE = {"stream_options": {"include_usage": True}}


class Stainless(ChatShaped):
    format = "openai-chat"
    module: str
    client: str
    options = ()

    def connect(self, url, retries, prefix=""):
        client_type = getattr(heavy(self.module), prefix + self.client)
        return client_type(api_key="k", base_url=url, max_retries=retries, **dict(self.options))

    def connect_async(self, url, retries):
        return self.connect(url, retries, "Async")

    def streaming(self, request):
        return {**request, "stream": True, "extra_body": request.get("extra_body", {}) | WITH_USAGE}

    @style
    def create(self, client, request):
        return client.chat.completions.create(**request)

    @style
    async def create_async(self, client, request):
        return await client.chat.completions.create(**request)

    @style
    def stream(self, client, request):
        with client.chat.completions.create(**self.streaming(request)) as stream:
            yield stream
            yield from stream

    @style
    async def stream_async(self, client, request):
        async with await client.chat.completions.create(**self.streaming(request)) as stream:
            yield stream
            async for event in stream:
                yield event


class TestGroq(Stainless):
    module, client, provider_name = "groq", "Groq", "groq"


class TestTogether(Stainless):
    module, client, provider_name = "together", "Together", "together"


class TestCerebras(Stainless):
    module, client, provider_name = "cerebras.cloud.sdk", "Cerebras", "cerebras"
    options = (("warm_tcp_connection", False),)


class TestPerplexity(Stainless):
    module, client, provider_name = "perplexity", "Perplexity", "perplexity"


class Speakeasy(ChatShaped):
    format = "openai-chat"
    test_extra_body_wins_as_it_does_on_the_wire = None  # they have none

    def connect_async(self, url, retries):
        return self.connect(url, retries)

    def retry_config(self, utils, retries):
        return utils.RetryConfig("backoff" if retries else "none", utils.BackoffStrategy(1, 1, 1, 10_000), False)

    @pytest.fixture(autouse=True)
    def quick_retries(self, monkeypatch):
        monkeypatch.setattr("random.uniform", lambda low, high: low)  # They add up to a second to each wait.


class TestMistral(Speakeasy):
    provider_name, model = "mistral_ai", "mistral-1"

    def connect(self, url, retries):
        retry = self.retry_config(heavy("mistralai.client.utils"), retries)
        return heavy("mistralai.client").Mistral(api_key="k", server_url=url, retry_config=retry)

    @style
    def complete(self, client, request):
        return client.chat.complete(**request)

    @style
    async def complete_async(self, client, request):
        return await client.chat.complete_async(**request)

    @style
    def stream(self, client, request):
        with client.chat.stream(**request) as events:
            yield events
            yield from events

    @style
    async def stream_async(self, client, request):
        async with await client.chat.stream_async(**request) as events:
            yield events
            async for event in events:
                yield event


class TestOpenRouter(Speakeasy):
    provider_name = "openrouter"

    def connect(self, url, retries):
        retry = self.retry_config(heavy("openrouter.utils"), retries)
        return heavy("openrouter").OpenRouter(api_key="k", server_url=url, retry_config=retry)

    @style
    def send(self, client, request):
        return client.chat.send(**request)

    @style
    async def send_async(self, client, request):
        return await client.chat.send_async(**request)

    @style
    def stream(self, client, request):
        with client.chat.send(**request, **WITH_USAGE, stream=True) as events:
            yield events
            yield from events

    @style
    async def stream_async(self, client, request):
        async with await client.chat.send_async(**request, **WITH_USAGE, stream=True) as events:
            yield events
            async for event in events:
                yield event


class TestHuggingFace(ChatShaped):
    format, provider_name = "openai-chat", "huggingface"
    test_retries_are_one_call = None  # it has none
    test_a_generator_of_tools_is_left_to_the_sdk = None  # it takes lists

    def connect(self, url, retries):
        return heavy("huggingface_hub").InferenceClient(base_url=url, api_key="k")

    def connect_async(self, url, retries):
        return heavy("huggingface_hub").AsyncInferenceClient(base_url=url, api_key="k")

    @style
    def complete(self, client, request):
        return client.chat_completion(**request)

    @style
    async def complete_async(self, client, request):
        return await client.chat.completions.create(**request)

    @style
    def stream(self, client, request):
        yield from client.chat_completion(**request, **WITH_USAGE, stream=True)

    @style
    async def stream_async(self, client, request):
        async for event in await client.chat_completion(**request, **WITH_USAGE, stream=True):
            yield event


HELLO = [{"role": "user", "content": "Hello"}]
REFUND = chat_tool("refund", "Refunds", SCHEMA)


def test_a_mistral_agent_may_have_tools_that_the_request_does_not_show(provider, raindrop_calls):
    agents = TestMistral().connect(provider.url, 0).agents
    agents.complete(agent_id="ag_1", messages=HELLO)
    list(agents.stream(agent_id="ag_1", messages=HELLO, tools=[REFUND]))
    without, with_tools = raindrop_calls
    assert (without.tools, without.attributes["raindrop.tools.unknown"]) == (None, "mistral.agent")
    assert (with_tools.tool_names, with_tools.source) == (["refund"], "mistral.request.tools")
    assert all("Hello there" in call.attributes["gen_ai.output.messages"] for call in raindrop_calls)


def test_mistral_on_azure(provider, raindrop_calls):
    client = heavy("mistralai.azure.client").MistralAzure(api_key="k", server_url=provider.url)
    client.chat.complete(model="m", messages=HELLO, tools=[REFUND])
    (call,) = raindrop_calls
    assert (call.tool_names, call.attributes["gen_ai.provider.name"]) == (["refund"], "azure.ai.inference")


def test_mistral_on_vertex_whose_address_a_hook_completes(provider, raindrop_calls):
    answer = {"id": "1", "object": "chat.completion", "model": "m", "created": 1, "usage": {}, "choices": []}
    provider.script(Raw(answer))
    client = heavy("mistralai.gcp.client").MistralGCP(project_id="p", access_token="k", server_url=provider.url)
    client.chat.complete(model="m", messages=HELLO, tools=[REFUND])
    (call,) = raindrop_calls
    assert (call.tool_names, call.attributes["gen_ai.provider.name"]) == (["refund"], "gcp.vertex_ai")
    assert call.attributes["url.path"] == provider.last.route


def test_huggingface_is_recorded_without_the_nulls_that_its_client_drops(provider, raindrop_calls):
    schema = {"type": "object", "properties": {"a": {"type": "string", "default": None}}}
    client = TestHuggingFace().connect(provider.url, 0)
    client.chat_completion(HELLO, model="m", tools=[chat_tool("f", "d", schema)])
    assert raindrop_calls[0].tools[0].input_schema == provider.last.tools[0]["schema"] != schema


def test_saving_an_openrouter_preset_is_no_call(provider, raindrop_calls):
    provider.script(Error(404))
    with pytest.raises(heavy("openrouter.errors").OpenRouterError):
        TestOpenRouter().connect(provider.url, 0).presets.create_presets_chat_completions(slug="s", messages=HELLO)
    assert (provider.last.route, raindrop_calls) == ("/presets/s/chat/completions", [])


@pytest.mark.parametrize(
    ("contract", "method"), [(TestMistral, "responses.create"), (TestOpenRouter, "responses.send")]
)
def test_a_responses_request(contract, method, provider, raindrop_calls):
    send = attrgetter(method)(contract().connect(provider.url, 0))
    provider.script(Error(400, "No such model"))
    with pytest.raises(Exception, match="No such model"):
        send(model="m", input="Hello", tools=[{"type": "function", **REFUND["function"]}])
    (call,) = raindrop_calls
    assert (call.tool_names, call.attributes["raindrop.request.format"]) == (["refund"], "openai-responses")


def test_perplexitys_responses_are_calls_and_its_jobs_are_not(provider, raindrop_calls):
    client = TestPerplexity().connect(provider.url, 0)
    client.async_.chat.completions.create(request={"model": "m", "messages": HELLO, "tools": [REFUND]})
    client.responses.create(model="m", input="Hello", tools=[{"type": "function", **REFUND["function"]}])
    (call,) = raindrop_calls
    assert (call.tool_names, json.loads(call.record.body)) == (["refund"], provider.last.json)


@pytest.mark.parametrize("method", ["complete", "stream"])
def test_mistrals_own_span_gets_the_tools_and_ours_is_not_made(method, provider):
    application, exporter = TracerProvider(), InMemorySpanExporter()
    application.add_span_processor(SimpleSpanProcessor(exporter))
    raindrop.init(tracer_provider=application)
    client = TestMistral().connect(provider.url, 0)
    heavy("mistralai.extra.observability").set_tracer_provider(client, application)
    list(getattr(client.chat, method)(model="mistral-1", messages=HELLO, tools=[REFUND]))
    raindrop.flush()
    (span,) = exporter.get_finished_spans()
    assert "mistral" in span.instrumentation_scope.name
    assert recorded_tools(span.attributes) == provider.last.tools
