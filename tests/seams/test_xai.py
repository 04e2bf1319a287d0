"""The xai-sdk, against a gRPC server on loopback."""

import asyncio
import gc
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop import testing
from support.contract import ARGUMENTS, OUTCOME, SCHEMA, collected, only
from support.heavy import heavy
from support.oracle import recorded_tools

xai_sdk, grpc = heavy("xai_sdk"), heavy("grpc")
chat, tools, pb = heavy("xai_sdk.chat"), heavy("xai_sdk.tools"), heavy("xai_sdk.proto").chat_pb2
deferred_pb = heavy("xai_sdk.proto").deferred_pb2

KEY = "xai-SECRET-0123456789"
REFUND = chat.tool("refund", "Refunds", SCHEMA)
CALL = {"id": "call_1", "function": {"name": "refund", "arguments": json.dumps(ARGUMENTS)}}
USAGE = {"prompt_tokens": 11, "completion_tokens": 5, "reasoning_tokens": 2}
HEAD = {"id": "resp_1", "model": "grok"}


class Server:
    """It keeps each request's bytes and metadata."""

    def __init__(self):
        self.requests, self.refusal, self.hold = [], None, None
        self.steps = [({"role": "ROLE_ASSISTANT", "content": "One moment", "tool_calls": [CALL]}, "REASON_TOOL_CALLS")]

    @property
    def last(self):
        return pb.GetCompletionsRequest.FromString(self.requests[-1][0])

    def receive(self, body, context):
        self.requests.append((body, tuple(context.invocation_metadata())))
        if self.refusal:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, self.refusal)

    def answer(self):
        outputs = [{"index": at, "message": step, "finish_reason": end} for at, (step, end) in enumerate(self.steps)]
        return pb.GetChatCompletionResponse(**HEAD, outputs=outputs, usage=USAGE)

    def complete(self, body, context):
        self.receive(body, context)
        return self.answer().SerializeToString()

    def stream(self, body, context):
        self.receive(body, context)
        for at, (step, end) in enumerate(self.steps):
            text = step.get("content", "")
            first = {"index": at, "delta": {"role": step["role"], "content": text[:3]}}
            yield pb.GetChatCompletionChunk(**HEAD, outputs=[first]).SerializeToString()
            if self.hold:
                self.hold.wait(10)
            rest = {"index": at, "delta": step | {"content": text[3:]}, "finish_reason": end}
            yield pb.GetChatCompletionChunk(**HEAD, outputs=[rest], usage=USAGE).SerializeToString()

    def defer(self, body, context):
        self.receive(body, context)
        return deferred_pb.StartDeferredResponse(request_id="r1").SerializeToString()

    def poll(self, body, context):
        return pb.GetDeferredCompletionResponse(status="DONE", response=self.answer()).SerializeToString()


@pytest.fixture
def server():
    state, listener = Server(), grpc.server(ThreadPoolExecutor(4))
    methods = {
        "GetCompletion": grpc.unary_unary_rpc_method_handler(state.complete),
        "GetCompletionChunk": grpc.unary_stream_rpc_method_handler(state.stream),
        "StartDeferredCompletion": grpc.unary_unary_rpc_method_handler(state.defer),
        "GetDeferredCompletion": grpc.unary_unary_rpc_method_handler(state.poll),
    }
    listener.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("xai_api.Chat", methods)])
    state.port = listener.add_insecure_port("127.0.0.1:0")
    listener.start()
    yield state
    if state.hold:
        state.hold.set()
    listener.stop(0).wait()


def connect(server, kind=xai_sdk.Client):
    return kind(api_key=KEY, api_host=f"127.0.0.1:{server.port}", use_insecure_channel=True)


def begin(client, offered=(REFUND,), **options):
    return client.chat.create("grok", messages=[chat.user("Refund order 7")], tools=list(offered), **options)


async def ask(server, style, **options):
    """What the caller sees of one call."""
    method, _, is_async = style.partition(" ")
    if not is_async:
        with connect(server) as client:
            result = getattr(begin(client, **options), method)()
            return [chunk.proto for _, chunk in result] if method == "stream" else result.proto
    async with connect(server, xai_sdk.AsyncClient) as client:
        result = getattr(begin(client, **options), method)()
        return [chunk.proto async for _, chunk in result] if method == "stream" else (await result).proto


each_style = pytest.mark.parametrize(
    "style", ["sample", "sample async", "stream", "stream async", "defer", "defer async"]
)


@each_style
async def test_a_call_is_one_exact_span_and_is_not_changed(server, style):
    untraced = await ask(server, style)
    with testing.capture() as calls:
        assert await ask(server, style) == untraced
    assert server.requests[0] == server.requests[1]
    call, sent = only(calls), only(server.last.tools).function
    assert recorded_tools(call.attributes) == [
        {"name": sent.name, "description": sent.description, "schema": json.loads(sent.parameters)}
    ]
    assert (call.model, call.tool_calls) == ("grok", [testing.ToolCall("refund", ARGUMENTS)])
    expected = {
        "gen_ai.provider.name": "x_ai",
        "raindrop.tools.capture": "exact",
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
        "server.port": server.port,
        OUTCOME: "complete",
    }
    assert {name: call.attributes.get(name) for name in expected} == expected
    assert "Refund order 7" in call.attributes["gen_ai.input.messages"]
    assert "One moment" in call.attributes["gen_ai.output.messages"]


@each_style
async def test_a_refusal_fails_the_span_and_keeps_the_key_out(server, style, raindrop_calls):
    server.refusal = f"Bad key {KEY}"
    with pytest.raises(grpc.RpcError):
        await ask(server, style)
    call = only(raindrop_calls)
    assert (call.tool_names, call.attributes[OUTCOME]) == (["refund"], "failed")
    assert "Bad key" in call.record.error
    assert KEY not in repr(raindrop_calls.spans)


@each_style
async def test_the_sdks_own_span_gets_the_tools_and_ours_is_not_made(server, style, monkeypatch):
    application, exporter = TracerProvider(), InMemorySpanExporter()
    application.add_span_processor(SimpleSpanProcessor(exporter))
    for module in ("sync", "aio"):  # as a global provider would
        monkeypatch.setattr(f"xai_sdk.{module}.chat.tracer", application.get_tracer("xai_sdk"))
    raindrop.init(tracer_provider=application)
    await ask(server, style)
    raindrop.flush()
    span = only(exporter.get_finished_spans())
    assert span.instrumentation_scope.name == "xai_sdk"
    assert [tool["name"] for tool in recorded_tools(span.attributes)] == ["refund"]


async def test_no_tools_and_the_choice(server, raindrop_calls):
    await ask(server, "sample", offered=())
    await ask(server, "sample", tool_choice="required", parallel_tool_calls=False)
    await ask(server, "sample", tool_choice=chat.required_tool("refund"))
    assert raindrop_calls[0].tools == []
    assert [json.loads(call.attributes["ai.prompt.toolChoice"]) for call in raindrop_calls[1:]] == [
        {"type": "required", "parallel": False},
        {"type": "tool", "toolName": "refund"},
    ]


@pytest.mark.parametrize("style", ["sample", "stream"])
async def test_tools_that_the_server_runs(server, style, raindrop_calls):
    search = {
        "id": "s1",
        "type": "TOOL_CALL_TYPE_WEB_SEARCH_TOOL",
        "function": {"name": "web_search", "arguments": "{}"},
    }
    server.steps = [
        ({"role": "ROLE_ASSISTANT", "tool_calls": [search]}, "REASON_TOOL_CALLS"),
        ({"role": "ROLE_TOOL", "content": "Found", "tool_calls": [search]}, "REASON_INVALID"),
        ({"role": "ROLE_ASSISTANT", "content": "It is sunny"}, "REASON_STOP"),
    ]
    remote = tools.mcp("https://mcp.example/mcp", authorization="SECRET", extra_headers={"X-Key": "SECRET"})
    await ask(server, style, offered=[tools.web_search(), tools.code_execution(), remote])
    call = only(raindrop_calls)
    assert [(tool.type, tool.id) for tool in call.tools] == [
        ("provider-defined", name) for name in ("web_search", "code_execution", "mcp")
    ]
    parts = only(json.loads(call.attributes["gen_ai.output.messages"]))["parts"]
    assert [part["type"] for part in parts] == ["server_tool_call", "server_tool_call_response", "text"]
    assert "SECRET" not in repr([call.attributes, call.record.body])


def test_parse(server, raindrop_calls):
    class Verdict(pydantic.BaseModel):
        refunded: bool

    server.steps = [({"role": "ROLE_ASSISTANT", "content": '{"refunded": true}'}, "REASON_STOP")]
    with connect(server) as client:
        assert begin(client).parse(Verdict)[1].refunded
    assert only(raindrop_calls).tool_names == ["refund"]


def test_a_tools_result_is_in_the_next_call(server, raindrop_calls):
    with connect(server) as client:
        conversation = begin(client)
        conversation.append(conversation.sample()).append(chat.tool_result("Refunded", "call_1")).sample()
    _, asked, answered = json.loads(raindrop_calls[1].attributes["gen_ai.input.messages"])
    assert (asked["parts"][-1]["arguments"], answered["role"]) == (ARGUMENTS, "tool")
    assert (answered["parts"][0]["id"], answered["parts"][0]["response"]) == ("call_1", "Refunded")


async def test_an_abandoned_and_a_cancelled_stream(server, raindrop_calls):
    server.hold = threading.Event()
    gc.freeze()  # so that a collection walks only what this test made
    with connect(server) as client:
        next(begin(client).stream())
        await collected(raindrop_calls, 1)
    gc.unfreeze()
    task = asyncio.create_task(ask(server, "stream async"))
    while len(server.requests) < 2:
        await asyncio.sleep(0.001)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [(call.tool_names, call.attributes[OUTCOME]) for call in raindrop_calls] == [
        (["refund"], "incomplete"),
        (["refund"], "cancelled"),
    ]


def test_wrap_captures_one_client_with_its_override(server):
    recorder = raindrop.Raindrop(exporter=(exporter := InMemorySpanExporter()), auto_instrument=False)
    with recorder.wrap(connect(server), tools=[{"name": "shown"}]) as wrapped, connect(server) as other:
        begin(wrapped).sample()
        begin(other).sample()
    recorder.flush()
    assert [tool["name"] for tool in recorded_tools(only(exporter.get_finished_spans()).attributes)] == ["shown"]


async def test_with_content_off_nothing_of_the_request_is_recorded(server, raindrop_calls, monkeypatch):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    await ask(server, "sample")
    assert only(raindrop_calls).tools is None
    assert "refund" not in repr(raindrop_calls.spans).lower()
