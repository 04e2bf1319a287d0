"""Requests that are answered later: OpenAI's background responses, and inline batches."""

import inspect
import json
import time

import pytest

import raindrop
from raindrop.calls import waiting
from raindrop.client import stop
from support import oracle, spelling
from support.core import chat_client, run_python
from support.oracle import recorded_tools
from support.provider import Call, Error, Raw, Reply
from support.sdks import HELLO, SCHEMA, anthropic_tool, function

pytest.importorskip("openai")
anthropic = pytest.importorskip("anthropic")
genai = pytest.importorskip("google.genai")

OUTCOME, TOKENS = "raindrop.call.outcome", "gen_ai.usage.input_tokens"
ASK = {"model": "m", "input": "Hi", "tools": [{"type": "function", **function()}], "background": True}
DONE, EVENTS = spelling.SPEAKERS["openai-responses"](Reply(calls=[Call("f")], id="resp_later"), "m", ASK)
EVENTS[0]["response"]["background"] = True


def state(status, **fields):
    return Raw(DONE | {"status": status, "output": [], "usage": None, "background": True} | fields)


def stream(events):
    return Raw([f"data: {json.dumps(event)}\n\n".encode() for event in events], "text/event-stream")


def outcomes(calls):
    return [(call.attributes[OUTCOME], call.tool_names, call.called, call.attributes.get(TOKENS)) for call in calls]


async def result(value):
    return await value if inspect.isawaitable(value) else value


@pytest.mark.parametrize("kind", ["OpenAI", "AsyncOpenAI"])
async def test_polling_gives_one_span_with_the_answer(kind, provider, raindrop_calls):
    provider.script(state("queued"), state("in_progress"), Error(500), Raw(DONE), Raw(DONE))
    responses = chat_client(provider, kind).responses
    await result(responses.create(**ASK))
    await result(responses.retrieve("resp_later"))
    with pytest.raises(Exception, match="500"):
        await result(responses.retrieve("resp_later"))
    for _ in range(2):
        assert (await result(responses.retrieve("resp_later"))).output[0].name == "f"
    assert outcomes(raindrop_calls) == [("complete", ["f"], ["f"], 11)]
    assert raindrop_calls[0].record.body == provider.requests[0].body


def test_a_stream_that_is_left_and_resumed_gives_one_span(provider, raindrop_calls):
    provider.script(stream(EVENTS), stream(EVENTS[2:4]), stream(EVENTS[4:]))
    responses = chat_client(provider).responses
    with responses.create(**ASK, stream=True) as events:
        next(events)
    for last in (1, 3):
        list(responses.retrieve("resp_later", stream=True, starting_after=last))
    assert outcomes(raindrop_calls) == [("complete", ["f"], ["f"], 11)]


def test_a_cancelled_and_a_failed_response_say_so(provider, raindrop_calls):
    failed = state("failed", error={"code": "server_error", "message": "Sorry"})
    provider.script(state("queued"), state("cancelled"), state("queued"), failed)
    responses = chat_client(provider).responses
    responses.cancel(responses.create(**ASK).id)
    responses.retrieve(responses.create(**ASK).id)
    assert outcomes(raindrop_calls) == [("cancelled", ["f"], [], None), ("failed", ["f"], [], None)]


def test_a_flush_sends_the_request_and_a_later_answer_keeps_its_settings(provider, collector):
    provider.script(state("queued"), state("queued"), Raw(DONE))
    raindrop.init(endpoint=collector.url)
    responses = chat_client(provider).responses
    with raindrop.prompt_tools([function("shown")]):
        responses.create(**ASK)
    for _ in range(2):
        raindrop.flush()
        responses.retrieve("resp_later")
    raindrop.flush()
    found = [(span.attributes[OUTCOME], span.tool_names, span.attributes.get(TOKENS)) for span in collector.spans]
    assert found == [("submitted", ["shown"], None), ("complete", ["shown"], 11)]


def test_a_request_that_is_never_fetched_is_sent_after_a_while(provider, collector, monkeypatch):
    monkeypatch.setattr(waiting, "PATIENCE_SECONDS", 0.01)
    provider.script(state("queued"))
    raindrop.init(endpoint=collector.url, disable_batch=True)
    chat_client(provider).responses.create(**ASK)
    deadline = time.monotonic() + 20
    while not collector.spans and time.monotonic() < deadline:
        time.sleep(0.02)
    assert [span.attributes[OUTCOME] for span in collector.spans] == ["submitted"]


def test_a_request_that_is_never_fetched_is_sent_at_exit(provider, collector):
    provider.script(state("queued"))
    source = f"""
        import openai, raindrop
        raindrop.init(endpoint={collector.url!r})
        openai.OpenAI(base_url={provider.url!r}).responses.create(**{ASK!r})
    """
    assert run_python(source).stderr == ""
    assert [(span.attributes[OUTCOME], span.tool_names) for span in collector.spans] == [("submitted", ["f"])]


LISTS = {"first": ["f", "g"], "second": []}


def submit_to_anthropic(provider, is_async, beta=False):
    provider.default = Raw({"id": "batch_1"})
    client = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=provider.url, max_retries=0)
    ask = {"model": "m", "max_tokens": 9, "messages": HELLO}
    requests = [
        {"custom_id": key, "params": ask | {"tools": list(map(anthropic_tool, names))}} for key, names in LISTS.items()
    ]
    return (client.beta if beta else client).messages.batches.create(requests=requests)


async def submit_to_gemini(provider, is_async):
    def config(names):
        declared = [{"name": name, "description": "Does it", "parameters_json_schema": SCHEMA} for name in names]
        return {"tools": [{"function_declarations": declared}]} if names else {}

    provider.default = Raw({"name": "batch_1"})
    client = genai.Client(api_key="test", http_options={"base_url": provider.url})
    requests = [
        {"contents": "Hello", "config": config(names), "metadata": {"key": key}} for key, names in LISTS.items()
    ]
    await result((client.aio if is_async else client).batches.create(model="m", src=requests))


def inline_requests(body):
    if "batch" in body:
        return [entry["request"] for entry in body["batch"]["inputConfig"]["requests"]["requests"]]
    return [entry["params"] for entry in body["requests"]]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "submit", [submit_to_anthropic, lambda *args: submit_to_anthropic(*args, True), submit_to_gemini]
)
async def test_each_request_of_a_batch_is_a_submitted_call(submit, is_async, provider):
    stop()
    await result(submit(provider, is_async))
    with raindrop.testing.capture() as calls:
        await result(submit(provider, is_async))
    plain, traced = provider.requests
    assert traced.body == plain.body
    sent = inline_requests(traced.json)
    assert [recorded_tools(call.attributes) for call in calls] == list(map(oracle.function_tools, sent))
    assert [json.loads(call.record.body) for call in calls] == sent
    assert outcomes(calls) == [("submitted", names, [], None) for names in LISTS.values()]
    ids = [(it.model, it.attributes["raindrop.batch.id"], it.attributes["raindrop.batch.request_id"]) for it in calls]
    assert ids == [("m", "batch_1", key) for key in LISTS]


@pytest.mark.parametrize("submit", [submit_to_anthropic, submit_to_gemini])
async def test_a_refused_batch_is_no_call(submit, provider, raindrop_calls):
    provider.script(Raw({"error": {"message": "No"}}, status=400))
    with pytest.raises(Exception, match="No"):
        await result(submit(provider, False))
    assert raindrop_calls == []


def test_a_batch_in_a_file_is_no_call(provider, raindrop_calls):
    provider.default = Raw({"name": "batch_1"})
    client = genai.Client(api_key="test", http_options={"base_url": provider.url})
    client.batches.create(model="m", src="files/requests")
    assert (len(provider.requests), raindrop_calls) == (1, [])
