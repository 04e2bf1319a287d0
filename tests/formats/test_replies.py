"""Responses and messages of kinds that the recordings lack."""

import json
import random

import pytest

from raindrop.formats import FORMAT_NAMES, get_format
from support.wire import calls, chunk, frame, parts_of, read, sse, text_of, tokens

CHAT = "/chat/completions"
ASK = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
TWO_CALLS = [("1", "f", {"a": 1}), ("2", "g", {"a": 2})]


def delta(finish=None, index=0, **fields):
    return {"id": "c", "model": "m", "choices": [{"index": index, "delta": fields, "finish_reason": finish}]}


def fragment(arguments, name=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "fragments",
    [
        [("f", '{"a"', "1", 0), (None, ":1}", None, 0), ("g", '{"a"', "2", 0), (None, ":2}", None, 0)],
        [("f", '{"a"', "1", None), (None, ":1}", None, None), ("g", '{"a":2}', "2", None)],
        [("f", '{"a"', "1", 0), ("g", '{"a"', "2", 1), (None, ":1}", None, 0), (None, ":2}", "", 1)],
        [("f", '{"a"', "1", 0), ("f", ":1}", "1", 0), ("g", '{"a":2}', "2", 1)],
        [("f", '{"a"', "1", 0), (None, ":1}", "other", 0), ("g", '{"a":2}', "2", 1)],
    ],
    ids=["one index", "no index", "interleaved", "repeated name", "changing id"],
)
def test_streamed_calls_are_neither_lost_nor_fused(fragments):
    events = [fragment(arguments, name, id=id, index=index) for name, arguments, id, index in fragments]
    _, response = read(CHAT, ASK, sse({"choices": [], "model": ""}, *events, delta("tool_calls"), b"[DONE]"))
    assert (calls(response), response.complete, response.model) == (TWO_CALLS, True, "m")


STREAM = sse(delta(role="assistant"), delta(content="é data: "), delta(content="[DONE]"), delta("stop"), b"[DONE]")


@pytest.mark.parametrize(
    "payload",
    [
        STREAM,
        STREAM.replace(b"\n", b"\r\n"),
        STREAM.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + STREAM,
        STREAM.replace(b"\n\n", b"\n\n: keep-alive\n\n"),
        STREAM.replace(b"data: {", b"data:{"),
        STREAM.replace(b'"choices"', b'\ndata: "choices"'),
        STREAM.replace(b"\n\n", b"\n\ndata: junk\n\n", 1),
        STREAM.removesuffix(b"data: [DONE]\n\n"),
    ],
)
def test_every_spelling_of_a_stream_reads_alike(payload):
    _, response = read(CHAT, ASK, payload)
    assert (text_of(response), response.complete, response.id) == ("é data: [DONE]", True, "c")


def test_a_stream_cut_at_any_byte_is_incomplete():
    for end in range(STREAM.index(b'"stop"') + 8):
        _, response = read(CHAT, ASK, STREAM[:end])
        assert (response.complete, response.error) == (False, None)
        assert "é data: [DONE]".startswith(text_of(response))
    assert text_of(response) == "é data: [DONE]"


def test_candidates_stay_apart():
    events = [delta(content="a"), delta(content="x", index=1), delta(content="b"), delta("stop")]
    _, response = read(CHAT, ASK, sse(*events))
    assert [(each["parts"][0]["content"], each["finish_reason"]) for each in response.messages] == [
        ("ab", "stop"),
        ("x", ""),
    ]
    assert not response.complete


def test_a_malformed_field_loses_only_itself():
    _, response = read(CHAT, ASK, {"id": "c", "choices": None, "usage": {"prompt_tokens": 3}})
    assert (response.id, response.messages, tokens(response)) == ("c", [], (3, None))
    _, response = read(CHAT, ASK, sse(delta(content="a"), {"choices": [5]}, delta("stop", content="b")))
    assert text_of(response) == "ab"


@pytest.mark.parametrize("name", FORMAT_NAMES)
@pytest.mark.parametrize(
    ("payload", "error"),
    [
        (b"", None),
        (b"<html>502 Bad Gateway</html>", None),
        (b'{"error":{"type":"overloaded_error","message":"busy"}}', ("overloaded_error", "busy")),
        (b'[{"error":{"code":503,"status":"UNAVAILABLE","message":"busy"}}]', ("UNAVAILABLE", "busy")),
        (b'{"message":"busy"}', ("_OTHER", "busy")),
        (b'event: error\ndata: {"type":"error","code":"slow_down","message":"busy"}\n\n', ("slow_down", "busy")),
        (frame({"message": "busy"}, exception_type="throttlingException"), ("throttlingException", "busy")),
        ([{"throttlingException": {"message": "busy"}}], ("throttlingException", "busy")),
        (frame(b"", error_code="InternalFailure", error_message="busy"), ("InternalFailure", "busy")),
    ],
)
def test_errors_and_empty_payloads(name, payload, error):
    wire_format = get_format(name)
    response = wire_format.read_response(wire_format.read_request(json.dumps(ASK).encode()), payload)
    assert (response.error, response.messages) == (error, [])
    assert error or not response.complete


def test_anthropic_usage_counts_the_cache_and_takes_the_later_total():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "output_tokens": 1}
    events = [
        {"type": "message_start", "message": {"id": "m", "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "hm"}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "s"}},
        {"type": "message_delta", "delta": {}, "usage": {**usage, "input_tokens": None, "output_tokens": 9}},
        {"type": "message_stop"},
    ]
    for payload in (sse(*events), b"".join(frame(chunk(event), event_type="chunk") for event in events)):
        _, response = read("/v1/messages", ASK, payload)
        assert (tokens(response), response.usage["gen_ai.usage.cache_read.input_tokens"]) == ((105, 9), 100)
        assert response.messages[0]["parts"] == [
            {"type": "reasoning", "content": "hm", "state": {"anthropic": {"signature": "s"}}}
        ]


def test_an_invoke_stream_that_fails_keeps_its_text():
    payload = [{"chunk": chunk(delta(content="so far"))}, {"modelStreamErrorException": {"message": "broke"}}]
    request, response = read("/model/openai.gpt-oss/invoke-with-response-stream", ASK, payload)
    assert (request.family, text_of(response)) == ("openai-chat", "so far")
    assert (response.complete, response.error) == (False, ("modelStreamErrorException", "broke"))


def test_an_invoke_stream_falls_back_on_bedrocks_count():
    last = {**delta("stop"), "amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 2}}
    assert tokens(read("/model/m/invoke-with-response-stream", ASK, [{"chunk": chunk(last)}])[1]) == (7, 2)


def test_ollama_streams_calls():
    def line(name, done=False):
        call = {"function": {"name": name, "arguments": {"a": 1}}}
        return json.dumps({"message": {"content": "", "tool_calls": [call]}, "done": done, "eval_count": 4}).encode()

    _, response = read("/api/chat", ASK, line("f") + b"\n" + line("g", done=True) + b"\n")
    assert (calls(response), response.complete) == ([(None, "f", {"a": 1}), (None, "g", {"a": 1})], True)
    assert not read("/api/chat", ASK, line("f") + b"\n")[1].complete


def test_responses_custom_and_computer_calls():
    output = [
        {"type": "custom_tool_call", "call_id": "1", "name": "sql", "input": "42"},
        {"type": "computer_call", "call_id": "2", "action": {"type": "screenshot"}},
    ]
    tools = [{"type": "custom", "name": "sql"}, {"type": "computer_use_preview"}]
    _, response = read("/responses", {"input": "hi", "tools": tools}, {"output": output})
    assert calls(response) == [("1", "sql", "42"), ("2", "computer_use_preview", {"action": {"type": "screenshot"}})]


def test_responses_that_failed_or_have_not_run():
    failed = {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "no"}}}
    assert read("/responses", {"input": "hi"}, sse(failed))[1].error == ("server_error", "no")
    assert not read("/responses", {"input": "hi"}, {"id": "r", "status": "queued", "output": []})[1].complete


def test_gemini_arguments_streamed_by_path():
    def piece(*values, more=True, **call):
        part = {"functionCall": {**call, "partialArgs": list(values), "willContinue": more}}
        return {"candidates": [{"content": {"parts": [part]}}]}

    chunks = [
        piece(name="f"),
        piece({"jsonPath": "$.a.b", "stringValue": "x"}, {"jsonPath": "$.a.b", "stringValue": "y"}),
        piece({"jsonPath": "$.c[0].d", "numberValue": 0}, {"jsonPath": "$.c[1]", "boolValue": True}, more=False),
    ]
    _, response = read("/models/m:streamGenerateContent", {"contents": []}, chunks)
    assert calls(response) == [(None, "f", {"a": {"b": "xy"}, "c": [{"d": 0}, True]})]


@pytest.mark.parametrize("at", range(5))
def test_gemini_fields_that_only_one_event_of_a_text_holds(at):
    chunks = [{"candidates": [{"content": {"parts": [{"text": letter}]}}]} for letter in "abcde"]
    chunks[at]["usageMetadata"] = {"promptTokenCount": 3}
    chunks[at - 1]["responseId"], chunks[at - 2]["modelVersion"] = "r", "v"
    _, response = read("/models/m:streamGenerateContent", {"contents": []}, b"".join(map(sse, chunks)))
    assert (response.usage, response.id, response.model) == ({"gen_ai.usage.input_tokens": 3}, "r", "v")
    assert parts_of(response, "text") == [{"type": "text", "content": "abcde"}]


def test_gemini_blocked_prompt_and_hosted_search():
    path, body = "/models/m:streamGenerateContent", {"contents": []}
    _, blocked = read(path, body, sse({"promptFeedback": {"blockReason": "SAFETY"}}))
    assert (blocked.complete, blocked.messages[0]["finish_reason"]) == (True, "SAFETY")
    _, grounded = read(path, body, {"candidates": [{"groundingMetadata": {"webSearchQueries": ["q"]}}]})
    assert [part["name"] for part in parts_of(grounded, "server_tool_call")] == ["google_search"]


def test_an_interaction_streamed_equals_it_whole():
    from google.genai._gaos.types.interactions import Interaction

    steps = [
        {"type": "thought", "signature": "s", "summary": [{"type": "text", "text": "hm"}]},
        {"type": "model_output", "content": [{"type": "text", "text": "ab"}]},
        {"type": "function_call", "id": "1", "name": "f", "arguments": {"a": 1}},
    ]
    usage = {"total_input_tokens": 5, "total_output_tokens": 2, "total_thought_tokens": 3}
    last = {"id": "i", "model": "m", "status": "requires_action", "usage": usage}
    assert [step.type for step in Interaction.model_validate({**last, "steps": steps}).steps] == [
        step["type"] for step in steps
    ]
    starts = [{"type": "thought"}, {"type": "model_output"}, {**steps[2], "arguments": {}}]
    deltas = [
        (0, {"type": "thought_summary", "content": {"type": "text", "text": "hm"}}),
        (0, {"type": "thought_signature", "signature": "s"}),
        *((1, {"type": "text", "text": text}) for text in "ab"),
        *((2, {"type": "arguments_delta", "arguments": text}) for text in ('{"a"', ":1}")),
    ]
    payload = sse(
        *({"event_type": "step.start", "index": index, "step": step} for index, step in enumerate(starts)),
        *({"event_type": "step.delta", "index": index, "delta": each} for index, each in deltas),
        {"event_type": "interaction.completed", "interaction": last},
        b"[DONE]",
    )
    _, whole = read("/v1beta/interactions", {"input": "hi"}, {**last, "steps": steps})
    assert (calls(whole), text_of(whole), tokens(whole)) == (TWO_CALLS[:1], "ab", (5, 5))
    assert read("/v1beta/interactions", {"input": "hi"}, payload)[1] == whole


CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a":1}'}}
CHAT_TURNS = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]


def turns(key, content, roles, *blocks):
    return {key: [{"role": role, content: [block]} for role, block in zip(roles, blocks, strict=True)]}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        *((path, {"messages": CHAT_TURNS}) for path in (CHAT, "/v2/chat", "/api/chat")),
        (
            "/responses",
            {
                "input": [
                    {"type": "function_call", "call_id": "1", **CALL["function"]},
                    {"type": "function_call_output", "call_id": "1", "output": "ok"},
                ]
            },
        ),
        (
            "/v1/messages",
            turns(
                *("messages", "content", ("assistant", "user")),
                {"type": "tool_use", "id": "1", "name": "f", "input": {"a": 1}},
                {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "ok"}]},
            ),
        ),
        (
            "/model/m/converse",
            turns(
                *("messages", "content", ("assistant", "user")),
                {"toolUse": {"toolUseId": "1", "name": "f", "input": {"a": 1}}},
                {"toolResult": {"toolUseId": "1", "content": [{"text": "ok"}]}},
            ),
        ),
        (
            "/models/m:generateContent",
            turns(
                *("contents", "parts", ("model", "user")),
                {"function_call": {"id": "1", "name": "f", "args": {"a": 1}}},
                {"functionResponse": {"id": "1", "response": "ok"}},
            ),
        ),
        (
            "/v1beta/interactions",
            {
                "input": [
                    {"type": "function_call", "id": "1", "name": "f", "arguments": {"a": 1}},
                    {"type": "function_result", "call_id": "1", "result": [{"type": "text", "text": "ok"}]},
                ]
            },
        ),
    ],
)
def test_a_tool_round_reads_the_same_in_every_format(path, body):
    assert read(path, body).messages == [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "f", "arguments": {"a": 1}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "ok"}]},
    ]


def test_media_and_parameters():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    body = {"messages": [{"role": "developer", "content": [image]}], "temperature": 1, "stop": "x", "seed": 2**70}
    request = read(CHAT, {**body, "user": "u", "max_completion_tokens": 9})
    blob = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA"}
    assert request.messages == [{"role": "system", "parts": [blob]}]
    assert request.parameters == {
        "gen_ai.request.temperature": 1.0,
        "gen_ai.request.stop_sequences": ["x"],
        "gen_ai.request.max_tokens": 9,
    }


def test_anthropic_usage_counts_a_compaction():
    counts = {"input_tokens": 5, "output_tokens": 2}
    steps = [{"type": "compaction", "input_tokens": 900, "output_tokens": 40}, {"type": "message", **counts}]
    _, response = read("/v1/messages", {"messages": []}, {"content": [], "usage": {**counts, "iterations": steps}})
    assert response.usage == {"gen_ai.usage.input_tokens": 905, "gen_ai.usage.output_tokens": 42}


def test_gemini_events_read_alike_as_bytes_and_as_objects():
    odd = [{"thought": True}, {"thoughtSignature": "c2ln"}, {"text": "\ud83d"}, {"text": ""}]
    gemini, rng = get_format("gemini"), random.Random(0)
    request = gemini.read_request(b'{"contents": []}')
    for _ in range(200):
        events = []
        for count in range(rng.randrange(1, 15)):
            part = {"text": f'{count}"é', **(rng.choice(odd) if rng.random() < 0.2 else {})}
            candidate = {"content": {"role": "model", "parts": [part]}, "index": int(rng.random() < 0.1)}
            candidate |= {"finishReason": "STOP"} if rng.random() < 0.1 else {}
            events.append({"candidates": [candidate], "usageMetadata": {"candidatesTokenCount": count}})
        events[0]["responseId"] = "first"
        expected = gemini.read_response(request, events)
        assert (expected.id, expected.usage) == ("first", {"gen_ai.usage.output_tokens": count})
        for payload in (sse(*events), json.dumps(events).encode()):
            assert gemini.read_response(request, payload) == expected


@pytest.mark.parametrize("intruder", [None, b'{"delta": {"te', {"contentBlockIndex": 1, "delta": {"citation": {}}}])
def test_a_run_of_bedrock_deltas_keeps_its_blocks_apart(intruder):
    pieces = [
        {"contentBlockIndex": at, "delta": {"text": text}, "p": "abc"}
        for at, text in zip((0, 0, 1, 1), 'a"é\n', strict=True)
    ]
    pieces[3:3] = [intruder] if intruder else []
    payload = b"".join(frame(piece, event_type="contentBlockDelta") for piece in pieces)
    _, response = read("/model/m/converse-stream", {"messages": []}, payload)
    assert [part["content"] for part in parts_of(response, "text")] == ['a"', "é\n"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"role": "user", "content": "hi"}, [("user", ["text"])]),
        ({"role": "user", "content": [{"text": "hi"}]}, [("user", ["text"])]),
        ({"role": "user", "content": ""}, []),
        ({"role": "developer", "content": "hi"}, [("system", ["text"])]),
        ({"role": "tool", "content": "hi"}, [("tool", ["tool_call_response"])]),
        ({"role": "assistant", "content": "hi", "reasoning": "hm"}, [("assistant", ["reasoning", "text"])]),
        ({"role": "assistant", "tool_calls": [{"function": {"name": "f"}}]}, [("assistant", ["tool_call"])]),
    ],
)
def test_only_plain_text_takes_the_short_way(message, expected):
    request = read(CHAT, {"messages": [message]})
    assert [(each["role"], [part["type"] for part in each["parts"]]) for each in request.messages] == expected
