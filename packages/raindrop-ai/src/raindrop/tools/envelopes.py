"""Find the declarations in a request body or an MCP reply."""

from typing import Any

from raindrop.tools.jsonio import Json, objects
from raindrop.tools.model import ToolError

_KEYS = {"tools", "functions", "toolConfig", "parallel_tool_calls", "result", "jsonrpc", "messages", "contents"}


class ChangedListError(ToolError):
    """A request's `tools` is not its whole list. `raindrop.formats` can read the body, in the format named."""

    def __init__(self, sign: str, format: str, body: Json) -> None:
        super().__init__(f"this request also declares or changes tools in {sign!r}; pass the list that you mean")
        self.format, self.body = format, body
        self.dialect = format.removesuffix("-chat").removesuffix("-converse")


def is_envelope(value: Json) -> bool:
    if "type" in value or "name" in value or "mode" in value:
        return "tools" in value and "model" in value  # a namespace has tools, and an advisor a model
    return not _KEYS.isdisjoint(value) or not {"model", "modelId", "input", "inputText", "prompt"}.isdisjoint(value)


def unwrap(body: Json) -> list[Any]:
    if "result" in body or "jsonrpc" in body:
        result = body.get("result")
        if not isinstance(result, dict) or not isinstance(result.get("tools"), list):
            raise ToolError("this MCP message is not a reply that lists tools")
        return list(result["tools"])
    for key in ("config", "extra_body"):  # an SDK call's arguments, saved as they were passed
        body = body | body[key] if isinstance(body.get(key), dict) else body
    entries: list[Any] = []
    for found in (body.get("tools"), body.get("functions"), _field(body, "toolConfig", "tools")):
        entries += found if isinstance(found, list) else [] if found is None else [found]
    if sign := _held_by_server(body, bool(entries)):
        raise ToolError(f"the provider holds this request's tools ({sign}), so the body does not show them")
    if elsewhere := _declared_elsewhere(body):
        raise ChangedListError(*elsewhere, body)
    return entries


def _field(body: Json, key: str, inner: str) -> Any:
    return body[key].get(inner) if isinstance(body.get(key), dict) else None


def _held_by_server(body: Json, has_tools: bool) -> str | None:
    signs = {
        "cachedContent": body.get("cachedContent") or body.get("cached_content"),
        "a continued thread": _field(body, "thread", "type") == "continue",
        "a stored prompt": _field(body, "prompt", "id") or ":prompt/" in str(body.get("modelId")),
        "a managed prompt": body.get("promptVariables"),
        "an agent": body.get("agent") or body.get("assistant_id"),
        "earlier turns": not has_tools and (body.get("previous_response_id") or body.get("conversation")),
    }
    return next((sign for sign, found in signs.items() if found), None)


def _declared_elsewhere(body: Json) -> tuple[str, str] | None:
    """The key or block that adds to or changes `tools`, and the wire format that has it."""
    if body.get("mcp_servers"):
        return "mcp_servers", "anthropic"
    if body.get("web_search_options") is not None:
        return "web_search_options", "openai-chat"
    if body.get("connectors"):
        return "connectors", "cohere-v1"
    if _field(body, "additionalModelRequestFields", "tools"):
        return "additionalModelRequestFields", "bedrock-converse"
    for item in objects(body.get("input")):
        if item.get("tools") and item.get("type") in ("additional_tools", "tool_search_output", "configuration_update"):
            return item["type"], "openai-responses"
    for message in objects(body.get("messages")):
        for block in objects(message.get("content")):
            if block.get("type") in ("tool_addition", "tool_removal") or block.get("tool_changes"):
                return str(block.get("type")), "anthropic"
            for key in block.keys() & {"toolAddition", "toolRemoval"}:
                return key, "bedrock-converse"
    return None
