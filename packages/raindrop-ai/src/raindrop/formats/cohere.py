"""Cohere's v2 chat API, whose requests are close to OpenAI's."""

from collections.abc import Iterator

from raindrop.formats import billing, openai_chat, parts
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import grow, string
from raindrop.formats.reader import Reader
from raindrop.tools.jsonio import Json


class Cohere(Reader):
    name = "cohere"
    dialect_name = "cohere"

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        return openai_chat.FORMAT.read_prompt(fields)

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        message, content, calls = reply.setdefault("streamed", ({}, {}, {}))
        for event in events:
            kind = event.get("type")
            index = event.get("index")
            delta = event.get("delta") or {}
            if kind in ("content-start", "content-delta"):
                piece = delta["message"]["content"]
                key = "thinking" if piece.get("thinking") is not None else "text"
                grow(content.setdefault((index, key), {"type": key}), key, piece.get(key))
            elif kind == "tool-plan-delta":
                grow(message, "tool_plan", delta["message"]["tool_plan"])
            elif kind == "tool-call-start":
                call = delta["message"]["tool_calls"]
                calls[index] = {**call, "function": {**call["function"]}}
            elif kind == "tool-call-delta":
                grow(calls[index]["function"], "arguments", delta["message"]["tool_calls"]["function"]["arguments"])
            elif kind == "message-start":
                reply["id"] = event.get("id")
            elif kind == "message-end":
                response.complete = True
                reply.update(finish_reason=delta.get("finish_reason"), usage=delta.get("usage"))
                if delta.get("error"):
                    response.error = "ERROR", str(delta["error"])
        if message or content or calls or response.complete:
            reply["message"] = {**message, "content": list(content.values()), "tool_calls": list(calls.values())}

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.usage = read_usage(reply.get("usage") or {})
        response.id = string(reply.get("id"))
        response.billing = billing.of_cohere(reply.get("usage") or {})
        read_failure(response, reply)

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        if isinstance(reply.get("message"), dict):
            response.messages = [parts.answer(openai_chat.read_message(reply["message"]), reply.get("finish_reason"))]


def read_failure(response: Response, reply: Json) -> None:
    """Set the error from the finish reason, since a generation that fails is still answered with status 200."""
    if not response.error and (reason := reply.get("finish_reason")) in ("ERROR", "TIMEOUT"):
        response.error = reason, ""


def read_usage(usage: Json) -> dict[str, int]:
    """The tokens that the model read and wrote. The billed units leave out Cohere's own prompt."""
    counts = {**(usage.get("billed_units") or {}), **(usage.get("tokens") or {})}
    return parts.usage(counts.get("input_tokens"), counts.get("output_tokens"), usage.get("cached_tokens"))


FORMAT = Cohere()
