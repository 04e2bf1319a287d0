"""Bedrock's Converse API."""

import hashlib
from typing import ClassVar

from raindrop.formats.writers.base import Prompt, Writer, as_text, media_type, result_parts
from raindrop.tools.jsonio import Json

_EMPTY_RESULT = "(no output)"
_MEDIA = {
    **{f"image/{kind}": ("image", kind) for kind in ("png", "jpeg", "gif", "webp")},
    **{f"video/{kind}": ("video", kind) for kind in ("mp4", "webm", "mpeg")},
    **{f"text/{kind}": ("document", kind) for kind in ("csv", "html")},
    "text/plain": ("document", "txt"),
    "text/markdown": ("document", "md"),
    "application/pdf": ("document", "pdf"),
}


class Converse(Writer):
    name = "bedrock-converse"
    tools_path = ("toolConfig", "tools")
    parameters: ClassVar = {
        "max_tokens": "maxTokens",
        "temperature": "temperature",
        "top_p": "topP",
        "stop_sequences": "stopSequences",
    }
    parameters_key = "inferenceConfig"
    valid_id = r"[A-Za-z0-9_-]{1,64}"
    system_key = "system"
    blocks_key = "content"
    roles: ClassVar = {"assistant": "assistant"}
    stream_key = None
    takes_blank_text = False

    def path(self, stream: bool) -> str:
        return f"/model/{self.model_in_path}/{'converse-stream' if stream else 'converse'}"

    def head(self, prompt: Prompt) -> Json:
        return {}

    def block(self, part: Json, role: str) -> Json | None:
        state = self.state(part)
        match part["type"]:
            case "text":
                return {"text": part["content"]}
            case "reasoning" if "redactedContent" in state:
                return {"reasoningContent": {"redactedContent": state["redactedContent"]}}
            case "reasoning" if "signature" in state:
                text = {"text": part.get("content") or "", "signature": state["signature"]}
                return {"reasoningContent": {"reasoningText": text}}
            case "tool_call":
                return {"toolUse": {"toolUseId": part["id"], "name": part["name"], "input": self.arguments(part)}}
            case "tool_call_response":
                result = {"toolUseId": part.get("id"), "content": self._result(part)}
                return {"toolResult": result | ({"status": "error"} if part.get("is_error") else {})}
            case "blob" if media_type(part) in _MEDIA:
                source = {"bytes": part["content"]}
            case "uri" if media_type(part) in _MEDIA and part["uri"].startswith("s3://"):
                source = {"s3Location": {"uri": part["uri"]}}
            case _:
                return None
        kind, spelled = _MEDIA[media_type(part)]
        name = (
            {"name": "document " + hashlib.sha256(repr(source).encode()).hexdigest()[:8]} if kind == "document" else {}
        )
        return {kind: {"format": spelled, **name, "source": source}}

    def _result(self, part: Json) -> list[Json]:
        if isinstance(value := part.get("response"), dict):
            return [{"json": value}]
        if blocks := self.blocks(result_parts(part) or [{"type": "text", "content": as_text(value)}], "user"):
            return blocks
        self.lose(f'An empty tool result is sent as "{_EMPTY_RESULT}": Bedrock takes no blank text.')
        return [{"text": _EMPTY_RESULT}]

    def faults(self, body: Json) -> list[str]:
        config = body.get("toolConfig") or {}
        blocks = (block for message in body.get("messages") or () for block in message.get("content") or ())
        if not config.get("tools") and any("toolUse" in block or "toolResult" in block for block in blocks):
            return [
                "Converse takes a history of tool calls only with a toolConfig, and has no choice of none. "
                "Offer a tool, or remove the calls from the history."
            ]
        if (body.get("messages") or [{"role": "user"}])[0]["role"] != "user":
            return ["Converse takes only a conversation that the user starts."]
        return super().faults(body)


WRITER = Converse
