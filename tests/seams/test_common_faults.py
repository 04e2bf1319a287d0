"""Faults that users of other instrumentations report, through the real SDKs. The contract suite has the rest."""

import asyncio
import contextvars
import gc
import json
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop import client as raindrop_client
from raindrop import testing
from support import sdks
from support.contract import OUTCOME, only
from support.oracle import recorded_tools
from support.provider import Call, Error, Raw, Reply
from support.sdks import HELLO, anthropic_tool, function
from support.spelling import SSE, sse

CHAT_TOOL = {"type": "function", "function": function()}
ASK = {"model": "m", "messages": HELLO}


@pytest.fixture(params=sdks.EACH)
def send(request, provider):
    return request.param(provider.url)


@pytest.fixture
def gpt(provider):
    with openai.OpenAI(base_url=provider.url, max_retries=0) as client:
        yield client


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(base_url=provider.url, max_retries=0) as client:
        yield client


@pytest.fixture
def shared_provider():
    """Captures into an application's tracer provider, and gives that provider's exporter."""
    exporter, tracer_provider = InMemorySpanExporter(), TracerProvider()
    tracer_provider.add_span_processor(SimpleSpanProcessor(exporter))
    raindrop.init(tracer_provider=tracer_provider)
    return exporter


def chunk(delta=None, finish=None):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    return sse({"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": choices})


def test_setting_up_twice_gives_one_span(send, raindrop_calls):
    exporter = InMemorySpanExporter()
    raindrop.init(exporter=exporter)
    raindrop.init(exporter=exporter)
    send([function()])
    raindrop.flush()
    assert (len(exporter.get_finished_spans()), len(raindrop_calls)) == (1, 1)


def test_a_subclass_that_calls_super_gives_one_span(provider, raindrop_calls):
    class Logged(openai.OpenAI):
        def request(self, *args, **kwargs):
            return super().request(*args, **kwargs)

    raindrop.wrap(Logged(base_url=provider.url)).chat.completions.create(**ASK, tools=[CHAT_TOOL])
    assert only(raindrop_calls).tool_names == ["f"]


async def test_a_call_in_a_worker_thread_keeps_its_trace_and_override(send, raindrop_calls):
    with raindrop.begin(user_id="u7", event="support", tools=[function("shown")]), ThreadPoolExecutor() as pool:
        await asyncio.to_thread(send, [function()])
        pool.submit(contextvars.copy_context().run, send, [function()]).result()
    assert [call.tool_names for call in raindrop_calls] == [["shown"]] * 2
    assert len({span.trace_id for span in raindrop_calls.spans}) == 1


async def test_concurrent_calls_on_one_client_keep_their_own_lists(provider, raindrop_calls):
    provider.default = lambda request: Reply(calls=[Call(request.tool_names[0])], delay=0.001)
    async with anthropic.AsyncAnthropic(base_url=provider.url) as client:

        async def ask(number):
            async with client.messages.stream(**ASK, max_tokens=9, tools=[anthropic_tool(f"t{number}")]) as stream:
                await stream.until_done()

        await asyncio.gather(*map(ask, range(20)))
    assert sorted((c.tool_names, c.called) for c in raindrop_calls) == sorted(([f"t{n}"],) * 2 for n in range(20))


def test_running_totals_are_not_summed_and_cached_tokens_count(claude, provider, raindrop_calls):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "output_tokens": 1}
    events = [
        {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": [], "usage": usage}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage | {"output_tokens": 9}},
        {"type": "message_stop"},
    ]
    provider.script(Raw([sse(event) for event in events], SSE))
    list(claude.messages.create(**ASK, max_tokens=9, stream=True))
    attributes = only(raindrop_calls).attributes
    assert (attributes["gen_ai.usage.input_tokens"], attributes["gen_ai.usage.output_tokens"]) == (105, 9)


def test_unset_values_mean_no_tools(gpt, claude, raindrop_calls, caplog):
    for unset in ("omit", "NOT_GIVEN", "None"):
        gpt.chat.completions.create(**ASK, tools=getattr(openai, unset, None))
        gpt.responses.create(model="m", input="Hello", tools=getattr(openai, unset, None))
        claude.messages.create(**ASK, max_tokens=9, tools=getattr(anthropic, unset, None))
    assert [call.tools for call in raindrop_calls] == [[]] * 9
    assert caplog.records == []


def test_an_argument_that_the_sdk_cannot_send_raises_its_own_error(gpt, provider, raindrop_calls):
    loop = {}
    loop["self"] = loop
    for value in (b"bytes", dict, loop):
        with pytest.raises((TypeError, ValueError, RecursionError), match=r"(?i)serializable|circular|recursion"):
            gpt.chat.completions.create(**ASK, extra_body={"tools": [value]})
    assert (provider.requests, raindrop_calls) == ([], [])


@pytest.mark.parametrize("body", [{"id": "c", "choices": None}, {"choices": [None], "usage": "many"}, b"[]", b"null"])
def test_a_malformed_reply_costs_only_the_output(gpt, provider, raindrop_calls, body):
    provider.script(Raw(body))
    raw = gpt.chat.completions.with_raw_response.create(**ASK, tools=[CHAT_TOOL])
    assert raw.status_code == 200
    assert (only(raindrop_calls).tool_names, raindrop_calls[0].called) == (["f"], [])


def test_a_gateways_html_error_fails_the_span(gpt, provider, raindrop_calls):
    provider.script(Raw(b"<h1>Bad gateway \xff</h1>", "text/html", 502))
    with pytest.raises(openai.InternalServerError):
        gpt.chat.completions.create(**ASK, tools=[CHAT_TOOL])
    call = only(raindrop_calls)
    assert (call.tool_names, call.attributes["http.response.status_code"]) == (["f"], 502)


def test_nothing_is_kept_for_each_call(gpt, provider):
    class Discard:
        keeps_body, count = False, 0

        def emit(self, record):
            self.count += 1

    def blocks_after(count):
        for number in range(count):
            tools = [{"type": "function", **function()}]
            stream = gpt.post("/responses", body={"input": str(number), "tools": tools}, cast_to=bytes)
            assert stream
        provider.requests.clear()
        gc.collect()
        return sys.getallocatedblocks()

    provider.default = Raw({"output": [], "status": "completed"})
    gc.freeze()
    undo = raindrop_client.listen(sink := Discard())
    try:
        warm = blocks_after(150)
        assert blocks_after(1200) - warm < 1200  # long enough that another thread's allocations are lost in it
    finally:
        undo()
        gc.unfreeze()
    assert sink.count == 1350


def test_a_stream_is_not_read_ahead_and_an_unread_response_ends_at_close(gpt, provider, raindrop_calls):
    provider.script(Reply(hold=(release := threading.Event())))
    stream = gpt.chat.completions.create(**ASK, stream=True)
    assert isinstance(stream, openai.Stream)
    assert next(stream).choices[0].delta.role == "assistant"
    assert raindrop_calls == []
    release.set()
    list(stream)
    with gpt.chat.completions.with_streaming_response.create(**ASK):
        pass
    assert [call.attributes[OUTCOME] for call in raindrop_calls] == ["complete", "incomplete"]


async def test_a_stream_closed_in_another_task_logs_nothing(provider, shared_provider, caplog):
    provider.script(Reply(hold=threading.Event()))
    async with openai.AsyncOpenAI(base_url=provider.url) as client:

        async def chunks():
            async with await client.chat.completions.create(**ASK, stream=True) as stream:
                async for each in stream:
                    yield each

        generator = chunks()
        await asyncio.ensure_future(anext(generator))
        await asyncio.ensure_future(generator.aclose())
    assert only(shared_provider.get_finished_spans()).attributes[OUTCOME] == "incomplete"
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


async def test_a_task_cancelled_between_two_reads_is_cancelled(provider, raindrop_calls):
    provider.script(Reply(hold=threading.Event()))
    async with anthropic.AsyncAnthropic(base_url=provider.url) as client:

        async def read():
            async with client.messages.stream(**ASK, max_tokens=9) as stream:
                async for _ in stream:
                    asyncio.current_task().cancel()
                    await asyncio.sleep(1)

        await asyncio.wait([asyncio.create_task(read())])
    assert only(raindrop_calls).attributes[OUTCOME] == "cancelled"


async def test_a_connection_lost_after_the_last_event_is_no_failure(provider, raindrop_calls):
    provider.script(Reply(cut_at=99))
    async with openai.AsyncOpenAI(base_url=provider.url) as client:
        assert [each async for each in await client.chat.completions.create(**ASK, stream=True)]
    assert only(raindrop_calls).attributes[OUTCOME] == "complete"


def test_an_error_inside_a_stream_fails_the_span(claude, provider, raindrop_calls):
    provider.script(Raw([sse({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})], SSE))
    with pytest.raises(anthropic.APIStatusError):
        list(claude.messages.create(**ASK, max_tokens=9, stream=True))
    call = only(raindrop_calls)
    assert (call.attributes["error.type"], call.record.error) == ("overloaded_error", "Busy")


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, "x", "f", '{"a":'), (0, None, None, '"1"}'), (0, "y", "g", '{"a":"2"}')],
        [(None, "x", "f", '{"a":'), (None, None, None, '"1"}'), (None, "y", "g", '{"a":"2"}')],
        [(0, "x", "f", '{"a":'), (1, "y", "g", '{"a":'), (0, None, None, '"1"}'), (1, None, None, '"2"}')],
    ],
    ids=["same index", "no index", "interleaved"],
)
def test_streamed_tool_calls_are_neither_lost_nor_fused(gpt, provider, raindrop_calls, pieces):
    calls = [{"index": i, "id": id_, "function": {"name": name, "arguments": text}} for i, id_, name, text in pieces]
    deltas = [{"tool_calls": [{key: value for key, value in call.items() if value is not None}]} for call in calls]
    provider.script(Raw([chunk(), *map(chunk, deltas), chunk({}, "tool_calls"), b"data: [DONE]\n\n"], SSE))
    list(gpt.chat.completions.create(**ASK, stream=True))
    parts = only(json.loads(only(raindrop_calls).attributes["gen_ai.output.messages"]))["parts"]
    assert [(p["id"], p["name"], p["arguments"]) for p in parts] == [("x", "f", {"a": "1"}), ("y", "g", {"a": "2"})]
    assert "stream_options" not in provider.last.json


def test_the_clients_keys_are_sent_and_never_recorded(send, provider, raindrop_calls):
    send([function()])
    assert "SECRET" in str(provider.last.headers)
    assert "SECRET" not in repr(only(raindrop_calls).record)


@pytest.mark.parametrize("stream", [False, True])
def test_credentials_inside_tools_are_sent_and_never_recorded(gpt, claude, provider, raindrop_calls, stream):
    mcp = {"type": "mcp", "server_label": "shop", "authorization": "SECRET", "headers": {"k": "SECRET"}}
    server = {"type": "url", "name": "shop", "url": "https://shop.test/mcp?k=SECRET", "authorization_token": "SECRET"}
    list(gpt.responses.create(model="m", input="Hello", tools=[mcp], stream=stream))
    list(claude.beta.messages.create(**ASK, max_tokens=9, stream=stream, extra_body={"mcp_servers": [server]}))
    provider.script(Error(400, "Bad token SECRET"))
    with pytest.raises(openai.BadRequestError):
        gpt.responses.create(model="m", input="Hello", tools=[mcp], stream=stream)
    assert all(b"SECRET" in request.body for request in provider.requests)
    assert [[tool.type for tool in call.tools] for call in raindrop_calls] == [["provider-defined"]] * 3
    assert "SECRET" not in repr([(call.record, call.attributes) for call in raindrop_calls])


def test_a_schema_that_names_credentials_stays_whole(send, provider, raindrop_calls):
    properties = {name: {"type": "string", "default": "x"} for name in ("authorization", "session", "api_key")}
    send([function(schema={"type": "object", "properties": properties})])
    assert only(raindrop_calls).tools[0].input_schema["properties"] == properties


def test_many_tools_and_messages_take_no_more_attributes(send, provider, shared_provider):
    send([function()])
    turns = [{"role": ("user", "assistant")[number % 2], "content": f"Turn {number}"} for number in range(71)]
    send([function(f"tool_{number}") for number in range(117)], turns)
    small, large = shared_provider.get_finished_spans()
    assert (set(large.attributes), large.dropped_attributes) == (set(small.attributes), 0)
    assert recorded_tools(large.attributes) == provider.last.tools


def test_a_lone_surrogate_reaches_the_collector_escaped(provider, collector):
    raindrop.init(endpoint=collector.url)
    sdks.converse(provider.url)([function(description="é a\ud83e")], [{"role": "user", "content": "a\ud83e"}])
    raindrop.flush()
    attributes = only(collector.spans).attributes
    assert recorded_tools(attributes) == provider.last.tools
    assert "é a\\ud83e" in attributes["ai.prompt.tools"][0]


def test_a_client_on_the_older_httpx_is_tapped_too(provider, raindrop_calls):
    provider.script(Reply(calls=[Call("f")], gzip=True))
    with openai.OpenAI(base_url=provider.url, http_client=httpx.Client()) as client:
        list(client.chat.completions.create(**ASK, tools=[CHAT_TOOL], stream=True))
    assert (only(raindrop_calls).tool_names, raindrop_calls[0].called) == (["f"], ["f"])


@pytest.mark.parametrize("events", [1, 1000])
def test_an_async_stream_leaves_no_more_to_the_loops_finaliser_than_without_us(provider, events):
    async def left_over():
        hooks, found = sys.get_asyncgen_hooks(), []
        sys.set_asyncgen_hooks(hooks.firstiter, lambda each: (found.append(each.__qualname__), hooks.finalizer(each)))
        async with openai.AsyncOpenAI(base_url=provider.url) as client:
            async with await client.chat.completions.create(**ASK, stream=True) as stream:
                for _ in range(events):
                    await anext(stream, None)
            del stream
        gc.collect()
        return found

    without = asyncio.run(left_over())
    with testing.capture() as calls:
        assert asyncio.run(left_over()) == without
    assert len(calls) == 1


def test_only_routes_that_run_a_model_are_calls(gpt, claude, provider, raindrop_calls):
    provider.default = Raw({"data": [{"embedding": [0.0]}], "output": []})
    gpt.embeddings.create(model="m", input="Hello")
    gpt.chat.completions.list()
    gpt.responses.input_tokens.count(model="m", input="Hello")
    gpt.responses.retrieve("resp_1")
    claude.messages.count_tokens(**ASK, tools=[anthropic_tool()])
    claude.messages.batches.create(requests=[])
    assert raindrop_calls == []
    gpt.responses.compact(model="m", input="Hello", extra_body={"tools": [{"type": "function", **function()}]})
    assert only(raindrop_calls).tool_names == ["f"]
