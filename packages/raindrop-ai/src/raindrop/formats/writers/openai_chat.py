"""OpenAI's Chat Completions API."""

from typing import ClassVar

from raindrop.formats.model import Message
from raindrop.formats.writers.base import Writer, as_text, is_image, media_type, take_tools, web_url
from raindrop.formats.writers.history import CALL, RESULT
from raindrop.tools.jsonio import Json

SAMPLING = {name: name for name in ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")}


def media_url(part: Json) -> str | None:
    return f"data:{media_type(part)};base64,{part['content']}" if part["type"] == "blob" else web_url(part)


def file_fields(part: Json) -> Json:
    if part["type"] == "file":
        return {"file_id": part["file_id"]}
    return {"filename": "file." + media_type(part).rpartition("/")[2], "file_data": media_url(part)}


def arguments_text(part: Json) -> str:
    return as_text(part.get("arguments")) or "{}"


class Chat(Writer):
    name = "openai-chat"
    parameters: ClassVar = {"max_tokens": "max_tokens", **SAMPLING, "stop_sequences": "stop"}
    valid_id: ClassVar[str | None] = r"[A-Za-z0-9_-]{1,40}"

    def path(self, stream: bool) -> str:
        return "/chat/completions"

    def history(self, messages: list[Message]) -> list[Json]:
        entries: list[Json] = []
        for message in messages:
            role = "user" if message["role"] == "tool" else message["role"]
            entries += [self.result(part) for part in message["parts"] if part["type"] == RESULT]
            calls = [self.call(part) for part in message["parts"] if part["type"] == CALL]
            fields = self.content([part for part in message["parts"] if part["type"] not in (CALL, RESULT)], role)
            if calls and entries and "tool_calls" in entries[-1] and not fields:
                entries[-1]["tool_calls"] += calls  # nothing may come between calls and their results
            elif calls or fields:
                entries.append({"role": role, **fields, **({"tool_calls": calls} if calls else {})})
        return entries

    def content(self, parts: list[Json], role: str) -> Json:
        fields: Json = {}
        rest = []
        for part in parts:
            if part["type"] == "reasoning" and (self.reasoning_key or self.state(part)):
                fields |= {self.reasoning_key: part.get("content") or ""} if self.reasoning_key else self.state(part)
            else:
                rest.append(part)
        if blocks := self.blocks(rest, role):
            plain = self.joins and all(block["type"] == "text" for block in blocks)
            fields["content"] = "\n\n".join(block["text"] for block in blocks) if plain else blocks
        return fields

    def block(self, part: Json, role: str) -> Json | None:
        kind = part["type"]
        if kind == "text":
            return {"type": "text", "text": part.get("content") or ""}
        if role != "user" or kind not in ("blob", "uri", "file") or part.get("modality") == "video":
            return None
        if kind == "file" and not self.state(part):
            return None
        if is_image(part):
            return {"type": "image_url", "image_url": {"url": media_url(part)}} if media_url(part) else None
        if part.get("modality") == "audio" and kind == "blob":
            audio = {"data": part["content"], "format": "wav" if "wav" in media_type(part) else "mp3"}
            return {"type": "input_audio", "input_audio": audio}
        return None if kind == "uri" else {"type": "file", "file": file_fields(part)}

    def call(self, part: Json) -> Json:
        if self.state(part).get("type") == "custom":
            return {"id": part["id"], "type": "custom", "custom": {"name": part["name"], "input": arguments_text(part)}}
        function = {"name": part["name"], "arguments": arguments_text(part)}
        return {"id": part["id"], "type": "function", "function": function} | self.state(part)

    def result(self, part: Json) -> Json:
        return {"role": "tool", "tool_call_id": part.get("id"), "content": self.result_text(part)}

    def settle(self, body: Json) -> Json:
        searches = take_tools(body, "web_search_options")
        return body | ({"web_search_options": searches[0]} if searches else {})


WRITER = Chat
