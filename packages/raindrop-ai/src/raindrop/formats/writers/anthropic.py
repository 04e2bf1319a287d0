"""Anthropic's Messages API."""

from typing import Any, ClassVar

from raindrop.formats.writers.base import (
    Prompt,
    Writer,
    is_image,
    media_type,
    result_parts,
    take_tools,
    web_url,
)
from raindrop.tools.jsonio import Json

DEFAULT_MAX_TOKENS = 4096


class Anthropic(Writer):
    name = "anthropic"
    parameters: ClassVar = {name: name for name in ("max_tokens", "temperature", "top_p", "top_k", "stop_sequences")}
    valid_id = r"[A-Za-z0-9_-]+"
    system_key = "system"
    blocks_key = "content"
    roles: ClassVar = {"assistant": "assistant"}
    takes_blank_text = False

    def path(self, stream: bool) -> str:
        return "/v1/messages"

    def head(self, prompt: Prompt) -> Json:
        if "max_tokens" not in prompt.parameters:
            self.lose(f"Anthropic requires max_tokens, so it is set to {DEFAULT_MAX_TOKENS}.")
        return {"model": prompt.model, "max_tokens": DEFAULT_MAX_TOKENS}

    def system(self, blocks: list[Json]) -> Any:
        return blocks[0]["text"] if self.joins and len(blocks) == 1 else blocks

    def block(self, part: Json, role: str) -> Json | None:
        state = self.state(part)
        match part["type"]:
            case "text":
                return {"type": "text", "text": part["content"]}
            case "reasoning" if "data" in state:
                return {"type": "redacted_thinking", "data": state["data"]}
            case "reasoning" if "signature" in state:
                return {"type": "thinking", "thinking": part.get("content") or "", "signature": state["signature"]}
            case "tool_call":
                return {"type": "tool_use", "id": part["id"], "name": part["name"], "input": self.arguments(part)}
            case "tool_call_response":
                parts = result_parts(part)
                content = self.blocks(parts, "user") if parts else self.result_text(part)
                content = "" if isinstance(content, str) and content.isspace() else content
                failed = {"is_error": True} if part.get("is_error") else {}
                return {"type": "tool_result", "tool_use_id": part.get("id"), "content": content, **failed}
            case "blob" if is_image(part) or media_type(part) == "application/pdf":
                source = {"type": "base64", "media_type": media_type(part), "data": part["content"]}
            case "uri" if web_url(part) and part.get("modality") not in ("audio", "video"):
                source = {"type": "url", "url": part["uri"]}
            case "file" if state:
                source = {"type": "file", "file_id": part["file_id"]}
            case _:
                return self.as_recorded(part)
        return {"type": "image" if is_image(part) else "document", "source": source}

    def settle(self, body: Json) -> Json:
        servers = [{**server, "type": "url"} for server in take_tools(body, "mcp_server")]
        named = {tool.get("mcp_server_name") for tool in body.get("tools", ())}
        servers += [server for server in body.pop("mcp_servers", ()) if server.get("name") in named]
        return body | ({"mcp_servers": servers} if servers else {})


WRITER = Anthropic
