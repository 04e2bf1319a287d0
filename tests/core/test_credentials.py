"""No credential of a request is in any recorded text."""

import contextlib
import re

import anthropic
import boto3
import cohere
import litellm
import ollama
import openai
import pytest
from google import genai

import raindrop
from support.core import HELLO, ask
from support.provider import Error, Reply

KEY = "sk-live-0123456789abcdef"


def with_openai(url, key):
    ask(openai.OpenAI(base_url=url, api_key=key, max_retries=0))


def with_a_key_in_the_query(url, key):
    ask(openai.OpenAI(base_url=url, default_query={"api-key": key}, max_retries=0))


def with_a_gateways_header(url, key):
    ask(openai.OpenAI(base_url=url, default_headers={"x-portkey-api-key": key}, max_retries=0))


def with_embeddings(url, key):
    openai.OpenAI(base_url=url, api_key=key, max_retries=0).embeddings.create(model="m", input="x")


def with_anthropic(url, key):
    anthropic.Anthropic(base_url=url, api_key=key, max_retries=0).messages.create(
        model="m", max_tokens=1, messages=HELLO
    )


def with_gemini(url, key):
    with genai.Client(api_key=key, http_options={"base_url": url}) as client:
        client.models.generate_content(model="m", contents="Hello")


def with_bedrock(url, key):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "aws_session_token": key}
    client = boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1", **keys)
    client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "Hello"}]}])


def with_cohere(url, key):
    cohere.ClientV2(key, base_url=url).chat(model="m", messages=HELLO, request_options={"max_retries": 0})


def with_a_cohere_stream(url, key):
    list(cohere.ClientV2(key, base_url=url).chat_stream(model="m", messages=HELLO, request_options={"max_retries": 0}))


def with_ollama(url, key):
    ollama.Client(url, headers={"authorization": f"Bearer {key}"}).chat("m", HELLO)


def with_litellm(url, key):
    litellm.completion("anthropic/m", HELLO, api_base=url, api_key=key)


def everything_sent(collector):
    assert raindrop.flush()
    return b"".join(request.body for request in collector.requests)


def fail_inside_a_turn(call, url, key):
    with pytest.raises(Exception, match=f"{key.strip()}|REDACTED"), raindrop.begin("u7"), raindrop.task_span("step"):
        call(url, key)


@pytest.mark.parametrize("key", [KEY, "sk-short"])
@pytest.mark.parametrize(
    "call",
    [
        with_openai,
        with_a_key_in_the_query,
        with_a_gateways_header,
        with_embeddings,
        with_anthropic,
        with_gemini,
        with_bedrock,
        with_cohere,
        with_a_cohere_stream,
        with_ollama,
        with_litellm,
    ],
)
def test_a_refusal_that_repeats_the_key(provider, collector, call, key):
    raindrop.init(endpoint=collector.url)
    provider.default = Error(401, f"Incorrect key: {key}.")
    fail_inside_a_turn(call, provider.url, key)
    assert key.encode() not in everything_sent(collector)
    # LiteLLM hides a long key in its own exception, in its own spelling.
    assert all(
        re.search(r"Incorrect key: (\[redacted]|REDACTED)", span.proto.status.message) for span in collector.spans
    )


@pytest.mark.parametrize("call", [with_cohere, with_a_cohere_stream, with_ollama, with_gemini])
@pytest.mark.parametrize("ending", ["\n", "\r\n", " "])
def test_a_key_that_cannot_be_sent(provider, collector, call, ending):
    raindrop.init(endpoint=collector.url)
    with contextlib.suppress(Exception), raindrop.begin("u7"):
        call(provider.url, KEY + ending)
    assert KEY.encode() not in everything_sent(collector)
    assert len(collector.spans) == 2


def test_a_key_in_the_conversation_a_tools_result_and_an_event(provider, collector):
    raindrop.init("write-key", endpoint=collector.url, capture_body=True)
    client = openai.OpenAI(base_url=provider.url, api_key=KEY)
    provider.default = Reply(f"Your key is {KEY}")
    with raindrop.begin("u7") as turn:
        list(ask(client, messages=[{"role": "user", "content": f"OPENAI_API_KEY={KEY}"}], stream=True))
        turn.track_tool(name="env", output=f"KEY={KEY}")
        turn.finish(output=f"It is {KEY}")
    assert KEY.encode() not in everything_sent(collector)
    assert KEY.encode() in provider.last.body
    assert "Your key is [redacted]" in collector.model_spans[0].attributes["gen_ai.output.messages"]
    assert collector.events[-1]["ai_data"]["output"] == "It is [redacted]"


def test_a_placeholder_key_is_not_cut_out_of_a_prompt(provider, raindrop_calls):
    ask(openai.OpenAI(base_url=provider.url, api_key="ollama"), messages=[{"role": "user", "content": "I run ollama"}])
    assert "I run ollama" in raindrop_calls[0].attributes["gen_ai.input.messages"]
