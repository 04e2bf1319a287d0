"""POSTs that a program writes by hand: the seam contract, and what must not be taken for a model call."""

import functools
import json

import aiohttp
import httpx
import httpx2
import pytest
import requests
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop import testing
from support import sdks
from support.chat import ChatShaped, chat_tool
from support.contract import SCHEMA, only, style
from support.provider import Error, Raw

CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
BODY = {"model": "m", "messages": HELLO, "tools": [chat_tool("refund", "Refunds", SCHEMA)]}


def streamed(request):
    return request | {"stream": True, "stream_options": {"include_usage": True}}


class ByHand(ChatShaped):
    format, provider_name = "openai-chat", "openai"
    # These are features of SDKs.
    test_retries_are_one_call = test_extra_body_wins_as_it_does_on_the_wire = None
    test_a_generator_of_tools_is_left_to_the_sdk = None

    @pytest.fixture(autouse=True)
    def capture_http(self, monkeypatch, provider):
        monkeypatch.setattr(testing, "capture", functools.partial(testing.capture, capture_http=True))
        self.url = provider.url + CHAT


class TestHttpx(ByHand):
    library = httpx

    def connect(self, url, retries):
        return self.library.Client()

    def connect_async(self, url, retries):
        return self.library.AsyncClient()

    @style
    def post(self, client, request):
        return client.post(self.url, json=request).raise_for_status().json()

    @style
    async def post_async(self, client, request):
        return (await client.post(self.url, content=json.dumps(request))).raise_for_status().json()

    @style
    def stream(self, client, request):
        with client.stream("POST", self.url, json=streamed(request)) as response:
            yield response
            yield from response.iter_lines()
            response.raise_for_status()

    @style
    async def stream_async(self, client, request):
        async with client.stream("POST", self.url, json=streamed(request)) as response:
            yield response
            async for line in response.aiter_lines():
                yield line
            response.raise_for_status()


class TestHttpx2(TestHttpx):
    library = httpx2


class TestRequests(ByHand):
    test_a_cancelled_call_is_not_a_failure = None  # it has no async client

    def connect(self, url, retries):
        return requests.Session()

    @style
    def post(self, client, request):
        response = client.post(self.url, data=json.dumps(request))
        response.raise_for_status()
        return response.json()

    @style
    def stream(self, client, request):
        with client.post(self.url, json=streamed(request), stream=True) as response:
            yield response
            yield from response.iter_lines()
            response.raise_for_status()


class TestAiohttp(ByHand):
    def connect_async(self, url, retries):
        return aiohttp.ClientSession()

    @style
    async def post(self, client, request):
        async with client.post(self.url, json=request) as response:
            answer = await response.json()
            response.raise_for_status()
            return answer

    @style
    async def lines(self, client, request):
        async with client.post(self.url, data=json.dumps(streamed(request))) as response:
            yield response
            async for line in response.content:
                yield line
            response.raise_for_status()


async def with_httpx(url, body, **options):
    return httpx.post(url, content=body, **options).status_code


async def with_requests(url, body, **options):
    return requests.post(url, data=body, **options).status_code


async def with_aiohttp(url, body, **options):
    async with aiohttp.ClientSession() as session, session.post(url, data=body, **options) as response:
        await response.read()
        return response.status


with_each_library = pytest.mark.parametrize("post", [with_httpx, with_requests, with_aiohttp])


@pytest.fixture
def calls():
    with testing.capture(capture_http=True) as heard:
        yield heard


@with_each_library
async def test_a_post_that_is_no_model_call_leaves_nothing(post, provider, calls):
    provider.default = Raw({"ok": True})
    for path, body in [
        ("/surveys/7/responses", b'{"answers": [1, 2], "input": "SECRET"}'),
        ("/models/7/responses", b'{"input": "SECRET"}'),
        ("/surveys/7/responses", b'{"model": "Civic", "rating": 5}'),
        ("/v1/messages", b'{"to": "+15550100", "text": "SECRET"}'),
        ("/v1/messages", b'{"model": "sms", "messages": [{"to": "+15550100"}]}'),
        ("/api/chat", b'{"messages": [{"role": "user", "content": "SECRET"}]}'),
        ("/v1/messages", b"to=SECRET"),
        ("/v1/messages", b"\xff\xfe"),
        ("/v1/messages", b'{"a":' + b"[" * 100_000),
        ("/v1/messages", b""),
        ("/orders", json.dumps(BODY).encode()),
    ]:
        assert await post(provider.url + path, body) == 200
        assert provider.last.body == body
    assert calls.spans == []


@with_each_library
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages", {"model": "m", "messages": HELLO, "tools": [sdks.anthropic_tool("refund")]}),
        ("/v1/responses", {"model": "m", "input": "Hello", "tools": [{"type": "function", "name": "refund"}]}),
        ("/openai/deployments/m/chat/completions?api-version=1", {"messages": HELLO, "tools": BODY["tools"]}),
        ("/model/m/converse", {"messages": HELLO, "toolConfig": {"tools": [sdks.bedrock_tool("refund")]}}),
        ("/api/chat", BODY),
        (
            "/v1beta/models/m:generateContent?key=SECRET-0123456789",
            {"contents": [{"parts": [{"text": "Hello"}]}], "tools": [{"functionDeclarations": [{"name": "refund"}]}]},
        ),
    ],
)
async def test_each_format(post, path, body, provider, calls):
    await post(provider.url + path, json.dumps(body).encode())
    call = only(calls)
    assert (call.tool_names, call.model, call.record.body) == (["refund"], "m", provider.last.body)
    assert call.attributes["raindrop.call.outcome"] == "complete"
    assert "SECRET" not in repr(calls.spans)


@with_each_library
async def test_a_key_that_an_error_quotes_is_not_recorded(post, provider, calls):
    provider.script(Error(401, "Bad key: SECRET-0123456789"))
    await post(provider.url + CHAT, json.dumps(BODY), headers={"Authorization": "Bearer SECRET-0123456789"})
    assert "Bad key" in only(calls).record.error
    assert "SECRET" not in repr(calls.spans)


@with_each_library
@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 0),
        ({"capture_http": True}, 1),
        ({"capture_http": True, "block_instruments": ["httpx", "requests", "aiohttp"]}, 0),
    ],
)
async def test_init_and_a_test_hear_them_only_if_asked(post, options, count, provider, raindrop_calls):
    raindrop.init(exporter=(exporter := InMemorySpanExporter()), **options)
    with raindrop.begin(user_id="u7"):
        await post(provider.url + CHAT, json.dumps(BODY))
    await post(provider.url + CHAT, json.dumps(BODY))
    raindrop.flush()
    assert [span.name for span in exporter.get_finished_spans()].count("chat m") == 2 * count
    assert raindrop_calls == []


@pytest.mark.parametrize("sdk", sdks.EACH)
def test_a_request_of_an_sdk_is_one_span(sdk, provider, calls):
    sdk(provider.url)([sdks.function()])
    assert only(calls).tool_names == ["f"]


def test_a_blocked_sdk_is_not_recorded_one_level_down(provider):
    raindrop.init(exporter=(exporter := InMemorySpanExporter()), capture_http=True, block_instruments=["openai"])
    sdks.chat(provider.url)([sdks.function()])
    raindrop.flush()
    assert exporter.get_finished_spans() == ()


def test_a_request_beneath_an_ordinary_one_is_still_heard(provider, calls):
    def app(request):
        return httpx.Response(httpx.post(provider.url + CHAT, json=BODY).status_code)

    httpx.Client(transport=httpx.MockTransport(app)).post(provider.url + "/ask", json={"question": "Hello"})
    assert only(calls).tool_names == ["refund"]


def test_a_body_that_is_a_generator_is_left_alone(provider, calls):
    for send in (
        functools.partial(httpx.post, content=iter([b"{}"])),
        functools.partial(requests.post, data=iter([b"{}"])),
    ):
        assert send(provider.url + CHAT).status_code == 200
    assert ([each.body for each in provider.requests], calls) == ([b"{}", b"{}"], [])


@pytest.mark.parametrize("method", ["iter_any", "iter_chunks", "iter_chunked"])
async def test_every_way_to_read_an_aiohttp_stream(method, provider, calls):
    async with aiohttp.request("POST", provider.url + CHAT, json=streamed(BODY)) as response:
        async for _ in getattr(response.content, method)(*[7] * (method == "iter_chunked")):
            pass
    assert "Hello there" in only(calls).attributes["gen_ai.output.messages"]
    assert calls[0].attributes["raindrop.call.outcome"] == "complete"
