"""The shapes that belong to no model provider: our own documents (and Vercel's, which they extend) and MCP's."""

from typing import Any

import msgspec

from raindrop.tools.credentials import redact
from raindrop.tools.dialects.base import CACHE_MARKERS, Dialect, without
from raindrop.tools.dialects.gemini import camel_fields
from raindrop.tools.jsonio import Json, dumps, loads, present
from raindrop.tools.model import Tool, ToolChoice

_KEYS = Tool.__struct_encode_fields__
_ARGUMENT_KEYS = ("name", "type", "desc", "description", "optional", "required")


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
        dumped = "input_schema" in entry or "meta" in entry
        return [self.read_function(_as_on_the_wire(entry) if dumped else entry)]

    def write_function(self, tool: Tool) -> Json:
        return self.spec(tool, self.options(tool))


def _as_on_the_wire(dump: Json) -> Json:
    """The Python SDK's `model_dump()` has snake_case keys, `meta` for `_meta`, and a null for each unset field."""
    fields = {"_meta" if key == "meta" else key: value for key, value in camel_fields(dump).items()}
    for key in fields.keys() & {"annotations", "execution"}:
        fields[key] = camel_fields(fields[key])
    if "icons" in fields:
        fields["icons"] = [camel_fields(icon) for icon in fields["icons"]]
    return fields


class DockerRegistry(Mcp):
    """The `tools.json` files of Docker's MCP registry, which list arguments in place of a schema. It is read only."""

    def read_entry(self, entry: Json) -> list[Tool]:
        properties, required = {}, []
        for argument in entry.get("arguments") or ():
            description = argument.get("desc") or argument.get("description") or None
            schema = present(type=argument.get("type") or None, description=description)
            properties[argument["name"]] = schema | without(argument, *_ARGUMENT_KEYS)
            if argument.get("required", not argument.get("optional")):
                required.append(argument["name"])
        schema = present(type="object", properties=properties, required=required or None)
        return super().read_entry({"inputSchema": schema} | without(entry, "arguments"))
