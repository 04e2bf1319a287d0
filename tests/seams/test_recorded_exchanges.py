"""Recorded provider answers, served to the real SDKs. What each SDK makes of one is the oracle for our span."""

import json
from urllib.parse import unquote

import anthropic
import openai
import pytest
from botocore.exceptions import ClientError

from raindrop import testing
from support import bedrock
from support.data import exchanges, needs_data
from support.oracle import function_tools, recorded_tools
from support.provider import Provider, Raw

pytestmark = needs_data

ROWS = exchanges("openai-chat", "openai-responses", "anthropic", "bedrock-converse", "bedrock-invoke")


@pytest.fixture(scope="module")
def served():
    with Provider() as provider:
        yield (
            provider,
            {
                "openai": openai.OpenAI(base_url=provider.url, max_retries=0),
                "anthropic": anthropic.Anthropic(base_url=provider.url, max_retries=0, timeout=30),
                "bedrock": bedrock.client(provider.url),
            },
        )


def total(usage, *names):
    return sum(usage.get(name) or 0 for name in names)


def as_dicts(result, streamed):
    return [each.to_dict(warnings=False) for each in (result if streamed else [result])]


def read_chat(events):
    messages = [choice.get("message") or choice.get("delta") or {} for e in events for choice in e.get("choices") or ()]
    functions = [call.get("function") for message in messages for call in message.get("tool_calls") or ()]
    functions += [message.get("function_call") for message in messages]
    usages = [usage for event in events if (usage := event.get("usage") or event.get("x_groq", {}).get("usage"))]
    tokens = (usages[-1]["prompt_tokens"], usages[-1]["completion_tokens"]) if usages else (None, None)
    return [function["name"] for function in functions if function and function.get("name")], tokens


def read_responses(events):
    response = [event.get("response", event) for event in events if "response" in event or "output" in event][-1]
    usage = response.get("usage") or {}
    called = [item["name"] for item in response["output"] if item["type"] == "function_call"]
    return called, (usage.get("input_tokens"), usage.get("output_tokens"))


def read_anthropic(events):
    messages = [event.get("message", event) for event in events]
    blocks = [block for each in messages for block in each.get("content") or [each.get("content_block", {})]]
    usage = {key: count for each in messages for key, count in each.get("usage", {}).items() if count is not None}
    sent = total(usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return [block["name"] for block in blocks if block.get("type") == "tool_use"], (sent, usage["output_tokens"])


def read_converse(events):
    blocks = [block for event in events for block in event.get("output", {}).get("message", {}).get("content", ())]
    blocks += [event["contentBlockStart"]["start"] for event in events if "contentBlockStart" in event]
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    usage = events[-1].get("metadata", events[-1])["usage"]
    cached = [f"cache{kind}Input{suffix}" for kind in ("Read", "Write") for suffix in ("Tokens", "TokenCount")]
    sent = total(usage, "inputTokens", *(cached[::2] if cached[0] in usage else cached[1::2]))
    return [use["name"] for use in uses if use.get("type") != "server_tool_use"], (sent, usage["outputTokens"])


def read_invoke(events):
    first, last = events[0], events[-1]
    if first.get("type") in ("message", "message_start"):
        return read_anthropic(events)
    if "output" in first or "messageStart" in first:
        return read_converse(events)
    if metrics := last.get("amazon-bedrock-invocationMetrics"):
        return [], (metrics["inputTokenCount"], metrics["outputTokenCount"])
    if "results" in last:
        return [], (last["inputTextTokenCount"], last["results"][0]["tokenCount"])
    if "generation" in last:
        return [], (last["prompt_token_count"], last["generation_token_count"])
    return read_chat(events)


def send(row, clients):
    """The names of the functions called, and the tokens in and out, as the SDK saw them."""
    body, streamed = row["request"], bool(row["request"].get("stream"))
    options = {"model": body.get("model", "m"), "extra_body": body, **({"stream": True} if streamed else {})}
    if row["file"] == "openai-chat":
        return read_chat(as_dicts(clients["openai"].chat.completions.create(messages=[], **options), streamed))
    if row["file"] == "openai-responses":
        return read_responses(as_dicts(clients["openai"].responses.create(input="", **options), streamed))
    if row["file"] == "anthropic":
        result = clients["anthropic"].beta.messages.create(messages=[], max_tokens=1, **options)
        return read_anthropic(as_dicts(result, streamed))
    model, _, operation = row["url_path"].removeprefix("/model/").rpartition("/")
    client, model = clients["bedrock"], unquote(model)
    if operation == "converse":
        return read_converse([client.converse(modelId=model, **body)])
    if operation == "converse-stream":
        return read_converse(list(client.converse_stream(modelId=model, **body)["stream"]))
    if operation == "invoke":
        return read_invoke([json.load(client.invoke_model(modelId=model, body=json.dumps(body))["body"])])
    stream = client.invoke_model_with_response_stream(modelId=model, body=json.dumps(body))["body"]
    return read_invoke([json.loads(event["chunk"]["bytes"]) for event in stream])


def offered(body):
    """The functions under `tools`, and after them those that the input declares."""
    items = body["input"] if isinstance(body.get("input"), list) else []
    found = [tool for part in (body, *items) for tool in function_tools(part)]
    return list({tool["name"]: tool for tool in found}.values())


def test_all_the_recordings_are_there():
    assert len(ROWS) == 176


@pytest.mark.parametrize("row", ROWS, ids=[row["id"] for row in ROWS])
def test_a_recorded_exchange_gives_the_right_tools_calls_and_usage(row, served):
    provider, clients = served
    provider.default = Raw(row["payload"], row["content_type"], row["status"])
    fails = row["status"] >= 400 or row["id"] == "openai-chat:11"
    with testing.capture() as calls:
        if fails:
            with pytest.raises((openai.APIError, anthropic.APIError, ClientError)):
                send(row, clients)
        else:
            called, tokens = send(row, clients)
    [call] = calls
    attributes = call.attributes
    assert attributes["raindrop.call.outcome"] == ("failed" if fails else "complete")
    body = provider.last.json
    if row["file"] == "bedrock-invoke" and "messages" not in body:
        assert (call.tools, attributes["raindrop.tools.unknown"]) == (None, "bedrock.unknown_body")
    else:
        assert recorded_tools(attributes) == offered(body)
    if not fails:
        parts = [part for each in json.loads(attributes.get("gen_ai.output.messages", "[]")) for part in each["parts"]]
        assert [part["name"] for part in parts if part["type"] == "tool_call"] == called
        assert set(called) <= set(call.called)
        assert (attributes.get("gen_ai.usage.input_tokens"), attributes.get("gen_ai.usage.output_tokens")) == tokens
