"""The seam contract on Azure OpenAI, google-genai, Cohere and Ollama."""

import pytest

from support.chat import ChatShaped, chat_tool
from support.contract import SCHEMA, SeamContract, style
from support.provider import Call, Raw, Reply


def genai_client(url, retries=0, **options):
    from google import genai

    retry = {"attempts": retries + 1, "initial_delay": 0.001, "max_delay": 0.001, "jitter": 0.001}
    return genai.Client(api_key="k", http_options={"base_url": url, "retry_options": retry}, **options)


class Google(SeamContract):
    provider_name = "gcp.gemini"

    def connect(self, url, retries):
        return genai_client(url, retries)

    def connect_async(self, url, retries):
        client = self.connect(url, retries)
        client.aio._owner = client  # collecting the client would close its connections
        return client.aio


class TestGemini(Google):
    format = "gemini"
    events_to_first_text = 1
    test_a_generator_of_tools_is_left_to_the_sdk = None  # its pydantic types take lists

    def declare(self, name, description, schema):
        return {"function_declarations": [{"name": name, "description": description, "parameters_json_schema": schema}]}

    def request(self, tools=None, text="Refund order 7"):
        return {"model": self.model, "contents": text, "config": {} if tools is None else {"tools": tools}}

    def with_extra_body(self, request, tools):
        declarations = [each for tool in tools for each in tool["function_declarations"]]
        return {
            **request,
            "config": {"http_options": {"extra_body": {"tools": [{"functionDeclarations": declarations}]}}},
        }

    @style
    def generate(self, client, request):
        return client.models.generate_content(**request).candidates

    @style
    async def generate_async(self, client, request):
        return (await client.models.generate_content(**request)).candidates

    @style
    def stream(self, client, request):
        for chunk in client.models.generate_content_stream(**request):
            yield chunk.candidates

    @style
    async def stream_async(self, client, request):
        async for chunk in await client.models.generate_content_stream(**request):
            yield chunk.candidates

    @style
    def chat(self, client, request):
        return (
            client.chats.create(model=request["model"], config=request["config"])
            .send_message(request["contents"])
            .candidates
        )


class TestVertex(TestGemini):
    provider_name = "gcp.vertex_ai"
    generate_async = stream = chat = None

    def connect(self, url, retries):
        return genai_client(url, retries, vertexai=True)


class TestInteractions(Google):
    format = "gemini-interactions"
    events_to_first_text = 3

    def declare(self, name, description, schema):
        return {"type": "function", "name": name, "description": description, "parameters": schema}

    def request(self, tools=None, text="Refund order 7"):
        return {"model": self.model, "input": text, **({} if tools is None else {"tools": tools})}

    @style
    def create(self, client, request):
        return client.interactions.create(**request).steps

    @style
    async def create_async(self, client, request):
        return (await client.interactions.create(**request)).steps

    @style
    def stream(self, client, request):
        with client.interactions.create(**request, stream=True) as events:
            yield events
            yield from events

    @style
    async def stream_async(self, client, request):
        async with await client.interactions.create(**request, stream=True) as events:
            yield events
            async for event in events:
                yield event


class Cohere(ChatShaped):
    format = provider_name = "cohere"
    events_to_first_text = 3
    retries = None

    @pytest.fixture(autouse=True)
    def quick_retries(self, monkeypatch):
        monkeypatch.setattr("cohere.core.http_client._retry_timeout", lambda response, retries: 0)

    def connect(self, url, retries):
        self.retries = {"max_retries": retries}  # old clients take it with each request only
        return pytest.importorskip("cohere").ClientV2("k", base_url=url)

    def connect_async(self, url, retries):
        self.retries = {"max_retries": retries}
        return pytest.importorskip("cohere").AsyncClientV2("k", base_url=url)

    def request(self, tools=None, text="Refund order 7"):
        return {**super().request(tools, text), "request_options": self.retries}

    def with_extra_body(self, request, tools):
        return {**request, "request_options": {"additional_body_parameters": {"tools": tools}}}


class TestCohere(Cohere):
    test_a_stream_without_its_last_event_is_incomplete = None
    test_an_abandoned_stream_keeps_its_tools_and_partial_output = None

    @style
    def chat(self, client, request):
        return client.chat(**request)

    @style
    async def chat_async(self, client, request):
        return await client.chat(**request)

    @style
    def raw(self, client, request):
        return client.v2.with_raw_response.chat(**request).data


class TestCohereStreams(Cohere):
    test_retries_are_one_call = None  # it retries no stream

    @style
    def stream(self, client, request):
        yield from client.chat_stream(**request)

    @style
    async def stream_async(self, client, request):
        async for event in client.chat_stream(**request):
            yield event


class TestOllama(ChatShaped):
    format = provider_name = "ollama"
    events_to_first_text = 1
    test_retries_are_one_call = test_extra_body_wins_as_it_does_on_the_wire = None  # it has neither

    def connect(self, url, retries):
        return pytest.importorskip("ollama").Client(host=url)

    def connect_async(self, url, retries):
        return pytest.importorskip("ollama").AsyncClient(host=url)

    @style
    def chat(self, client, request):
        return client.chat(**request)

    @style
    async def chat_async(self, client, request):
        return await client.chat(**request)

    @style
    def stream(self, client, request):
        yield from client.chat(**request, stream=True)

    @style
    async def stream_async(self, client, request):
        async for part in await client.chat(**request, stream=True):
            yield part


def test_each_round_of_automatic_function_calling_is_a_call_with_the_schema_sent(provider, raindrop_calls):
    def refund(order: int) -> str:
        """Refund an order."""
        return "done"

    provider.script(Reply(calls=[Call("refund", {"order": 7})]), "Refunded")
    client = genai_client(provider.url)
    client.models.generate_content(model="m", contents="Refund 7", config={"tools": [refund, {"google_search": {}}]})
    assert [(sorted(call.tool_names), call.called) for call in raindrop_calls] == [
        (["google_search", "refund"], ["refund"]),
        (["google_search", "refund"], []),
    ]
    search, function = sorted(raindrop_calls[0].tools, key=lambda tool: tool.name)
    assert (search.type, function.input_schema["properties"]["order"]["type"]) == ("provider-defined", "integer")
    assert function.description == "Refund an order."


def test_a_gemini_stream_keeps_what_came_before_a_garbled_event(provider, raindrop_calls):
    first = b'data: {"candidates": [{"content": {"parts": [{"text": "Hel"}]}}]}\n\n'
    provider.default = Raw([first, b"data: upstream failed\n\n"], "text/event-stream")
    client = genai_client(provider.url)
    with pytest.raises(ValueError, match="upstream failed"):
        list(client.models.generate_content_stream(model="m", contents="Hi"))
    (call,) = raindrop_calls
    assert call.attributes["raindrop.call.outcome"] == "incomplete"
    assert '"Hel"' in call.attributes["gen_ai.output.messages"]


def test_cached_content_is_unknown(provider, raindrop_calls):
    client = genai_client(provider.url)
    client.models.generate_content(model="m", contents="Hi", config={"cached_content": "cachedContents/1"})
    assert (raindrop_calls[0].tools, raindrop_calls[0].attributes["raindrop.tools.unknown"]) == (
        None,
        "gemini.cached_content",
    )


def test_ollama_is_recorded_without_the_keywords_that_its_client_drops(provider, raindrop_calls):
    schema = {"type": "object", "properties": {"a": {"type": "integer", "minimum": 1}}}
    pytest.importorskip("ollama").Client(host=provider.url).chat(model="m", tools=[chat_tool("f", "d", schema)])
    assert raindrop_calls[0].tools[0].input_schema == provider.last.tools[0]["schema"] != schema


def test_cohere_v1(provider, raindrop_calls):
    tool = {"name": "f", "description": "d", "parameter_definitions": {"a": {"type": "str", "required": True}}}
    provider.script(Call("f", {"a": "x"}))
    pytest.importorskip("cohere").Client("k", base_url=provider.url).chat(message="Hi", tools=[tool])
    (call,) = raindrop_calls
    assert (call.tool_names, call.called, call.attributes["raindrop.request.format"]) == (["f"], ["f"], "cohere-v1")


def test_the_vertex_factory_gives_spans_and_one_event_a_call(provider, collector):
    from raindrop_vertex_ai import create_raindrop_vertex_ai

    rd = create_raindrop_vertex_ai(api_key="key", endpoint=collector.url, user_id="u7")
    with rd.wrap(genai_client(provider.url)) as client:
        client.models.generate_content(model="m", contents="Hi", config={"tools": TestGemini().tools("refund")})
        list(client.models.generate_content_stream(model="m", contents="Again"))
    assert rd.flush()
    assert [span.tool_names for span in collector.model_spans] == [["refund"], []]
    assert [
        (event["user_id"], event["ai_data"]["input"], event["ai_data"]["output"]) for event in collector.events
    ] == [
        ("u7", "Hi", "Hello there"),
        ("u7", "Again", "Hello there"),
    ]


def test_the_azure_factory(provider, collector):
    from openai import AzureOpenAI

    from raindrop_azure_openai import create_raindrop_azure_openai

    rd = create_raindrop_azure_openai(api_key="key", endpoint=collector.url, user_id="u7")
    request = ChatShaped().request([chat_tool("refund", "d", SCHEMA)])
    for tools in (None, [{"name": "shown"}]):
        client = AzureOpenAI(azure_endpoint=provider.url, api_key="k", api_version="2024-10-21")
        rd.wrap(client, tools=tools).with_options(timeout=9).chat.completions.create(**request)
    assert rd.flush()
    assert [(span.tool_names, span.attributes["gen_ai.provider.name"]) for span in collector.model_spans] == [
        (["refund"], "azure.ai.openai"),
        (["shown"], "azure.ai.openai"),
    ]
    assert collector.events[0]["properties"]["azure_openai.finish_reason"] == "stop"


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://api.deepseek.com", "deepseek"),
        ("https://api.perplexity.ai", "perplexity"),
        ("https://api.x.ai/v1", "x_ai"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("http://localhost:11434/v1", "ollama"),
    ],
)
def test_a_compatible_service_is_named_as_itself(raindrop_calls, url, name):
    import httpx
    import openai

    answer = {"id": "1", "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}}]}
    offline = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=answer)))
    openai.OpenAI(base_url=url, http_client=offline).chat.completions.create(**ChatShaped().request())
    assert raindrop_calls[0].attributes["gen_ai.provider.name"] == name
