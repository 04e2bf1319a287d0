"""Ollama's own API: `/api/chat` and `/api/generate`."""

from collections.abc import Iterator

from raindrop.formats import openai_chat, parts
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import grow, string
from raindrop.formats.reader import Reader
from raindrop.tools.jsonio import Json


class Ollama(Reader):
    name = "ollama"
    dialect_name = "ollama"
    prompt_fields = ("messages", "prompt")
    settings_within = "options"

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        request.model = string(fields.get("model"))
        request.stream = fields.get("stream") is not False

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        messages: list[Message] = []
        prompt = {"role": "user", "content": fields.get("prompt"), "images": fields.get("images")}
        for message in fields.get("messages") or [prompt]:
            if message["role"] == "tool":
                name = message.get("tool_name") or message.get("name")
                found = [parts.tool_result(message.get("tool_call_id"), message.get("content"), name)]
            else:
                images = [parts.media("image", data=image) for image in message.get("images") or ()]
                found = openai_chat.read_message(message) + images
            parts.add_turn(messages, message["role"], found)
        return parts.text(fields.get("system")), messages

    def decode(self, payload: bytes | list[Json]) -> Json | list[Json]:
        """A whole reply is a stream of one event."""
        reply = super().decode(payload)
        return [reply] if isinstance(reply, dict) else reply

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        message = reply.setdefault("streamed", {})
        for event in events:
            reply.update(event, streamed=message)
            response.complete = event.get("done") is True
            piece = event.get("message") or event
            grow(message, "content", piece.get("content", piece.get("response")))
            grow(message, "thinking", piece.get("thinking"))
            if calls := piece.get("tool_calls"):
                message.setdefault("tool_calls", []).extend(calls)

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.model = string(reply.get("model"))
        response.usage = parts.usage(reply.get("prompt_eval_count"), reply.get("eval_count"))

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        if reply["streamed"]:
            response.messages = [parts.answer(openai_chat.read_message(reply["streamed"]), reply.get("done_reason"))]


FORMAT = Ollama()
