"""Middleware can turn one method call into several requests. Each different request is a call; a retry is not."""

import asyncio

import anthropic
import pytest
from anthropic.lib.middleware import BetaAutoResumeMiddleware
from opentelemetry.sdk.trace import TracerProvider

import raindrop
from support.contract import OUTCOME, only
from support.provider import Call, Error, Hangup, Raw, Reply
from support.sdks import HELLO, anthropic_tool
from support.spelling import SSE, sse

ASK = {"model": "first", "max_tokens": 64, "messages": HELLO, "tools": [anthropic_tool("lookup")]}


def other(request, name="refund"):
    return request.copy(body={**request.json, "model": "second", "tools": [anthropic_tool(name)]})


def seen(calls):
    return sorted((call.model, call.tool_names, call.attributes[OUTCOME]) for call in calls)


@pytest.fixture(params=[{}, {"open_telemetry": {"tracer_provider": TracerProvider()}}], ids=["plain", "self-tracing"])
def options(request, provider):
    return {"base_url": provider.url, **request.param}


def test_a_rewritten_list_is_recorded_as_sent(options, raindrop_calls):
    client = anthropic.Anthropic(**options, middleware=[lambda request, call_next: call_next(other(request))])
    client.messages.create(**ASK)
    assert seen(raindrop_calls) == [("second", ["refund"], "complete")]


def caching():
    cache = []

    def middleware(request, call_next):
        cache.append(cache[0] if cache else call_next(request))
        return cache[0]

    return middleware


def test_an_answer_from_a_cache_is_marked_where_our_span_replaces_the_sdks(provider, raindrop_calls):
    raindrop.init(tracer_provider=(shared := TracerProvider()))
    client = anthropic.Anthropic(
        base_url=provider.url, open_telemetry={"tracer_provider": shared}, middleware=[caching()]
    )
    for _ in range(2):
        client.messages.create(**ASK)
    hits = [(call.attributes.get("raindrop.call.cache_hit"), call.tool_names) for call in raindrop_calls]
    assert hits == [(None, ["lookup"]), (True, None)]


def test_an_answer_from_a_cache_is_otherwise_no_call(options, provider, raindrop_calls):
    client = anthropic.Anthropic(**options, middleware=[caching()])
    assert client.messages.create(**ASK).id == client.messages.create(**ASK).id
    assert (len(provider.requests), len(raindrop_calls)) == (1, 1)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("failure", [Error(529), Hangup()], ids=["error", "hangup"])
def test_a_fallback_after_a_failure_is_a_second_call(options, provider, raindrop_calls, failure, stream):
    def fall_back(request, call_next):
        try:
            response = call_next(request)
        except anthropic.APIConnectionError:
            return call_next(other(request))
        response.close()
        return call_next(other(request))

    provider.script(failure)
    list(anthropic.Anthropic(**options, middleware=[fall_back]).messages.create(**ASK, stream=stream))
    assert seen(raindrop_calls) == [("first", ["lookup"], "failed"), ("second", ["refund"], "complete")]


async def test_requests_sent_at_once_keep_their_own_answers(options, provider, raindrop_calls):
    async def hedge(request, call_next):
        return (await asyncio.gather(call_next(request), call_next(other(request))))[0]

    provider.default = lambda request: Reply(calls=[Call(request.tool_names[0])], delay=0.01)
    async with anthropic.AsyncAnthropic(**options, middleware=[hedge]) as client:
        await client.messages.create(**ASK)
    assert sorted((call.tool_names, call.called) for call in raindrop_calls) == [(["lookup"],) * 2, (["refund"],) * 2]


def test_a_stream_resumed_after_the_method_has_returned_is_a_second_call(options, provider, raindrop_calls):
    usage = {"input_tokens": 3, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "first", "content": [], "usage": usage}
    stop = {"stop_reason": "pause_turn", "stop_details": {"resumption": {"type": "available", "token": "SECRET"}}}
    events = [
        {"type": "message_start", "message": message},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]
    provider.script(Raw([sse(event) for event in events], SSE), Call("lookup"))
    client = anthropic.Anthropic(**options, middleware=[BetaAutoResumeMiddleware(max_resumes=1)])
    with client.beta.messages.stream(**ASK) as stream:
        assert only(stream.get_final_message().content).name == "lookup"
    assert [(call.tool_names, call.called) for call in raindrop_calls] == [(["lookup"], []), (["lookup"], ["lookup"])]
