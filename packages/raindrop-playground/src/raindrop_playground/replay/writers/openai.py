"""OpenAI's Chat Completions and Responses APIs, and Ollama's chat, which is modelled on the first."""

from itertools import groupby
from typing import Any, ClassVar

from raindrop.formats.model import Message
from raindrop.tools.jsonio import Json
from raindrop_playground.replay.writers.base import Writer, as_text, is_image, media_type, take_tools, web_url
from raindrop_playground.replay.writers.history import CALL, RESULT

_SAMPLING = {name: name for name in ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")}


def _url(part: Json) -> str | None:
    return f"data:{media_type(part)};base64,{part['content']}" if part["type"] == "blob" else web_url(part)


def _file(part: Json) -> Json:
    if part["type"] == "file":
        return {"file_id": part["file_id"]}
    return {"filename": "file." + media_type(part).rpartition("/")[2], "file_data": _url(part)}


def _arguments(part: Json) -> str:
    return as_text(part.get("arguments")) or "{}"


class Chat(Writer):
    name = "openai-chat"
    parameters: ClassVar = {"max_tokens": "max_tokens", **_SAMPLING, "stop_sequences": "stop"}
    valid_id: ClassVar[str | None] = r"[A-Za-z0-9_-]{1,40}"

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
            return {"type": "image_url", "image_url": {"url": _url(part)}} if _url(part) else None
        if part.get("modality") == "audio" and kind == "blob":
            audio = {"data": part["content"], "format": "wav" if "wav" in media_type(part) else "mp3"}
            return {"type": "input_audio", "input_audio": audio}
        return None if kind == "uri" else {"type": "file", "file": _file(part)}

    def call(self, part: Json) -> Json:
        if self.state(part).get("type") == "custom":
            return {"id": part["id"], "type": "custom", "custom": {"name": part["name"], "input": _arguments(part)}}
        function = {"name": part["name"], "arguments": _arguments(part)}
        return {"id": part["id"], "type": "function", "function": function} | self.state(part)

    def result(self, part: Json) -> Json:
        return {"role": "tool", "tool_call_id": part.get("id"), "content": self.result_text(part)}

    def settle(self, body: Json) -> Json:
        searches = take_tools(body, "web_search_options")
        return body | ({"web_search_options": searches[0]} if searches else {})


class Ollama(Chat):
    name = "ollama"
    parameters: ClassVar = {"max_tokens": "num_predict", **_SAMPLING, "top_k": "top_k", "stop_sequences": "stop"}
    parameters_key = "options"
    valid_id = None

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


class Responses(Writer):
    name = "openai-responses"
    history_key = "input"
    parameters: ClassVar = {"max_tokens": "max_output_tokens", "temperature": "temperature", "top_p": "top_p"}
    valid_id = r"[A-Za-z0-9_-]{1,64}"
    system_key = "instructions"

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
                given = {"input" if "type" in state else "arguments": _arguments(part)}
                return {"type": "function_call", "call_id": part["id"], **names, **given, **state}
            case "tool_call_response":
                kind = state.get("type", "function_call")
                return {"type": f"{kind}_output", "call_id": part.get("id"), "output": self.result_text(part)}
            case "blob" | "uri" | "file":
                readable = state if part["type"] == "file" else _url(part)
                if not readable or role != "user" or part.get("modality") in ("audio", "video"):
                    return None
                if is_image(part):
                    source = _file(part) if part["type"] == "file" else {"image_url": _url(part)}
                    return {"type": "input_image", "detail": "auto", **source}
                return {"type": "input_file", **({"file_url": part["uri"]} if part["type"] == "uri" else _file(part))}
        return self.as_recorded(part)
