"""LiteLLM's routes that do not simply post their tools from Python."""

from contextlib import nullcontext

import pytest

import raindrop
from support.contract import OUTCOME, SCHEMA, collected, only
from support.oracle import recorded_tools
from support.provider import Call, Error, Hangup, Reply
from support.sdks import HELLO, anthropic_tool

aiohttp = pytest.importorskip("aiohttp")
litellm = pytest.importorskip("litellm")

TOOL = {"type": "function", "function": {"name": "refund", "description": "d", "parameters": SCHEMA}}
CLAUDE = {"model": "anthropic/claude-sonnet-4-5", "api_key": "k"}
ON_BEDROCK = {"model": "bedrock/anthropic.claude-3-5-sonnet-20240620-v1:0", "aws_region_name": "us-east-1"}


def ollama(provider, **more):
    return {"model": "ollama/llama3.1", "api_base": provider.url, "messages": HELLO, **more}


def messages(provider, route=CLAUDE, **more):
    tools = [anthropic_tool("refund")]
    return {**route, "api_base": provider.url, "max_tokens": 9, "messages": HELLO, "tools": tools, **more}


@pytest.mark.parametrize("given", [{"tools": [TOOL]}, {"functions": [TOOL["function"]]}])
async def test_tools_written_into_the_prompt_are_a_catalog(provider, raindrop_calls, monkeypatch, given):
    monkeypatch.setattr(litellm, "add_function_to_prompt", False)  # this route sets it for good
    litellm.completion(**ollama(provider, **given))
    await litellm.acompletion(**ollama(provider, **given))
    with raindrop.prompt_tools([]):
        litellm.completion(**ollama(provider, **given))
    litellm.completion(**ollama(provider))
    assert ["refund" in each.json["prompt"] for each in provider.requests if each.format] == [True] * 3 + [False]
    told = [(call.tool_names, call.source) for call in raindrop_calls]
    assert told == [(["refund"], "litellm.prompt")] * 2 + [([], None)] * 2
    assert "refund" not in repr(raindrop_calls[2].record)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("route", "name"), [(CLAUDE, "anthropic"), (ON_BEDROCK, "aws.bedrock")])
async def test_messages_sent_by_native_code_are_exact(provider, raindrop_calls, route, name, stream):
    provider.default = Reply(calls=[Call("refund", {"a": "x"})])
    result = await litellm.anthropic.acreate(**messages(provider, route, stream=stream))
    if stream:
        assert [chunk async for chunk in result]
    call = only(raindrop_calls)
    assert recorded_tools(call.attributes) == provider.last.tools
    found = [call.attributes[key] for key in (OUTCOME, "gen_ai.provider.name", "gen_ai.usage.output_tokens")]
    assert (call.called, found) == (["refund"], ["complete", name, 7])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("failure", [Error(400), Hangup(), Reply(cut_at=2)], ids=["refused", "lost", "cut"])
async def test_a_failure_in_native_code_fails_the_span(provider, raindrop_calls, failure, stream):
    provider.script(failure)
    with pytest.raises(Exception, match=r"refused|disconnected|not completed"):
        async for _ in await litellm.anthropic.acreate(**messages(provider, stream=stream)):
            pass
    call = only(raindrop_calls)
    assert (call.tool_names, call.attributes[OUTCOME]) == (["refund"], "failed")


async def test_a_native_stream_that_is_left_is_incomplete(provider, raindrop_calls):
    provider.script(Reply(delay=0.02))
    stream = await litellm.anthropic.acreate(**messages(provider, stream=True))
    await anext(stream)
    await stream.aclose()
    call = only(await collected(raindrop_calls, 1))
    assert (call.tool_names, call.attributes[OUTCOME]) == (["refund"], "incomplete")


async def test_a_routers_fallback_is_a_second_call(provider, raindrop_calls):
    deployments = [
        {"model_name": name, "litellm_params": {"model": model, "api_base": provider.url, "api_key": "k"}}
        for name, model in (("first", CLAUDE["model"]), ("second", "openai/gpt-4o"))
    ]
    router = litellm.Router(deployments, fallbacks=[{"first": ["second"]}], num_retries=0)
    provider.script(Error(503))
    await router.acompletion(model="first", messages=HELLO, tools=[TOOL])
    router.retire()
    assert [(call.tool_names, call.attributes[OUTCOME]) for call in raindrop_calls] == [
        (["refund"], "failed"),
        (["refund"], "complete"),
    ]


@pytest.fixture
async def own_session(monkeypatch):
    """LiteLLM would keep one session for the process, on the first test's loop."""
    async with aiohttp.ClientSession() as session:
        monkeypatch.setattr(litellm.main.base_llm_aiohttp_handler, "client_session", session)
        yield


def passing_through(provider, stream):
    body = {"model": "m", "messages": HELLO, "tools": [TOOL], **({"stream": True} if stream else {})}
    route = {"method": "POST", "endpoint": "v1/chat/completions", "model": "vllm/m"}
    return litellm.allm_passthrough_route(**route, api_base=provider.url, api_key="k", json=body)


def over_aiohttp(provider, stream):
    route = {"model": "aiohttp_openai/m", "api_base": provider.url, "api_key": "k"}
    return litellm.acompletion(**route, messages=HELLO, tools=[TOOL], stream=stream)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("send", [passing_through, over_aiohttp])
@pytest.mark.parametrize(
    "answer", [Call("refund"), Error(400), Hangup(), Reply(cut_at=1)], ids=lambda a: type(a).__name__
)
async def test_routes_that_go_round_the_http_handler(provider, raindrop_calls, own_session, send, answer, stream):
    provider.default, works = answer, isinstance(answer, Call)
    with nullcontext() if works else pytest.raises(Exception):
        result = await send(provider, stream)
        assert not stream or [chunk async for chunk in result]
    call = only(raindrop_calls)
    assert recorded_tools(call.attributes) == provider.last.tools != []
    assert (call.attributes[OUTCOME], call.called) == (("complete", ["refund"]) if works else ("failed", []))
