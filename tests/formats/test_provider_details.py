"""Details of single providers' formats that are easy to drop."""

import json
import tracemalloc

import pytest

from support.wire import calls, parts_of, read, sse, tokens

ASK = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


def sent_parts(request):
    return [part for message in request.messages for part in message["parts"]]


@pytest.mark.parametrize(("completion", "total"), [(9, 135), (103, 135)], ids=["xai", "openai"])
def test_output_tokens_include_reasoning_once(completion, total):
    usage = {"prompt_tokens": 32, "completion_tokens": completion, "total_tokens": total}
    usage["completion_tokens_details"] = {"reasoning_tokens": 94}
    assert tokens(read("/chat/completions", ASK, {"usage": usage})[1]) == (32, 103)


def test_cache_writes_are_counted_under_both_names():
    _, response = read("/v1/messages", ASK, {"usage": {"input_tokens": 1, "cache_creation_input_tokens": 7}})
    assert response.usage == {
        "gen_ai.usage.input_tokens": 8,
        "gen_ai.usage.cache_write.input_tokens": 7,
        "gen_ai.usage.cache_creation.input_tokens": 7,
    }


def test_a_gemini_result_keeps_its_images_and_files():
    media = [{"inline_data": {"mime_type": "image/png", "data": "aGk="}}, {"fileData": {"fileUri": "gs://b/a.pdf"}}]
    result = {"functionResponse": {"name": "shoot", "response": {"ok": 1}, "parts": media}}
    [part] = sent_parts(read("/models/m:generateContent", {"contents": [{"parts": [result]}]}))
    assert part["response"] == {"ok": 1}
    assert part["attachments"] == [
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "aGk="},
        {"type": "uri", "modality": "document", "uri": "gs://b/a.pdf"},
    ]


def test_gemini_usage_sent_in_the_middle_of_a_text_is_kept():
    events = [{"candidates": [{"content": {"parts": [{"text": letter}]}}], "usageMetadata": {}} for letter in "abc"]
    events[1]["usageMetadata"] = {"promptTokenCount": 5, "candidatesTokenCount": 2}
    assert tokens(read("/models/m:streamGenerateContent", {"contents": []}, sse(*events))[1]) == (5, 2)


def test_gemini_says_what_was_malformed():
    candidate = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "Malformed function call: track("}
    _, response = read("/models/m:generateContent", {"contents": []}, {"candidates": [candidate]})
    assert response.messages[0]["finish_message"] == "Malformed function call: track("


def test_a_toolsets_member_names_its_toolset():
    use = {"type": "tool_use", "id": "1", "name": "screenshot", "input": {}, "toolset_name": "browser"}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "done", "toolset_name": "browser"}
    messages = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    request, response = read("/v1/messages", {"messages": messages}, {"content": [use]})
    assert [part["namespace"] for part in sent_parts(request) + parts_of(response, "tool_call")] == ["browser"] * 3


@pytest.mark.parametrize(
    ("tool", "kind", "arguments", "more"),
    [
        ("apply_patch", "apply_patch_call", {"operation": {"type": "delete_file", "path": "a"}}, {}),
        ("computer_use_preview", "computer_call", {"actions": [{"type": "wait"}]}, {}),
        ("local_shell", "local_shell_call", {"action": {"command": ["ls"]}}, {}),
        ("shell", "shell_call", {"action": {"commands": ["ls"]}}, {"environment": {"type": "local"}}),
        ("shell", "shell_call", {"action": {"commands": ["ls"]}}, {"environment": None}),
    ],
)
def test_a_built_in_tool_that_the_client_runs_is_a_tool_call(tool, kind, arguments, more):
    item = {"type": kind, "id": "x", "call_id": "1", **arguments, **more}
    result = {"type": f"{kind}_output", "call_id": "1", "status": "failed", "output": "no"}
    request, response = read("/responses", {"input": [item, result], "tools": [{"type": tool}]}, {"output": [item]})
    assert (calls(response), response.messages[0]["finish_reason"]) == ([("1", tool, arguments)], "tool_calls")
    made, answer = sent_parts(request)
    assert (made["type"], answer["type"], answer["id"]) == ("tool_call", "tool_call_response", "1")
    assert (answer["response"], answer["is_error"]) == ("no", True)


def test_a_clients_tool_search_is_a_tool_call_whose_result_declares_nothing():
    search = {"type": "tool_search_call", "call_id": "1", "execution": "client", "arguments": {"q": "pay"}}
    found = {**search, "type": "tool_search_output", "tools": [{"type": "function", "name": "refund"}]}
    request, response = read("/responses", {"input": [search, found]}, {"output": [search]})
    assert calls(response) == [("1", "tool_search", {"q": "pay"})]
    assert "refund" not in json.dumps(request.messages)


def test_a_hosted_shell_is_the_servers():
    items = [
        {"type": "shell_call", "call_id": "1", "action": {}, "environment": {"type": "container_reference"}},
        {"type": "shell_call_output", "call_id": "1", "output": []},
    ]
    request, response = read("/responses", {"input": items}, {"output": items})
    assert response.messages[0]["finish_reason"] == "stop"
    for [message] in (request.messages, response.messages):
        assert [part["type"] for part in message["parts"]] == ["server_tool_call", "server_tool_call_response"]


def test_a_result_that_is_an_object_is_kept():
    request = read("/responses", {"input": [{"type": "function_call_output", "call_id": "1", "output": {"a": 1}}]})
    assert sent_parts(request)[0]["response"] == {"a": 1}


def test_mistrals_signature_and_seed():
    def thinking(text, **fields):
        return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}], **fields}]}

    whole = {"choices": [{"message": thinking("ab", signature="s")}]}
    stream = sse(*({"choices": [{"delta": each}]} for each in (thinking("ab"), thinking("", signature="s"))))
    for payload in (whole, stream):
        request, response = read("/chat/completions", {**ASK, "random_seed": 4}, payload)
        [thought] = parts_of(response, "reasoning")
        assert (thought["content"], thought["state"]) == ("ab", {"openai-chat": {"signature": "s"}})
        assert request.parameters == {"gen_ai.request.seed": 4}


def test_ever_new_lists_stop_growing_the_caches():
    """An Anthropic thread with a remote server passes through the list cache, the changes and the history."""
    properties = {f"field_{number}": {"type": "string", "description": "x" * 1000} for number in range(120)}
    thread = {**ASK, "thread": {"type": "create"}, "mcp_servers": [{"name": "shop", "url": "https://shop.test"}]}

    def grow(numbers):
        for number in numbers:
            tools = [{"name": f"t{number}", "input_schema": {"properties": properties}}]
            read("/v1/messages", {**thread, "tools": tools}, {"id": f"m{number}", "content": []})
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        full, later = grow(range(80)), grow(range(80, 160))
    finally:
        tracemalloc.stop()
    assert later - full < 1 << 20
