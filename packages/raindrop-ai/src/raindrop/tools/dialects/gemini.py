"""Gemini's generateContent and Interactions APIs. The first takes each key in camelCase or snake_case."""

import re
from typing import Any

from raindrop.tools.credentials import redact
from raindrop.tools.dialects.base import Dialect, mode_of
from raindrop.tools.jsonio import Json, present
from raindrop.tools.model import ChoiceMode, Tool, ToolChoice

_TYPES = dict(enumerate(("type_unspecified", "string", "number", "integer", "boolean", "array", "object", "null")))
_COUNTS = {f"{bound}{what}" for bound in ("min", "max") for what in ("Items", "Length", "Properties")}
_SNAKE_JOINT = re.compile(r"(?<=[a-z])_([a-z])")


def camel(key: str) -> str:
    return _SNAKE_JOINT.sub(lambda match: match[1].upper(), key) if "_" in key else key


def snake(key: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z]", r"_\g<0>", key).lower()


def camel_fields(value: Json) -> Json:
    return {camel(key): item for key, item in value.items() if item is not None}


def json_schema(schema: Any) -> Any:
    """Gemini's own schema dialect, respelled. Only keywords change: never a property's name, a default or an enum."""
    if not isinstance(schema, dict):
        return schema
    result: Json = {}
    dumped = schema.get("nullable", False) is None  # pydantic's dump has a null for each field that is not set
    for spelled, value in schema.items():
        key = camel(spelled)
        if value is None and (dumped or key not in ("default", "const")):
            continue
        if key == "type" and isinstance(value, str | int):
            value = value.lower() if isinstance(value, str) else _TYPES.get(value, value)
            if value == "type_unspecified":
                continue
        elif key in ("properties", "defs", "$defs") and isinstance(value, dict):
            key = "$defs" if key == "defs" else key
            value = {name: json_schema(item) for name, item in value.items()}
        elif key in ("items", "additionalProperties", "anyOf", "oneOf", "allOf", "prefixItems"):
            value = [json_schema(item) for item in value] if isinstance(value, list) else json_schema(value)
        elif key == "ref":
            key, value = "$ref", value.replace("#/defs/", "#/$defs/", 1)
        elif key in _COUNTS and isinstance(value, str) and value.isdecimal():
            value = int(value)  # protobuf's JSON writes 64-bit integers as strings
        result[key] = value
    return _or_null(result) if result.pop("nullable", False) else result


def _or_null(schema: Json) -> Json:
    null = {"type": "null"}
    if "$ref" in schema:
        return {"anyOf": [schema, null]}
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        schema["type"] = [schema["type"], "null"]
    for key, member in (("anyOf", null), ("enum", None)):
        if key in schema and member not in schema[key]:
            schema[key] = [*schema[key], member]
    return schema


def own_schemas(entry: Json) -> dict[str, Json]:
    """The schemas that an entry of `tools` writes in Gemini's own dialect, as they stand, by their tool's name."""
    found = entry if "name" in entry else camel_fields(entry).get("functionDeclarations", [])
    declarations = map(camel_fields, [found] if isinstance(found, dict) else found)
    return {
        each["name"]: each["parameters"]
        for each in declarations
        if isinstance(each.get("parameters"), dict) and Gemini.schema_key not in each
    }


def _read_mode(word: Any, names: Any) -> ToolChoice:
    allowed = tuple(map(str, names)) if names else None
    if (mode := mode_of(word or "auto")) is ChoiceMode.ONE_OR_MORE and allowed and len(allowed) == 1:
        return ToolChoice(ChoiceMode.SPECIFIC_FUNCTION, allowed[0])
    native = {"google": "VALIDATED"} if str(word).upper() == "VALIDATED" else None
    return ToolChoice(mode, allowed=allowed, native=native)


def _write_mode(choice: ToolChoice) -> tuple[str, list[str] | None]:
    names = [choice.name] if choice.name else list(choice.allowed or ())
    word = {ChoiceMode.NONE: "NONE", ChoiceMode.ZERO_OR_MORE: "AUTO", None: "AUTO"}.get(choice.mode, "ANY")
    return (choice.native or {}).get("google", word), names or None


class Gemini(Dialect):
    provider = "google"
    schema_key = "parametersJsonSchema"
    choice_key = "toolConfig"

    def read_entry(self, entry: Json) -> list[Tool]:
        if "name" in entry:
            return [self._read_declaration(entry)]
        tools: list[Tool] = []
        for key, value in camel_fields(entry).items():
            if key == "functionDeclarations":
                tools += map(self._read_declaration, [value] if isinstance(value, dict) else value)
            elif isinstance(value, dict | list):
                kind = snake(key)
                tools.append(Tool(type="provider-defined", id=kind, name=kind, args=redact(value), provider="google"))
            else:
                raise TypeError(f"{key!r} is not an object")
        return tools

    def _read_declaration(self, declaration: Json) -> Tool:
        description = declaration.get("description")
        schema = declaration.get("parameters_json_schema") or declaration.get("parametersJsonSchema")
        if len(declaration) == 3 and schema and isinstance(description, str):  # nearly every declaration
            return self.read_function(
                {"name": declaration["name"], "description": description, self.schema_key: schema}
            )
        spec = camel_fields(declaration)
        if self.schema_key not in spec and "parameters" in spec:
            spec[self.schema_key] = json_schema(spec.pop("parameters"))
        return self.read_function(spec)

    def find_choice(self, body: Json) -> Any:
        config = body.get("toolConfig") or body.get("tool_config") or {}
        return camel_fields(config).get("functionCallingConfig") or None

    def read_choice_value(self, value: Any, body: Json) -> ToolChoice | None:
        return _read_mode(value.get("mode"), camel_fields(value).get("allowedFunctionNames"))

    def owns(self, tool: Tool) -> bool:
        return super().owns(tool) and tool.id not in ("mcp_server", "tool_search")  # Interactions only

    def write_tools(self, tools: list[Tool]) -> list[Json]:
        entries: list[Json] = []
        declarations: list[Json] = []
        for tool in tools:
            if tool.type != "function":
                entries.append({camel(str(tool.id)): {} if tool.args is None else tool.args})
                continue
            if not declarations:  # Vertex takes one such entry only
                entries.append({"functionDeclarations": declarations})
            declarations.append(self.spec(tool, self.options(tool)))
        return entries

    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        mode, names = _write_mode(choice)
        mode = "VALIDATED" if names and mode == "AUTO" else mode  # AUTO takes no names; VALIDATED also allows text
        return {"functionCallingConfig": present(mode=mode, allowedFunctionNames=names)}


class GeminiInteractions(Dialect):
    provider = "google"
    defers = True

    def find_choice(self, body: Json) -> Any:
        return body["generation_config"].get("tool_choice")

    def read_choice_value(self, value: Any, body: Json) -> ToolChoice | None:
        if isinstance(value, str):
            return _read_mode(value, None)
        return _read_mode(value["allowed_tools"].get("mode"), value["allowed_tools"].get("tools"))

    def owns(self, tool: Tool) -> bool:
        return super().owns(tool) and tool.id != "mcp_servers"  # generateContent only

    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        mode, names = _write_mode(choice)
        return {"allowed_tools": {"mode": mode.lower(), "tools": names}} if names else mode.lower()

    def write_body(self, tools: list[Json], value: Any, parallel: bool | None) -> Json:
        return present(tools=tools, generation_config=value and {"tool_choice": value})
