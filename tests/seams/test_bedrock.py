"""What is particular to botocore, beyond the contract."""

import io
import json
import runpy
import sys

import pytest
from aiobotocore.httpxsession import HttpxSession
from botocore.exceptions import EventStreamError, ParamValidationError
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from raindrop_bedrock import RaindropBedrock, create_raindrop_bedrock
from support import bedrock
from support.contract import OUTCOME, only
from support.data import ROOT
from support.oracle import recorded_tools
from support.provider import Call, Raw, Reply
from support.sdks import HELLO, anthropic_tool, bedrock_tool
from support.spelling import FRAMES, frame

BODY = json.dumps({"anthropic_version": "bedrock-2023-05-31", "messages": HELLO, "tools": [anthropic_tool()]}).encode()
THROTTLED = [
    frame("messageStart", {"role": "assistant"}),
    frame("throttlingException", {"message": "Slow down"}, "exception"),
]


@pytest.fixture
def client(provider):
    provider.default = Reply(calls=[Call("f")], id="msg_1")
    return bedrock.client(provider.url)


def through_with(body):
    with body as raw:
        return raw.read()


def through_readinto(body):
    buffer = bytearray(10_000)
    return bytes(buffer[: body.readinto(buffer)])


@pytest.mark.parametrize(
    "read",
    [
        b"".join,
        through_with,
        through_readinto,
        lambda body: b"".join(body.readlines()),
        lambda body: b"".join(body.iter_lines(7)),
        lambda body: body.read(0) + body.read(10_000),
        lambda body: io.TextIOWrapper(body).read().encode(),
    ],
)
def test_every_way_to_read_a_body_ends_the_call(client, raindrop_calls, read):
    body = client.invoke_model(modelId="m", body=BODY)["body"]
    assert raindrop_calls == []
    assert json.loads(read(body))["id"] == "msg_1"
    assert (only(raindrop_calls).called, raindrop_calls[0].attributes[OUTCOME]) == (["f"], "complete")


IN_CHUNKS = [b'{"id": "msg_1", "content": [{"type": "tool_use", ', b'"name": "f"}]}']


def test_a_chunked_body_read_from_the_raw_response(client, provider, raindrop_calls):
    provider.script(Raw(IN_CHUNKS, "application/json"))
    with client.invoke_model(modelId="m", body=BODY)["body"] as raw:
        assert raw.chunked and b"".join(raw.stream()) == b"".join(IN_CHUNKS)
    assert (only(raindrop_calls).called, raindrop_calls[0].attributes[OUTCOME]) == (["f"], "complete")


async def test_a_chunked_body_read_from_aiohttps_reader(provider, raindrop_calls):
    provider.script(Raw(IN_CHUNKS, "application/json"))
    async with bedrock.async_client(provider.url) as client:
        body = (await client.invoke_model(modelId="m", body=BODY))["body"]
        assert b"".join([chunk async for chunk, _ in body.raw_stream.content.iter_chunks()]) == b"".join(IN_CHUNKS)
    assert (only(raindrop_calls).called, raindrop_calls[0].attributes[OUTCOME]) == (["f"], "complete")


def test_a_body_that_is_never_read_keeps_its_tools_and_the_headers_counts(client, provider, raindrop_calls):
    provider.script(Reply(headers={"x-amzn-bedrock-input-token-count": 40, "x-amzn-bedrock-output-token-count": 2}))
    client.invoke_model(modelId="m", body=BODY)["body"].close()
    attributes = only(raindrop_calls).attributes
    assert (raindrop_calls[0].tool_names, attributes[OUTCOME]) == (["f"], "incomplete")
    assert (attributes["gen_ai.usage.input_tokens"], attributes["gen_ai.usage.output_tokens"]) == (40, 2)


def test_a_file_body_is_sent_whole(client, provider, raindrop_calls, tmp_path):
    (path := tmp_path / "request.json").write_bytes(BODY)
    with path.open("rb") as file:
        for body in (file, io.BytesIO(BODY), bytearray(BODY)):
            client.invoke_model(modelId="m", body=body)["body"].read()
    assert [request.body for request in provider.requests] == [BODY] * 3
    assert [call.tool_names for call in raindrop_calls] == [["f"]] * 3


def test_a_file_that_cannot_be_rewound_is_left_unread(provider, raindrop_calls):
    class Pipe(io.RawIOBase):
        readinto = io.BytesIO(BODY).readinto

    client = bedrock.client(provider.url)
    client.meta.events.register("choose-signer", lambda **_: sys.modules["botocore"].UNSIGNED)
    client.invoke_model(modelId="m", body=Pipe())["body"].read()
    assert provider.last.body == BODY
    assert (only(raindrop_calls).tools, raindrop_calls[0].model) == (None, "m")


def test_an_unknown_body_is_unknown_and_an_embedding_is_no_call(client, raindrop_calls):
    for model in ("meta.llama3-8b-instruct-v1:0", "amazon.titan-embed-text-v2:0"):
        client.invoke_model(modelId=model, body='{"prompt": "Hello"}')["body"].read()
    call = only(raindrop_calls)
    assert (call.tools, call.attributes["raindrop.tools.unknown"]) == (None, "bedrock.unknown_body")


def test_a_list_that_an_event_handler_rewrites_is_recorded_as_sent(client, provider, raindrop_calls):
    def rewrite(request, **_):
        request.data = json.dumps({"toolConfig": {"tools": [bedrock_tool("added")]}}).encode()

    client.meta.events.register("before-sign", rewrite)
    client.converse(modelId="m")
    assert only(raindrop_calls).tool_names == provider.last.tool_names == ["added"]


def test_an_error_frame_fails_the_span_at_once(client, provider, raindrop_calls):
    provider.script(Raw(THROTTLED, FRAMES))
    stream = client.converse_stream(modelId="m")["stream"]
    with pytest.raises(EventStreamError):
        list(stream)
    call = only(raindrop_calls)
    assert (call.attributes["error.type"], call.record.error) == ("throttlingException", "Slow down")


async def test_an_error_frame_fails_an_async_span_at_once(provider, raindrop_calls):
    provider.script(Raw(THROTTLED, FRAMES))
    async with bedrock.async_client(provider.url) as client:
        stream = (await client.converse_stream(modelId="m"))["stream"]
        with pytest.raises(EventStreamError):
            [event async for event in stream]
        assert only(raindrop_calls).attributes["error.type"] == "throttlingException"


async def test_aiobotocore_on_httpx(provider, raindrop_calls):
    provider.default = Call("f")
    async with bedrock.async_client(provider.url, http_session_cls=HttpxSession) as client:
        await client.converse(modelId="m", toolConfig={"tools": [bedrock_tool()]})
        await (await client.invoke_model(modelId="m", body=BODY))["body"].read()
    assert [(call.tool_names, call.called) for call in raindrop_calls] == [(["f"], ["f"])] * 2


def test_other_services_and_operations_and_unsent_requests_are_no_calls(client, provider, raindrop_calls):
    provider.default = Raw({})
    bedrock.client(provider.url, service="sqs").list_queues()
    client.count_tokens(modelId="m", input={"converse": {}})
    with pytest.raises(ParamValidationError):
        client.converse(modelId="m", toolConfig={"tools": []})
    assert (len(provider.requests), raindrop_calls) == (2, [])


async def test_the_factory_captures_the_clients_that_it_wraps(client, provider):
    exporter = InMemorySpanExporter()
    rd = create_raindrop_bedrock(user_id="u7", exporter=exporter, tools=[bedrock_tool("of_the_factory")])
    assert isinstance(rd, RaindropBedrock)
    client.converse(modelId="m")
    assert rd.wrap(client) is client
    client.converse(modelId="m")
    async with bedrock.async_client(provider.url) as async_client:
        await rd.async_wrap(async_client, tools=[]).converse(modelId="m")
    rd.flush()
    spans = [span.attributes for span in exporter.get_finished_spans()]
    assert [[tool["name"] for tool in recorded_tools(each)] for each in spans] == [["of_the_factory"], []]
    assert {each["traceloop.association.properties.user_id"] for each in spans} == {"u7"}
    with pytest.raises(TypeError, match="SQS"):
        rd.wrap(bedrock.client(provider.url, service="sqs"))


def test_the_example(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", ["bedrock_client.py"])
    runpy.run_path(str(ROOT / "examples" / "bedrock_client.py"), run_name="__main__")
    assert '"name":"refund"' in capsys.readouterr().out
