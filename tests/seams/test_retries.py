"""However an SDK's attempts go, they are one call, which ends as the last one did."""

from contextlib import suppress

import anthropic
import openai
import pytest

from support import bedrock
from support.contract import OUTCOME, only
from support.provider import Error, Hangup, Raw, Reply
from support.sdks import HELLO, anthropic_tool, bedrock_tool, function

CHAT = {"model": "m", "messages": HELLO, "tools": [{"type": "function", "function": function()}]}
CONVERSE = {"modelId": "m", "messages": [], "toolConfig": {"tools": [bedrock_tool()]}}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda self, context: 0)
    monkeypatch.setattr("cohere.core.http_client._retry_timeout", lambda response, retries: 0)


async def with_openai(url):
    openai.OpenAI(base_url=url, max_retries=1).chat.completions.create(**CHAT)


async def with_anthropic(url):
    client = anthropic.Anthropic(base_url=url, max_retries=1)
    client.messages.create(model="m", max_tokens=9, messages=HELLO, tools=[anthropic_tool()])


async def with_boto(url):
    bedrock.client(url, 1).converse(**CONVERSE)


async def with_aioboto(url):
    async with bedrock.async_client(url, 1) as client:
        await client.converse(**CONVERSE)


async def with_genai(url):
    from google import genai

    retry = {"attempts": 2, "initial_delay": 0.001, "max_delay": 0.001, "jitter": 0.001}
    with genai.Client(api_key="k", http_options={"base_url": url, "retry_options": retry}) as client:
        tools = [{"function_declarations": [{"name": "f"}]}]
        client.models.generate_content(model="m", contents="Hi", config={"tools": tools})


async def with_cohere(url):
    import cohere

    cohere.ClientV2("k", base_url=url).chat(**CHAT, request_options={"max_retries": 1})


@pytest.mark.parametrize("send", [with_openai, with_anthropic, with_boto, with_aioboto, with_genai, with_cohere])
@pytest.mark.parametrize("last", [Error(500, "Second"), Error(400, "Second"), Hangup()], ids=["500", "400", "lost"])
async def test_the_last_failure_is_the_calls(provider, raindrop_calls, send, last):
    provider.script(Error(503, "First"), last)
    with suppress(Exception):
        await send(provider.url)
    call = only(raindrop_calls)
    assert (len(provider.requests), call.tool_names, call.attributes[OUTCOME]) == (2, ["f"], "failed")
    assert call.attributes.get("http.response.status_code") == getattr(last, "status", None)
    assert "First" not in call.record.error
    assert getattr(last, "message", "") in call.record.error


@pytest.mark.parametrize("send", [with_openai, with_anthropic, with_genai, with_cohere])
async def test_a_redirect_is_one_call(provider, raindrop_calls, send):
    provider.script(lambda request: Raw(b"", status=307, headers={"location": f"{provider.url}/moved{request.path}"}))
    await send(provider.url)
    call = only(raindrop_calls)
    assert (len(provider.requests), call.tool_names, call.attributes[OUTCOME]) == (2, ["f"], "complete")


def test_a_list_edited_between_attempts_is_recorded_as_last_sent(provider, raindrop_calls):
    client, names = bedrock.client(provider.url, 1), iter([b'"first"', b'"second"'])

    def rename(request, **_):
        request.data = request.data.replace(b'"f"', next(names))

    client.meta.events.register("before-sign.bedrock-runtime.Converse", rename)
    provider.script(Error(503))
    client.converse(**CONVERSE)
    assert only(raindrop_calls).tool_names == provider.last.tool_names == ["second"]


@pytest.mark.parametrize("reason", ["ERROR", "TIMEOUT"])
def test_a_generation_that_cohere_says_failed_is_failed(provider, raindrop_calls, reason):
    import cohere

    provider.default = Reply(extra={"finish_reason": reason})
    assert cohere.ClientV2("k", base_url=provider.url).chat(**CHAT).finish_reason == reason
    assert cohere.Client("k", base_url=provider.url).chat(message="Hi").finish_reason == reason
    assert [call.attributes.get("error.type") for call in raindrop_calls] == [reason] * 2


def test_coheres_bedrock_client_is_recorded_where_it_sent(provider, raindrop_calls, monkeypatch):
    import cohere

    monkeypatch.setattr("cohere.aws_client.get_url", lambda **_: f"{provider.url}/model/cohere.command-r/invoke")
    provider.script(Raw({"text": "Hello"}))
    client = cohere.BedrockClient(aws_access_key="a", aws_secret_key="b", aws_region="us-east-1")
    client.chat(model="cohere.command-r", message="Hi")
    call = only(raindrop_calls)
    assert (call.attributes["server.address"], call.model) == ("127.0.0.1", "cohere.command-r")
