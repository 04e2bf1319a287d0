"""Cohere's v1 chat API."""

from collections.abc import Iterator

from raindrop.formats import billing, parts
from raindrop.formats.changes import Change, apply
from raindrop.formats.cohere import read_failure, read_usage
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import grow, string
from raindrop.formats.reader import Reader
from raindrop.tools.jsonio import Json


class CohereV1(Reader):
    name = "cohere-v1"
    dialect_name = "cohere-v1"
    prompt_fields = ("message", "chat_history", "tool_results")

    def read_other_tools(self, request: Request, fields: Json) -> None:
        if connectors := fields.get("connectors"):
            request.clean = False
            request.tools = apply(request.tools, [Change("define", self.read_tools(connectors))])

    def redact_tools(self, holder: Json | None, key: str = "tools") -> None:
        """Only connectors take credentials: `tools` holds nothing but functions."""
        super().redact_tools(holder, "connectors")

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        messages: list[Message] = []
        for turn in [*(fields.get("chat_history") or ()), {**fields, "role": "user"}]:
            parts.add_turn(messages, turn["role"].lower(), parts.text(turn.get("message")) + _read_calls(turn))
        return parts.text(fields.get("preamble")), messages

    def decode(self, payload: bytes | list[Json]) -> Json | list[Json]:
        reply = super().decode(payload)
        return [reply] if isinstance(reply, dict) and "event_type" in reply else reply

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        for event in events:
            kind = event.get("event_type")
            if kind == "text-generation":
                grow(reply, "text", event["text"])
            elif kind == "tool-calls-generation":
                reply["tool_calls"] = event["tool_calls"]
            elif kind == "stream-end":
                response.complete = True
                reply.update(event.get("response") or {}, finish_reason=event.get("finish_reason"))

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.usage = read_usage(reply.get("meta") or {})
        response.id = string(reply.get("response_id"))
        response.billing = billing.of_cohere(reply.get("meta") or {})
        read_failure(response, reply)

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        if "text" in reply or "tool_calls" in reply:
            found = parts.text(reply.get("text")) + _read_calls(reply)
            response.messages = [parts.answer(found, reply.get("finish_reason"))]


def _read_calls(turn: Json) -> list[Json]:
    calls = [parts.tool_call(None, call.get("name"), call.get("parameters")) for call in turn.get("tool_calls") or ()]
    results = turn.get("tool_results") or ()
    return calls + [parts.tool_result(None, result.get("outputs"), result["call"].get("name")) for result in results]


FORMAT = CohereV1()
