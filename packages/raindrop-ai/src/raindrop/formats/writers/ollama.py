"""Ollama's chat, which is modelled on Chat Completions."""

from typing import ClassVar

from raindrop.formats.writers.base import is_image
from raindrop.formats.writers.openai_chat import SAMPLING, Chat
from raindrop.tools.jsonio import Json


class Ollama(Chat):
    name = "ollama"
    parameters: ClassVar = {"max_tokens": "num_predict", **SAMPLING, "top_k": "top_k", "stop_sequences": "stop"}
    parameters_key = "options"
    valid_id = None

    def path(self, stream: bool) -> str:
        return "/api/chat"

    def content(self, parts: list[Json], role: str) -> Json:
        blocks = self.blocks(parts, role)
        text = {key: "\n\n".join(block[key] for block in blocks if key in block) for key in ("content", "thinking")}
        fields = {**text, "images": [block["image"] for block in blocks if "image" in block]}
        return {key: value for key, value in fields.items() if value}

    def block(self, part: Json, role: str) -> Json | None:
        if part["type"] in ("text", "reasoning") and part.get("content"):
            return {"content" if part["type"] == "text" else "thinking": part["content"]}
        return {"image": part["content"]} if part["type"] == "blob" and is_image(part) else None

    def call(self, part: Json) -> Json:
        return {"function": {"name": part["name"], "arguments": self.arguments(part)}}

    def result(self, part: Json) -> Json:
        name = {"tool_name": part["name"]} if part.get("name") else {}
        return {"role": "tool", "content": self.result_text(part), **name}


WRITER = Ollama
