"""One response of an OpenAI Realtime session, which differs little from one of the Responses API.

Its request is the settings in force, with the conversation's new items as `input`. Its events are the server's own.
"""

from collections.abc import Iterator

from raindrop.formats import billing, parts, payloads
from raindrop.formats.model import UNTYPED_ERROR, Message, Request, Response
from raindrop.formats.openai_responses import OpenAIResponses
from raindrop.tools.jsonio import Json, objects, present


class OpenAIRealtime(OpenAIResponses):
    name = "openai-realtime"

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        request.model = parts.string(fields.get("model"))
        request.stream = True

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        return super().read_prompt({**fields, "input": [without_audio(item) for item in objects(fields.get("input"))]})

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        finished: list[Json] = reply.setdefault("streamed", [])
        for event in events:
            if "item" in event:
                finished.append(event["item"])
            elif "response" in event:
                reply.update(event["response"], streamed=finished)
        status = reply.get("status")
        details = reply.get("status_details") or {}
        response.complete = status in ("completed", "incomplete", "failed")
        reply["output"] = [without_audio(item) for item in objects(reply.get("output") or finished)]
        reply["incomplete_details"] = details
        if status == "failed":
            response.error = payloads.error_in(details) or (UNTYPED_ERROR, "")

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.id = parts.string(reply.get("id"))
        if reply.get("status") == "cancelled":
            response.outcome = "cancelled"
        if usage := reply.get("usage"):
            cached = (usage.get("input_token_details") or {}).get("cached_tokens")
            response.usage = parts.usage(usage.get("input_tokens"), usage.get("output_tokens"), cached)
            response.billing = billing.of_realtime(usage)

    def remember(self, request: Request, response: Response, reply: Json) -> None:
        """No later request refers to a response by its id."""


def without_audio(item: Json) -> Json:
    """An item whose audio has given way to its transcript, or else to a part that only says that there was some."""
    if not isinstance(item.get("content"), list):
        return item
    content = []
    for block in objects(item["content"]):
        if str(block.get("type")).endswith("audio"):
            block = present(type=block["type"], text=block.get("transcript") or block.get("text"))
        content.append(block)
    return {**item, "content": content}


FORMAT = OpenAIRealtime()
