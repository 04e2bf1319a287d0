"""Another instrumentation's model span, completed with the attributes that ours would have had."""

from contextlib import suppress
from typing import Any

from raindrop.calls.describing import called_tools
from raindrop.formats.model import Message
from raindrop.records import attributes as names
from raindrop.records.mirror import Attributes, indexed, is_model_span, read_choice, read_tools
from raindrop.records.offer import describe_tools
from raindrop.records.privacy import Privacy
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import ToolList

_CACHE_WRITES = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "gen_ai.usage.cache_creation_input_tokens",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)
_ALIASES = {
    names.REQUEST_MODEL: ("llm.request.model", "llm.model_name", "ai.model.id"),
    names.PROVIDER: ("gen_ai.system", "llm.provider", "llm.system", "ai.model.provider"),
    names.INPUT_TOKENS: ("llm.token_count.prompt", "gen_ai.usage.prompt_tokens", "ai.usage.inputTokens"),
    names.OUTPUT_TOKENS: ("llm.token_count.completion", "gen_ai.usage.completion_tokens", "ai.usage.outputTokens"),
    "gen_ai.usage.cache_read.input_tokens": (
        "llm.token_count.prompt_details.cache_read",
        "gen_ai.usage.cache_read_input_tokens",
        "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens",
    ),
    "gen_ai.usage.cache_write.input_tokens": _CACHE_WRITES,
    "gen_ai.usage.cache_creation.input_tokens": _CACHE_WRITES,
    "gen_ai.usage.reasoning.output_tokens": (
        "llm.token_count.completion_details.reasoning",
        "gen_ai.usage.reasoning_tokens",
        "ai.usage.outputTokenDetails.reasoningTokens",
        "ai.usage.reasoningTokens",
    ),
    names.USER: ("user.id",),
    names.CONVERSATION: ("gen_ai.conversation.id", "session.id"),
}
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)


def mirrored(attributes: Attributes) -> tuple[Json, ToolList | None]:
    """Any span's attributes with ours added, and its list apart. What is no model span passes through."""
    ours = names.OUTCOME in attributes and attributes.get(names.OPERATION) in names.MODEL_OPERATIONS
    if not ours and not is_model_span(attributes):
        return dict(attributes), None
    result = {name: value for name, value in attributes.items() if name != names.TOOLS}
    if ours and names.TOOLS not in attributes:
        return result, None

    offered, source = read_tools(attributes), attributes.get(names.TOOLS_SOURCE)
    capture = attributes.get(names.TOOLS_CAPTURE) or _capture(attributes)
    about_tools, tools = describe_tools(offered, capture, source, read_choice(attributes), None, Privacy())
    if tools is None:
        result.pop(names.TOOLS_CAPTURE, None)
        result.pop(names.TOOLS_DIGEST, None)
    result.update(about_tools)
    if names.TOOLS_UNKNOWN in attributes:  # The span's own reason is better than ours.
        result[names.TOOLS_UNKNOWN] = attributes[names.TOOLS_UNKNOWN]
    if result.get(names.OPERATION) not in names.MODEL_OPERATIONS:
        result[names.OPERATION] = "chat"
    for name, aliases in _ALIASES.items():
        if name not in result and (alias := next((each for each in aliases if each in attributes), None)):
            result[name] = attributes[alias]
    if names.PROVIDER not in attributes and isinstance(provider := attributes.get("ai.model.provider"), str):
        result[names.PROVIDER] = provider.partition(".")[0]  # Vercel names the API too, as in "openai.responses"
    for name, read in ((names.INPUT_MESSAGES, _input), (names.OUTPUT_MESSAGES, _output)):
        with suppress(*_MALFORMED):
            if not isinstance(result.get(name), str) and (messages := result.get(name) or read(attributes)):
                result[name] = dumps(messages)
    with suppress(*_MALFORMED):
        if called := called_tools(loads(result[names.OUTPUT_MESSAGES])):
            result.setdefault(names.TOOLS_CALLED, called)
    return result, tools


def _capture(attributes: Attributes) -> str:
    """Whoever writes `ai.prompt.tools` with no source states that the model had that list.

    The Vercel AI SDK is the exception: it writes the list before its provider package has dropped or added tools.
    """
    if attributes.get(names.TOOLS_SOURCE):
        return "catalog"
    return "exact" if names.TOOLS in attributes and "ai.operationId" not in attributes else "mirrored"


def _input(attributes: Attributes) -> list[Message]:
    if "ai.prompt.messages" in attributes:
        return [each for message in loads(attributes["ai.prompt.messages"]) for each in _vercel(message)]
    flat = indexed(attributes, "llm.input_messages.") or indexed(attributes, "gen_ai.prompt.")
    return [_flattened(message) for message in flat]


def _output(attributes: Attributes) -> list[Message]:
    if "ai.response.text" in attributes or "ai.response.toolCalls" in attributes:
        text = [{"type": "text", "text": attributes["ai.response.text"]}] if attributes.get("ai.response.text") else []
        calls = [{**call, "type": "tool-call"} for call in loads(attributes.get("ai.response.toolCalls", "[]"))]
        return _vercel({"role": "assistant", "content": [*text, *calls]})
    flat = indexed(attributes, "llm.output_messages.") or indexed(attributes, "gen_ai.completion.")
    return [_flattened({"role": "assistant", **message}) for message in flat]


def _flattened(fields: Json) -> Message:
    """OpenInference and older OpenLLMetry spell a message alike, but for the prefixes."""
    fields = {name.removeprefix("message."): value for name, value in fields.items()}
    texts = [fields.get("content"), *(each.get("message_content.text") for each in indexed(fields, "contents."))]
    if "tool_call_id" in fields:
        result = {"type": "tool_call_response", "id": fields["tool_call_id"], "response": next(filter(None, texts), "")}
        return {"role": "tool", "parts": [result]}
    parts: list[Json] = [{"type": "text", "content": text} for text in texts if text]
    for each in indexed(fields, "tool_calls."):
        call = {name.rpartition(".")[2]: value for name, value in each.items()}
        parts.append(_call(call.get("id"), call["name"], call.get("arguments")))
    role = fields.get("role", "user")
    return {"role": "assistant" if role == "model" else role, "parts": parts}


def _vercel(message: Json) -> list[Message]:
    content = message["content"]
    parts: list[Json] = []
    results: list[Message] = []
    blocks: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for part in blocks:
        if part["type"] in ("text", "reasoning"):
            parts.append({"type": part["type"], "content": part["text"]})
        elif part["type"] == "tool-call":
            parts.append(_call(part.get("toolCallId"), part["toolName"], part.get("input", part.get("args"))))
        elif part["type"] == "tool-result":
            response = part["output"].get("value") if "output" in part else part.get("result")
            result = {"type": "tool_call_response", "id": part.get("toolCallId"), "response": response}
            results.append({"role": "tool", "parts": [{**result, "name": part.get("toolName")}]})
    return [{"role": message["role"], "parts": parts}, *results] if parts else results


def _call(call_id: str | None, name: str, arguments: Any) -> Json:
    with suppress(ValueError):
        arguments = loads(arguments) if isinstance(arguments, str) else arguments
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
