"""What each provider refuses in a request, written from their documented rules and without the code under test.

`provider.default = strict` makes the loopback provider answer 400 to a request that breaks one.
"""

import functools
import json
import re
from collections.abc import Iterator

from support.provider import Error, Reply


def strict(request):
    found = list(faults(request.format, request.json, request.route))
    return Error(400, "; ".join(found)) if found else Reply()


def faults(format_name, body, path=""):
    return _RULES[format_name](body, path)


def _matches(what, pattern, values):
    return (
        f"bad {what} {value!r}" for value in values if not (isinstance(value, str) and re.fullmatch(pattern, value))
    )


def _only(what, fields, allowed):
    return (f"unknown field {key} in {what}" for key in fields if key not in allowed.split())


def _chat(body, path):
    names = [tool["function"]["name"] for tool in body.get("tools", [])]
    yield from _matches("tool name", r"[\w-]{1,64}", names)
    if body.get("tools") == [] or ("tool_choice" in body and not names):
        yield "tool_choice and tools need at least one tool"
    if isinstance(choice := body.get("tool_choice"), dict) and "function" in choice:
        yield from ["the chosen tool is not offered"] * (choice["function"]["name"] not in names)
    waiting = set()
    for message in body["messages"]:
        yield from _only("a message", message, "role content name tool_calls tool_call_id")
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "a tool message must answer a preceding call"
            waiting.discard(message["tool_call_id"])
            continue
        if waiting:
            yield f"calls without results: {sorted(waiting)}"
        calls = message.get("tool_calls", [])
        waiting = {call["id"] for call in calls}
        yield from _matches("call id", r".{1,40}", waiting)
        yield from _matches("called name", r"[\w-]+", [call["function"]["name"] for call in calls])
        yield from _matches("arguments", r"(?s).+", [call["function"]["arguments"] for call in calls])
        if not calls and message.get("content") is None:
            yield "a message needs content or calls"
    if waiting:
        yield f"calls without results: {sorted(waiting)}"


def _responses(body, path):
    yield from _matches(
        "tool name", r"[\w-]{1,64}", [t["name"] for t in body.get("tools", []) if t["type"] == "function"]
    )
    waiting = set()
    for item in [] if isinstance(body["input"], str) else body["input"]:
        kind = item.get("type", "message")
        if kind == "function_call":
            yield from _matches("call id", r".{1,64}", [item["call_id"]])
            yield from _matches("item id", r"fc_.*", [item.get("id", "fc_")])
            yield from _matches("called name", r"[\w-]+", [item["name"]])
            waiting.add(item["call_id"])
        elif kind == "function_call_output":
            if item["call_id"] not in waiting and not body.get("previous_response_id"):
                yield "no call for an output"
            waiting.discard(item["call_id"])
        elif kind == "reasoning":
            yield from _matches("reasoning id", r"rs_.*", [item.get("id")])
        elif kind == "message" and item["role"] == "assistant" and isinstance(item["content"], list):
            yield from _matches("assistant content", "output_text|refusal", [part["type"] for part in item["content"]])
    if waiting:
        yield f"calls without outputs: {sorted(waiting)}"


def _turns(turns, model_role, call_of, result_of):
    """The rules of formats in which a turn's results answer exactly the calls of the turn before."""
    if not turns:
        yield "there must be a turn"
    calls, last = [], None
    for role, blocks in turns:
        if role not in ("user", model_role) or role == last:
            yield f"roles must alternate, not {last} then {role}"
        if not blocks or any(
            block.get("text") == "" and len(block) <= 2 and "thoughtSignature" not in block for block in blocks
        ):
            yield "content must not be empty"
        results = [found for found in map(result_of, blocks) if found]
        if sorted(results) != sorted(calls):
            yield f"results {results} do not answer calls {calls}"
        if not all(map(result_of, blocks[: len(results)])):
            yield "results must come first in their turn"
        calls, last = [found for found in map(call_of, blocks) if found], role
    if calls:
        yield f"calls without results: {calls}"


def _anthropic(body, path):
    names = [tool.get("name") for tool in body.get("tools", [])]
    yield from _matches("tool name", r"[\w-]{1,128}", names)
    required = ("anthropic_version" if "/publishers/" in path else "model", "max_tokens")
    yield from (f"{key} is required" for key in required if key not in body)
    yield from (
        "a schema must be an object"
        for t in body.get("tools", [])
        if "type" not in t and t["input_schema"].get("type") != "object"
    )
    turns = [
        (m["role"], m["content"] if isinstance(m["content"], list) else [{"type": "text", "text": m["content"]}])
        for m in body["messages"]
    ]
    blocks = [block for _, content in turns for block in content]
    yield from _turns(
        turns,
        "assistant",
        lambda b: b["type"] == "tool_use" and b["id"],
        lambda b: b["type"] == "tool_result" and b["tool_use_id"],
    )
    uses = [block for block in blocks if block["type"] == "tool_use"]
    yield from _matches("call id", r"[\w-]+", [use["id"] for use in uses])
    yield from ["call ids must be unique"] * (len({use["id"] for use in uses}) != len(uses))
    yield from ("input must be an object" for use in uses if not isinstance(use["input"], dict))
    yield from _matches("signature", r".+", [b.get("signature") for b in blocks if b["type"] == "thinking"])
    choice = body.get("tool_choice", {})
    if choice.get("type") in ("any", "tool") and body.get("thinking", {}).get("type") == "enabled":
        yield "thinking may not be on when a tool is forced"
    if choice and (not names or choice.get("name", names[0]) not in names):
        yield "the chosen tool is not offered"


def _converse(body, path):
    specs = [entry["toolSpec"] for entry in body.get("toolConfig", {}).get("tools", []) if "toolSpec" in entry]
    yield from _matches("tool name", r"[\w-]{1,64}", [spec["name"] for spec in specs])
    turns = [(message["role"], message["content"]) for message in body["messages"]]
    yield from _turns(
        turns,
        "assistant",
        lambda b: b.get("toolUse", {}).get("toolUseId"),
        lambda b: b.get("toolResult", {}).get("toolUseId"),
    )
    yield from ("the user must start" for role, _ in turns[:1] if role != "user")
    uses = [block["toolUse"] for _, content in turns for block in content if "toolUse" in block]
    yield from _matches("call id", r"[\w.:-]{1,64}", [use["toolUseId"] for use in uses])
    yield from _matches("called name", r"[\w-]{1,64}", [use["name"] for use in uses])
    if uses and "toolConfig" not in body:
        yield "toolConfig must be defined when using toolUse and toolResult"


def _gemini(body, path):
    yield from _only("the request", body, "contents systemInstruction tools toolConfig generationConfig cachedContent")
    declarations = [each for entry in body.get("tools", []) for each in entry.get("functionDeclarations", [])]
    yield from _matches("tool name", r"[A-Za-z_][\w.:-]{0,127}", [each["name"] for each in declarations])
    turns = [(content["role"], content["parts"]) for content in body["contents"]]
    yield from _turns(
        turns,
        "model",
        lambda p: p.get("functionCall", {}).get("name"),
        lambda p: p.get("functionResponse", {}).get("name"),
    )
    for _, parts in turns:
        calls = [part for part in parts if "functionCall" in part]
        if calls and "gemini-3" in path and "thoughtSignature" not in calls[0]:
            yield "a function call is missing its thought signature"
        yield from (
            "a response must be an object"
            for p in parts
            if not isinstance(p.get("functionResponse", {}).get("response", {}), dict)
        )


def _ollama(body, path):
    yield from _only("the request", body, "model messages tools stream options format keep_alive think")
    for message in body["messages"]:
        yield from _matches("content", r"(?s).*", [message.get("content", "")])
        yield from (
            "arguments must be an object"
            for c in message.get("tool_calls", [])
            if not isinstance(c["function"]["arguments"], dict)
        )


_RULES = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "bedrock-converse": _converse,
    "gemini": _gemini,
    "ollama": _ollama,
}


def check_sdk_types(format_name, body):
    """Raises unless the body fits the SDK's own request types."""
    if format_name == "bedrock-converse":
        import botocore.session
        from botocore.validate import validate_parameters

        operation = botocore.session.Session().get_service_model("bedrock-runtime").operation_model("Converse")
        validate_parameters({**body, "modelId": "m"}, operation.input_shape)
    elif format_name == "gemini":
        from google.genai import types

        kinds = {"contents": types.Content, "tools": types.Tool, "systemInstruction": types.Content}
        kinds |= {"toolConfig": types.ToolConfig, "generationConfig": types.GenerationConfig}
        for key, value in body.items():
            for item in value if isinstance(value, list) else [value]:
                kinds[key].model_validate_json(json.dumps(item))
    elif format_name == "ollama":
        from ollama._types import ChatRequest

        ChatRequest.model_validate({**body, "messages": [{**each, "images": None} for each in body["messages"]]})
    else:
        _drain(_adapter(format_name).validate_python(body))


@functools.cache
def _adapter(format_name):
    from pydantic import TypeAdapter

    if format_name == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    elif format_name == "openai-chat":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params
    else:
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params
    return TypeAdapter(Params)


def _drain(value):
    """pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _drain(item)
