"""Each recorded exchange, against what the provider's own SDK makes of the same bytes."""

import base64
import json

import pytest

from raindrop.formats import format_for
from raindrop.tools.model import Unknown
from support.data import exchanges, needs_data
from support.wire import calls, read, text_of, tokens

pytestmark = needs_data
RECORDED = exchanges()
UNKNOWN = {"gemini:29", *(f"bedrock-invoke:{line}" for line in (4, 5, 6, 14, 21, 22, 23, 24))}
# No SDK reads these bodies. The counts are copied from the recordings.
OTHER_FAMILIES = {4: (None, None), 5: (5, 10), 6: (None, None), 14: (5, 10), 21: (9, 17), 24: (6, 100)}


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[row["id"] for row in rows])


def declared(value, inside=False):
    """Every function declaration under a `tools` or `functions` key, wherever that is: name -> declaration."""
    found = {}
    if isinstance(value, dict):
        schemas = {"parameters", "input_schema", "inputSchema", "parameter_definitions", "description"}
        if inside and "name" in value and value.get("type") != "namespace" and schemas & value.keys():
            return {value["name"]: value}
        for key, item in value.items():
            if key not in ("tool_choice", "toolChoice"):
                found = declared(item, inside or key in ("tools", "functions")) | found
    elif isinstance(value, list):
        for item in value:
            found = declared(item, inside) | found
    return found


def hosted(body):
    """How many tools the body gives that are no function."""
    entries = body.get("tools") or body.get("toolConfig", {}).get("tools") or []
    entries = [entries] if isinstance(entries, dict) else entries
    if "contents" in body:
        return sum(not key.startswith("function") for entry in entries for key in entry)
    others = sum(not declared(entry, True) and "cachePoint" not in entry for entry in entries)
    return others + len(body.get("mcp_servers", ())) + ("web_search_options" in body)


@each(RECORDED)
def test_tools_are_those_sent(row):
    request = read(row["url_path"], row["request"])
    assert request.model
    assert request.messages
    assert isinstance(request.tools, Unknown) == (row["id"] in UNKNOWN)
    if row["id"] in UNKNOWN:
        return
    sent = declared(row["request"])
    functions = [tool for tool in request.tools.tools if tool.type == "function"]
    assert sorted(tool.name for tool in functions) == sorted(sent)
    assert len(request.tools.tools) - len(functions) == hosted(row["request"])
    for tool in functions:
        wire = sent[tool.name]
        assert (tool.description, tool.strict) == (wire.get("description"), wire.get("strict"))
        if row["file"] != "gemini" and "parameter_definitions" not in wire:
            schema = wire.get("parameters", wire.get("input_schema", wire.get("inputSchema", {}).get("json")))
            assert tool.input_schema == schema
    assert not declared(request.messages)


def events(row):
    from openai._streaming import SSEDecoder

    data = [event.data for event in SSEDecoder().iter_bytes(iter([row["payload"] + b"\n\n"]))]
    return [json.loads(each) for each in data if each and each != "[DONE]"]


def aws_events(row):
    from botocore.eventstream import EventStreamBuffer

    buffer = EventStreamBuffer()
    buffer.add_data(row["payload"])
    return [{message.headers[":event-type"]: json.loads(message.payload)} for message in buffer]


def streamed(row):
    return bool(row["request"].get("stream")) or "stream" in row["url_path"].rpartition("/")[2].lower()


def by_openai_chat(row):
    from openai.lib.streaming.chat import ChatCompletionStreamState
    from openai.types.chat import ChatCompletion, ChatCompletionChunk

    if streamed(row):
        state, usage = ChatCompletionStreamState(), None
        for event in events(row):
            for choice in event["choices"]:  # Mistral sends no index, which the SDK's accumulator needs
                for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
                    call.setdefault("index", index)
                    call.setdefault("type", "function")
            chunk = ChatCompletionChunk.construct(**{**event, "object": "chat.completion.chunk"})
            state.handle_chunk(chunk)
            usage = event.get("usage") or event.get("x_groq", {}).get("usage") or usage
        reply = state.current_completion_snapshot
    else:
        reply = ChatCompletion.construct(**json.loads(row["payload"]))
        usage = reply.usage.to_dict()
    made, text = [], ""
    for message in (choice.message for choice in reply.choices):
        content = message.content or ""
        text += content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
        functions = [(call.id or None, call.function) for call in message.tool_calls or ()]
        functions += [(None, message.function_call)] if message.function_call and message.function_call.name else []
        made += [(id, function.name, json.loads(function.arguments or "{}")) for id, function in functions]
    return made, text, (usage["prompt_tokens"], usage["completion_tokens"]) if usage else (None, None)


def by_openai_responses(row):
    from openai.types.responses import Response

    reply = Response.construct(**(events(row)[-1]["response"] if streamed(row) else json.loads(row["payload"])))
    made = [
        (item.call_id, item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"
    ]
    return made, reply.output_text, (reply.usage.input_tokens, reply.usage.output_tokens)


def by_anthropic(row, stream=None):
    import httpx2
    from anthropic.lib.streaming._beta_messages import accumulate_event
    from anthropic.types.beta import BetaMessage

    if streamed(row):
        reply, buffers = None, {}
        for event in stream or events(row):
            if event["type"] != "ping":
                reply = accumulate_event(
                    event=event, current_snapshot=reply, json_bufs=buffers, request_headers=httpx2.Headers()
                )
    else:
        reply = BetaMessage.construct(**json.loads(row["payload"]))
    usage = reply.usage
    sent = usage.input_tokens + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    made = [(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"]
    return made, "".join(block.text for block in reply.content if block.type == "text"), (sent, usage.output_tokens)


def by_bedrock_converse(row, stream=None):
    if streamed(row):
        text, uses = "", []
        for event in stream or aws_events(row):
            delta = event.get("contentBlockDelta", {}).get("delta", {})
            text += delta.get("text", "")
            if use := event.get("contentBlockStart", {}).get("start", {}).get("toolUse"):
                uses.append({**use, "input": ""})
            if "toolUse" in delta:
                uses[-1]["input"] += delta["toolUse"]["input"]
        uses, usage = [{**use, "input": json.loads(use["input"] or "{}")} for use in uses], event["metadata"]["usage"]
    else:
        reply = json.loads(row["payload"])
        blocks, usage = reply["output"]["message"]["content"], reply["usage"]
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        text = "".join(block.get("text", "") for block in blocks)
    made = [(use["toolUseId"], use["name"], use["input"]) for use in uses if use.get("type") != "server_tool_use"]
    whole = usage.get("totalTokens", usage["inputTokens"] + usage["outputTokens"])
    return made, text, (whole - usage["outputTokens"], usage["outputTokens"])


def by_bedrock_invoke(row):
    stream = streamed(row) and [json.loads(base64.b64decode(event["chunk"]["bytes"])) for event in aws_events(row)]
    return (by_anthropic if "anthropic" in row["url_path"] else by_bedrock_converse)(row, stream)


def by_gemini(row):
    from google.genai.types import Part

    chunks = events(row) if row["payload"].startswith(b"data") else json.loads(row["payload"])
    chunks = chunks if isinstance(chunks, list) else [chunks]
    wire = [part for chunk in chunks for each in chunk["candidates"] for part in each["content"].get("parts", ())]
    parts = [Part.model_validate_json(json.dumps(part)) for part in wire]
    made = [(call.id, call.name, call.args or {}) for part in parts if (call := part.function_call)]
    usage = chunks[-1]["usageMetadata"]
    received = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    text = "".join(part.text or "" for part in parts if not part.thought)
    return made, text, (usage["totalTokenCount"] - received, received)


def by_cohere(row):
    if "/v1/" in row["url_path"]:
        last = row["payload"].splitlines()[-1]
        reply = json.loads(last)["response"] if streamed(row) else json.loads(row["payload"])
        made = [(None, call["name"], call["parameters"]) for call in reply.get("tool_calls") or ()]
        text, usage = reply["text"], reply["meta"]
    elif streamed(row):
        text, wire = "", []
        for event in events(row):
            message = event.get("delta", {}).get("message")
            if event["type"] == "content-delta":
                text += message["content"].get("text", "")
            elif event["type"] == "tool-call-start":
                wire.append(message["tool_calls"])
            elif event["type"] == "tool-call-delta":
                wire[-1]["function"]["arguments"] += message["tool_calls"]["function"]["arguments"]
        usage = event["delta"]["usage"]
    else:
        reply = json.loads(row["payload"])
        text = "".join(block.get("text", "") for block in reply["message"].get("content") or ())
        wire, usage = reply["message"].get("tool_calls") or (), reply["usage"]
    if "/v2/" in row["url_path"]:
        made = [(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])) for call in wire]
    return made, text, (usage["tokens"]["input_tokens"], usage["tokens"]["output_tokens"])


def by_ollama(row):
    from ollama import ChatResponse, GenerateResponse

    lines = row["payload"].splitlines() if streamed(row) else [row["payload"]]
    if "generate" in row["url_path"]:
        chunks = list(map(GenerateResponse.model_validate_json, lines))
        made, text = [], "".join(chunk.response for chunk in chunks)
    else:
        chunks = list(map(ChatResponse.model_validate_json, lines))
        functions = [call.function for chunk in chunks for call in chunk.message.tool_calls or ()]
        ids = [call["id"] for line in lines for call in json.loads(line)["message"].get("tool_calls", ())]
        made, text = (
            [(id, f.name, f.arguments) for id, f in zip(ids, functions, strict=True)],
            "".join(c.message.content for c in chunks),
        )
    return made, text, (chunks[-1].prompt_eval_count, chunks[-1].eval_count)


def failed(row):
    return row["status"] >= 400 or row["id"] == "openai-chat:11"


def other_family(row):
    return row["file"] == "bedrock-invoke" and row["id"] in UNKNOWN


@each([row for row in RECORDED if not failed(row) and not other_family(row)])
def test_calls_text_and_usage_agree_with_the_sdk(row):
    _, response = read(row["url_path"], row["request"], row["payload"])
    assert (response.complete, response.error) == (True, None)
    assert (calls(response), text_of(response), tokens(response)) == globals()["by_" + row["file"].replace("-", "_")](
        row
    )


@each(list(filter(other_family, RECORDED)))
def test_other_bedrock_families_give_text_and_usage(row):
    _, response = read(row["url_path"], row["request"], row["payload"])
    assert response.complete
    assert text_of(response)
    assert tokens(response) == OTHER_FAMILIES.get(int(row["id"].partition(":")[2]), (None, None))


@each(list(filter(failed, RECORDED)))
def test_errors_give_their_message(row):
    _, response = read(row["url_path"], row["request"], row["payload"])
    assert json.dumps(response.error[1])[1:20].encode() in row["payload"]
    assert response.error[1]


@each([row for row in RECORDED if "response_base64" in row])
def test_parsed_aws_events_read_like_their_frames(row):
    assert (
        read(row["url_path"], row["request"], aws_events(row))[1]
        == (read(row["url_path"], row["request"], row["payload"])[1])
    )


@each([row for row in RECORDED if row["file"] == "gemini" and row["payload"].startswith(b"data")])
def test_parsed_gemini_chunks_read_like_their_bytes_and_stay_unchanged(row):
    chunks = events(row)
    assert read(row["url_path"], row["request"], chunks)[1] == read(row["url_path"], row["request"], row["payload"])[1]
    assert chunks == events(row)


@each([row for row in RECORDED if row["file"] == "openai-responses" and streamed(row) and not failed(row)])
def test_a_responses_stream_without_its_last_event_has_the_same_output(row):
    _, whole = read(row["url_path"], row["request"], row["payload"])
    _, cut = read(row["url_path"], row["request"], row["payload"][:-50])
    assert (cut.complete, cut.id, calls(cut), text_of(cut)) == (False, whole.id, calls(whole), text_of(whole))


@each([row for row in RECORDED if streamed(row) and not failed(row)])
def test_a_cut_stream_gives_the_start_of_the_text(row):
    payload = row["payload"]
    request, whole = read(row["url_path"], row["request"], payload)
    for end in range(0, len(payload), len(payload) // 12 + 1):
        cut = format_for(row["url_path"]).read_response(request, payload[:end])
        assert cut.error is None
        assert text_of(whole).startswith(text_of(cut))
        assert not cut.complete or (calls(cut), text_of(cut)) == (calls(whole), text_of(whole))


@each(RECORDED)
def test_a_body_without_credentials_is_kept_as_it_is(row):
    body = json.dumps(row["request"]).encode()
    redacted = format_for(row["url_path"]).redact(read(row["url_path"], body), body)
    assert (redacted is body) == (
        row["id"] not in ("openai-responses:24", "openai-responses:25", "openai-responses:26")
    )
