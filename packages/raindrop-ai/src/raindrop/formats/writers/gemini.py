"""Gemini's generateContent API."""

import re
from typing import Any, ClassVar

from raindrop.formats.model import Message
from raindrop.formats.writers.base import Prompt, Writer, media_type, result_parts
from raindrop.tools.dialects.gemini import camel
from raindrop.tools.jsonio import Json

_UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in for a call that no Gemini model made
STAND_IN_LOSS = "Calls in the history have no thought signature, so they carry Google's stand-in for one."


def predates_signatures(model: str) -> bool:
    return bool(re.search(r"gemini-[12]\b", model))


def sign_calls(contents: list[Json]) -> bool:
    """From Gemini 3 on, the first call of each turn needs a signature. Returns whether any lacked one."""
    signed = False
    for content in contents:
        calls = (part for part in content.get("parts") or () if "functionCall" in map(camel, part))
        if (first := next(calls, None)) and "thoughtSignature" not in map(camel, first):
            first["thoughtSignature"], signed = _UNSIGNED, True
    return signed


class Gemini(Writer):
    name = "gemini"
    history_key = "contents"
    parameters: ClassVar = {
        "max_tokens": "maxOutputTokens",
        **{name: camel(name) for name in ("temperature", "top_p", "top_k", "stop_sequences", "seed")},
        **{name: camel(name) for name in ("frequency_penalty", "presence_penalty")},
    }
    parameters_key = "generationConfig"
    system_key = "systemInstruction"
    blocks_key = "parts"
    roles: ClassVar = {"assistant": "model"}
    stream_key = None

    def path(self, stream: bool) -> str:
        return f"/v1beta/models/{self.model_in_path}:{'streamGenerateContent' if stream else 'generateContent'}"

    def head(self, prompt: Prompt) -> Json:
        return {}

    def system(self, blocks: list[Json]) -> Any:
        return {"parts": blocks}

    def history(self, messages: list[Message]) -> list[Json]:
        contents = super().history(messages)
        if not predates_signatures(self.model) and sign_calls(contents):
            self.lose(STAND_IN_LOSS)
        return contents

    def faults(self, body: Json) -> list[str]:
        contents = body.get("contents")
        if isinstance(contents, list) and contents and any("functionCall" in part for part in contents[0]["parts"]):
            return ["Gemini takes a function call only after a turn of the user's."]
        return super().faults(body)

    def block(self, part: Json, role: str) -> Json | None:
        state = self.state(part)
        named = {key: part[key] for key in ("id", "name") if part.get(key)}
        match part["type"]:
            case "text":
                return {"text": part.get("content") or "", **state}
            case "reasoning" if state:
                return {"text": part.get("content") or "", "thought": True, **state}
            case "tool_call":
                return {"functionCall": {**named, "args": self.arguments(part)}, **state}
            case "tool_call_response":
                value = self.result_text(part) if result_parts(part) else part.get("response")
                if part.get("is_error") or not isinstance(value, dict):
                    value = {"error" if part.get("is_error") else "output": value}
                return {"functionResponse": {**named, "response": value}}
            case "blob":
                return {"inlineData": {"mimeType": media_type(part), "data": part["content"]}, **state}
            case "uri":
                kind = {"mimeType": part["mime_type"]} if part.get("mime_type") else {}
                return {"fileData": {**kind, "fileUri": part["uri"]}}
        return None


WRITER = Gemini
