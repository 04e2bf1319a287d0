"""OpenAI's Responses API."""

from itertools import groupby
from typing import Any, ClassVar

from raindrop.formats.model import Message
from raindrop.formats.writers.base import Writer, is_image
from raindrop.formats.writers.openai_chat import arguments_text, file_fields, media_url
from raindrop.tools.jsonio import Json


class Responses(Writer):
    name = "openai-responses"
    history_key = "input"
    parameters: ClassVar = {"max_tokens": "max_output_tokens", "temperature": "temperature", "top_p": "top_p"}
    valid_id = r"[A-Za-z0-9_-]{1,64}"
    system_key = "instructions"

    def path(self, stream: bool) -> str:
        return "/responses"

    def faults(self, body: Json) -> list[str]:
        held = body.get("prompt") or body.get("previous_response_id") or body.get("conversation")
        return [] if held else super().faults(body)

    def system(self, blocks: list[Json]) -> Any:
        return "\n\n".join(block["text"] for block in blocks)

    def history(self, messages: list[Message]) -> list[Json]:
        items: list[Json] = []
        for message in messages:
            role = "user" if message["role"] == "tool" else message["role"]
            written = self.blocks(message["parts"], role)
            if not any(block["type"] == "reasoning" for block in written):
                for call in (block for block in written if block["type"] in ("function_call", "custom_tool_call")):
                    call.pop("id", None)  # with it, the server would ask for the reasoning that led to the call
            for inside, run in groupby(written, lambda b: b["type"].startswith("input_")):
                blocks = list(run)
                plain = inside and self.joins and all(block["type"] == "input_text" for block in blocks)
                if inside and role == "assistant":
                    blocks = [block | {"type": "output_text"} for block in blocks]
                items += [{"role": role, "content": self.system(blocks) if plain else blocks}] if inside else blocks
        return items

    def block(self, part: Json, role: str) -> Json | None:
        """A piece of a message's content, whose type starts with `input_`, or else an item of its own."""
        state = self.state(part)
        match part["type"]:
            case "text":
                return {"type": "input_text", "text": part.get("content") or ""}
            case "reasoning" if state.get("encrypted_content"):
                summary = [{"type": "summary_text", "text": part["content"]}] if part.get("content") else []
                return {"type": "reasoning", "summary": summary, **state}
            case "tool_call":
                names = {key: part[key] for key in ("name", "namespace") if part.get(key)}
                given = {"input" if "type" in state else "arguments": arguments_text(part)}
                return {"type": "function_call", "call_id": part["id"], **names, **given, **state}
            case "tool_call_response":
                kind = state.get("type", "function_call")
                return {"type": f"{kind}_output", "call_id": part.get("id"), "output": self.result_text(part)}
            case "blob" | "uri" | "file":
                readable = state if part["type"] == "file" else media_url(part)
                if not readable or role != "user" or part.get("modality") in ("audio", "video"):
                    return None
                if is_image(part):
                    source = file_fields(part) if part["type"] == "file" else {"image_url": media_url(part)}
                    return {"type": "input_image", "detail": "auto", **source}
                return {
                    "type": "input_file",
                    **({"file_url": part["uri"]} if part["type"] == "uri" else file_fields(part)),
                }
        return self.as_recorded(part)


WRITER = Responses
