"""The shapes that belong to no model provider: our own documents (and Vercel's, which they extend) and MCP's."""

from typing import Any

import msgspec

from raindrop.tools.credentials import redact
from raindrop.tools.dialects.base import CACHE_MARKERS, Dialect, without
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import Tool, ToolChoice

_KEYS = Tool.__struct_encode_fields__


class Canonical(Dialect):
    choice_key = "toolChoice"

    def read_entry(self, entry: Json) -> list[Tool]:
        kind = entry.get("type") or "function"
        given = entry.get("providerOptions") or {}
        options = {owner: without(fields, *CACHE_MARKERS) for owner, fields in given.items()}
        options["vercel"] = options.get("vercel", {}) | without(entry, *_KEYS, *CACHE_MARKERS)
        document = entry | {
            "type": "provider-defined" if kind == "provider" else kind,
            "name": entry.get("name") or entry["name" if kind == "function" else "id"],
            "args": redact(entry.get("args")),
            "providerOptions": {owner: redact(fields) for owner, fields in options.items() if fields} or None,
        }
        return [_typed(document, Tool)]

    def read_choice_value(self, value: Any, body: Json) -> ToolChoice | None:
        choice: ToolChoice = _typed(value, ToolChoice)
        return choice

    def write_tools(self, tools: list[Tool]) -> list[Json]:
        return [msgspec.to_builtins(tool) for tool in tools]

    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        return loads(dumps(choice))


def _typed(value: Any, kind: type[Any]) -> Any:
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise TypeError(str(error)) from None


class Mcp(Dialect):
    provider = "mcp"
    schema_key = "inputSchema"

    def read_entry(self, entry: Json) -> list[Tool]:
        return [self.read_function(entry)]

    def write_function(self, tool: Tool) -> Json:
        return self.spec(tool, self.options(tool))
