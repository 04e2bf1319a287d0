"""Find the declarations in a request body or an MCP reply."""

from typing import Any

from raindrop.tools.jsonio import Json, objects
from raindrop.tools.model import ToolError

_REPLY_KEYS = {"result", "jsonrpc", "data"}
_TOOL_KEYS = {"tools", "functions", "toolConfig", "parallel_tool_calls"}
_PROMPT_KEYS = {"messages", "contents", "model", "modelId", "input", "inputText", "prompt"}
_KEYS = _REPLY_KEYS | _TOOL_KEYS | _PROMPT_KEYS
# The keys and block types that add to or change `tools`, by the wire format that knows what they mean.
_ELSEWHERE = {
    "anthropic": ("mcp_servers", "tool_addition", "tool_removal", "tool_changes"),
    "openai-chat": ("web_search_options",),
    "cohere-v1": ("connectors",),
    "bedrock-converse": ("additionalModelRequestFields", "toolAddition", "toolRemoval"),
    "openai-responses": ("additional_tools", "tool_search_output", "configuration_update"),
    "gemini-interactions": ("added_tools", "removed_tools"),
}
_EARLIER = ("previous_response_id", "previous_interaction_id", "conversation")


class ChangedListError(ToolError):
    """A request's `tools` is not its whole list. `raindrop.formats` can read the body, in the format named."""

    def __init__(self, sign: str, format: str, body: Json) -> None:
        super().__init__(f"this request also declares or changes tools in {sign!r}; pass the list that you mean")
        self.format, self.body = format, body
        self.dialect = format.removesuffix("-chat").removesuffix("-converse")


def is_envelope(value: Json) -> bool:
    """Whether this is a request or a reply that holds tools, and not itself a tool or a choice."""
    if "type" in value or "name" in value or "mode" in value:
        return "tools" in value and "model" in value  # a namespace has tools, and an advisor a model
    return not _KEYS.isdisjoint(value)


def next_cursor(reply: Json) -> Any:
    """Where the next page of an MCP listing starts, if there is one."""
    page = reply.get("result") or reply.get("data") or reply
    return isinstance(page, dict) and (page.get("nextCursor") or page.get("next_cursor"))


def unwrap(body: Json) -> list[Any]:
    """The declarations in a request or a reply. Raises if the body does not show the whole list."""
    if "data" in body and _TOOL_KEYS.isdisjoint(body) and _PROMPT_KEYS.isdisjoint(body):  # a web API's wrapper
        data = body["data"]
        if isinstance(data, dict) and is_envelope(data):
            return unwrap(data)
        if not isinstance(data, list):
            raise ToolError("'data' holds neither a list of tools nor an object with 'tools'")
        return list(data)
    if "result" in body or "jsonrpc" in body:
        result = body.get("result")
        if not isinstance(result, dict) or not isinstance(result.get("tools"), list):
            raise ToolError("this MCP message is not a reply that lists tools")
        return list(result["tools"])
    for key in ("config", "extra_body"):  # an SDK call's arguments, saved as they were passed
        body = body | body[key] if isinstance(body.get(key), dict) else body
    entries: list[Any] = []
    for found in (body.get("tools"), body.get("functions"), _field(body, "toolConfig", "tools")):
        if found is not None:
            entries += found if isinstance(found, list) else [found]
    if sign := _held_by_server(body, bool(entries)):
        raise ToolError(f"the provider holds this request's tools ({sign}), so the body does not show them")
    in_use = _in_use(body)
    for wire_format, signs in _ELSEWHERE.items():
        if found := in_use.intersection(signs):
            raise ChangedListError(min(found), wire_format, body)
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
        "earlier turns": not has_tools and any(map(body.get, _EARLIER)),
    }
    return next((sign for sign, found in signs.items() if found), None)


def _in_use(body: Json) -> set[str]:
    """The keys and types that are set in a body, its input items and its messages' blocks."""
    items = objects(body.get("input")) or objects([body.get("input")])
    blocks = [block for message in objects(body.get("messages")) for block in objects(message.get("content"))]
    found = {key for holder in (body, *items, *blocks) for key, value in holder.items() if value not in (None, [])}
    if not any(_field(body, "additionalModelRequestFields", key) for key in ("tools", "mcp_servers")):
        found.discard("additionalModelRequestFields")
    return found | {str(each.get("type")) for each in (*blocks, *(item for item in items if item.get("tools")))}
