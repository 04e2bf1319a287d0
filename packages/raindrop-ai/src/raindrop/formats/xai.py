"""xAI's gRPC chat service. Its messages are read as protobuf's JSON, with the field names of the `.proto` file."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from raindrop.formats import parts
from raindrop.formats.changes import Change, apply
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import grow, string
from raindrop.formats.reader import Reader
from raindrop.tools.dialects.openai import Chat
from raindrop.tools.jsonio import Json, loads
from raindrop.tools.model import Tool

NAME = "xai"

_CLIENT_CALL = "TOOL_CALL_TYPE_CLIENT_SIDE_TOOL"
_TEXTS = ("content", "reasoning_content", "encrypted_content")


class _Dialect(Chat):
    """A tool is an object with one key, which is its kind. A function's schema is JSON text."""

    provider = "xai"

    def read_entry(self, entry: Json) -> list[Tool]:
        ((kind, fields),) = entry.items()
        if kind != "function":
            return [self.read_builtin(kind, fields)]
        with suppress(KeyError, ValueError):  # Text that is no JSON is recorded as it was sent.
            fields = fields | {"parameters": loads(fields["parameters"])}
        return [self.read_function(fields)]

    def find_choice(self, body: Json) -> Any:
        choice = body.get("tool_choice") or {}
        if "function_name" in choice:
            return self.nest("function", name=choice["function_name"])
        return choice["mode"].removeprefix("TOOL_MODE_") if choice else None


class XAI(Reader):
    name = NAME
    dialect_name = "xai"

    def __init__(self) -> None:
        super().__init__()
        self.dialect = _Dialect()

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        request.model = string(fields.get("model"))
        request.stream = path.endswith("Chunk")

    def read_other_tools(self, request: Request, fields: Json) -> None:
        search = fields.get("search_parameters")
        if search is not None and search.get("mode") != "OFF_SEARCH_MODE":
            tool = self.dialect.read_builtin("search_parameters", search)
            request.tools = apply(request.tools, [Change("define", [tool])])

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        messages: list[Message] = []
        for message in fields["messages"]:
            role = message["role"].removeprefix("ROLE_").lower()
            found = [part for block in message.get("content") or () for part in _read_block(block)]
            if role in ("tool", "function"):
                found = [parts.tool_result(message.get("tool_call_id"), parts.result_of(found), message.get("name"))]
            else:
                found = _read_reasoning(message) + found + _read_calls(message)
            parts.add_turn(messages, role, found)
        return [], messages

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        outputs: dict[int, Json] = reply.setdefault("streamed", {})
        for event in events:
            reply.update({key: event[key] for key in ("id", "model", "usage") if event.get(key)})
            for piece in event.get("outputs") or ():
                output = outputs.setdefault(piece.get("index", 0), {"message": {"tool_calls": []}})
                delta = piece.get("delta") or {}
                message = output["message"]
                for key in _TEXTS:
                    grow(message, key, delta.get(key))
                message["role"] = delta.get("role") or message.get("role")
                message["tool_calls"] += delta.get("tool_calls") or ()  # Each call arrives whole.
                output["finish_reason"] = piece.get("finish_reason") or output.get("finish_reason")
        reply["outputs"] = [outputs[index] for index in sorted(outputs)]
        # With tools that the server runs there is an output for each step, and the last one is the answer.
        response.complete = bool(outputs and reply["outputs"][-1].get("finish_reason"))

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.id = string(reply.get("id"))
        response.model = string(reply.get("model"))
        if counts := reply.get("usage"):
            reasoning = counts.get("reasoning_tokens")
            output = parts.total(counts.get("completion_tokens"), reasoning)  # xAI counts the two apart.
            cached = counts.get("cached_prompt_text_tokens")
            response.usage = parts.usage(counts.get("prompt_tokens"), output, cached, reasoning=reasoning)

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        answers = [
            parts.answer(_read_answer(output.get("message") or {}), output.get("finish_reason"))
            for output in reply.get("outputs") or ()
        ]
        if len(answers) > 1 and request.parameters.get("gen_ai.request.choice.count", 1) == 1:
            steps = [part for answer in answers for part in answer["parts"]]
            answers = [parts.answer(steps, answers[-1]["finish_reason"])]
        response.messages = answers


def _read_block(block: Json) -> list[Json]:
    if image := block.get("image_url"):
        return [parts.media("image", uri=image.get("image_url"), file=image.get("file_id"))]
    if file := block.get("file"):
        where = {"data": file.get("data"), "uri": file.get("url"), "file": file.get("file_id")}
        return [parts.media(None, file.get("mime_type"), **where)]
    return parts.text(block.get("text"))


def _read_answer(message: Json) -> list[Json]:
    if message.get("role") == "ROLE_TOOL":  # It is the result of a tool that the server ran, and repeats the call.
        call_id = next((call.get("id") for call in message.get("tool_calls") or ()), None)
        return [parts.server_result(call_id, {"content": string(message.get("content"))})]
    return _read_reasoning(message) + parts.text(message.get("content")) + _read_calls(message)


def _read_reasoning(message: Json) -> list[Json]:
    return parts.reasoning(message.get("reasoning_content"), parts.state(NAME, message, "encrypted_content"))


def _read_calls(message: Json) -> list[Json]:
    found = []
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        if call.get("type", _CLIENT_CALL) == _CLIENT_CALL:
            found.append(parts.tool_call(call.get("id"), function.get("name"), function.get("arguments")))
        else:
            found.append(parts.server_call(call.get("id"), function.get("name"), call))
    return found


FORMAT = XAI()
