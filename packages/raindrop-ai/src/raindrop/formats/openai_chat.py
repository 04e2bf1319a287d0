"""OpenAI Chat Completions, and the many services that copy it."""

from collections.abc import Iterator
from typing import Any

from raindrop.formats import billing, parts, payloads
from raindrop.formats.changes import Change, apply
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import grow, string
from raindrop.formats.reader import Reader
from raindrop.tools.jsonio import Json
from raindrop.tools.model import REDACTED, Tool

NAME = "openai-chat"


class OpenAIChat(Reader):
    name = NAME
    dialect_name = "openai"

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        super().read_route(request, fields, path)
        if request.model is None:
            request.model = path.partition("/deployments/")[2].partition("/")[0] or None

    def read_other_tools(self, request: Request, fields: Json) -> None:
        more: list[Tool] = []
        if (functions := fields.get("functions")) is not None:
            more += self.read_tools(functions)
        if (options := fields.get("web_search_options")) is not None:
            more.append(self.dialect.read_builtin("web_search_options", options))
        if more:
            request.tools = apply(request.tools, [Change("define", more)])
        if "data_sources" in fields:
            request.clean = False

    def redact_others(self, fields: Json) -> None:
        for source in fields.get("data_sources") or ():  # These are the search indexes of Azure's "on your data".
            settings = source.get("parameters") or {}
            for holder in (settings, settings.get("embedding_dependency") or {}):
                holder.update(
                    {key: REDACTED for key in ("authentication", "key", "connection_string") if key in holder}
                )

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        return [], parts.turns(fields["messages"], _read_turn)

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        choices: dict[int, Json] = reply.setdefault("streamed", {})
        for event in events:
            if not reply.get("model"):  # Azure opens with a chunk in which the id and the model are empty.
                reply["id"] = event.get("id") or reply.get("id")
                reply["model"] = event.get("model")
            for piece in event.get("choices") or ():
                index = piece.get("index") or 0
                choice = choices.get(index)
                if choice is None:
                    choice = choices[index] = {"message": {}, "calls": {}}
                if delta := piece.get("delta"):
                    _add_delta(choice, delta)
                if piece.get("finish_reason"):
                    choice["finish_reason"] = piece["finish_reason"]
                    choice["error"] = piece.get("error")
            if event.get("usage"):
                reply["usage"], reply["service_tier"] = event["usage"], event.get("service_tier")
            elif "x_groq" in event:
                reply["usage"] = event["x_groq"].get("usage") or reply.get("usage")
            elif event is payloads.DONE:
                response.complete = True
        reply["choices"] = list(choices.values())
        if choices and all("finish_reason" in choice for choice in choices.values()):
            response.complete = True  # Not every service sends `[DONE]`.

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.id = string(reply.get("id"))
        response.model = string(reply.get("model"))
        if usage := reply.get("usage"):
            response.usage = parts.openai_usage(usage, "prompt_tokens", "completion_tokens")
            response.billing = billing.of_openai(usage, reply.get("service_tier"))

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        for choice in reply.get("choices") or ():
            if choice.get("error"):
                response.error = payloads.error_in(choice)
            response.messages.append(parts.answer(read_message(choice["message"]), choice.get("finish_reason")))


def _add_delta(choice: Json, delta: Json) -> None:
    message = choice["message"]
    for key, value in delta.items():
        if not value:
            continue
        if key == "tool_calls":
            for fragment in value:
                _add_call(choice, fragment)
        elif key == "function_call":
            for field in ("name", "arguments"):
                grow(message.setdefault(key, {}), field, value.get(field))
        elif key == "reasoning_details":
            message.setdefault(key, []).extend(value)
        elif key == "audio":
            grow(message, "content", value.get("transcript"))
        elif key == "content" and type(value) is list:  # Mistral streams typed blocks.
            for block in read_content(value):
                grow(message, "reasoning" if block["type"] == "reasoning" else key, block.get("content"))
                if "state" in block:
                    message["signature"] = block["state"][NAME]["signature"]
        elif key in ("content", "refusal", "reasoning", "reasoning_content"):
            grow(message, key, string(value))


def _add_call(choice: Json, fragment: Json) -> None:
    """Add a fragment of a streamed tool call to the call that it belongs to.

    Services omit `index`, repeat it for different calls, or repeat the id and name in every fragment.
    """
    known = choice["calls"]  # The calls are keyed by index and id, where None means the latest one.
    index = fragment.get("index")
    call_id = fragment.get("id")
    kind = "custom" if any((fragment.get("custom") or {}).values()) else "function"
    given = fragment.get(kind) or {}
    call = known.get((index, call_id or None))
    if call is None and call_id and not given.get("name"):
        call = known.get((index, None))  # Some services give every fragment of one call a new id.
    if call is None or (given.get("name") and not call_id and index is None):
        call = {"id": call_id, kind: {}}
        choice["message"].setdefault("tool_calls", []).append(call)
    known[index, call_id or None] = known[index, None] = known[None, None] = call
    if fragment.get("extra_content"):
        call["extra_content"] = fragment["extra_content"]
    function = call.setdefault(kind, {})
    if given.get("name") and given["name"] != string(function.get("name")):
        grow(function, "name", given["name"])
    key = "input" if kind == "custom" else "arguments"
    if isinstance(given.get(key), dict):
        function[key] = given[key]
    else:
        grow(function, key, given.get(key))


def _read_turn(message: Json) -> list[Json]:
    if message["role"] not in ("tool", "function"):
        return read_message(message)
    result = parts.result_of(read_content(message.get("content")))
    return [parts.tool_result(message.get("tool_call_id"), result, message.get("name"))]


def read_message(message: Json) -> list[Json]:
    """The parts of a message that is no tool result. Cohere and Ollama write theirs nearly the same way."""
    get = message.get
    found = read_content(get("content"))
    thought = get("reasoning_content") or get("reasoning") or get("thinking") or get("tool_plan")
    if thought or get("reasoning_details") or get("signature"):
        found = parts.reasoning(thought, parts.state(NAME, message, "reasoning_details", "signature")) + found
    if refusal := get("refusal"):
        found += parts.text(refusal)
    if audio := get("audio"):
        found += parts.text(audio.get("transcript"))
    for call in get("tool_calls") or ():
        if (custom := call.get("custom")) and custom.get("name"):  # Some services fill unused fields with "".
            free_text = parts.tool_call(call.get("id"), custom.get("name"), None, state={NAME: {"type": "custom"}})
            found.append({**free_text, "arguments": string(custom.get("input")) or ""})
        else:
            function = call.get("function") or {}
            state = parts.state(NAME, call, "extra_content")
            found.append(parts.tool_call(call.get("id"), function.get("name"), function.get("arguments"), state=state))
    if (function := get("function_call")) and function.get("name"):
        found.append(parts.tool_call(None, function.get("name"), function.get("arguments")))
    return found


def read_content(content: Any) -> list[Json]:
    if type(content) is not list:
        return parts.text(content)
    found = []
    for each in content:
        block: Json = {"text": each} if type(each) is str else each
        kind = block.get("type", "text")
        value: Any = block.get(kind)
        if kind in ("text", "refusal"):
            found += parts.text(value)
        elif kind == "thinking":
            thought = "".join(piece.get("content", "") for piece in read_content(value))
            found += parts.reasoning(thought, parts.state(NAME, block, "signature"))
        elif kind in ("image_url", "video_url", "audio_url"):
            found.append(parts.media(kind.removesuffix("_url"), uri=value if type(value) is str else value["url"]))
        elif kind == "input_audio":
            found.append(parts.media("audio", f"audio/{value.get('format')}", data=value.get("data")))
        elif kind == "file":
            found.append(parts.media("document", data=value.get("file_data"), file=value.get("file_id")))
        else:
            found.append(parts.other(block))
    return found


FORMAT = OpenAIChat()
