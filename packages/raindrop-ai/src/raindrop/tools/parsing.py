"""Read declarations and choices whose format nobody has named."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from raindrop.tools import dialects
from raindrop.tools.dialects.base import MODES
from raindrop.tools.dialects.gemini import camel
from raindrop.tools.envelopes import is_envelope, unwrap
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import ChoiceMode, Tool, ToolChoice, ToolError

MAX_DEPTH = 200

_GOOGLE_TYPES = ("google_search", "google_maps", "url_context", "code_execution", "computer_use", "mcp_server")
_GEMINI_KEYS = {
    *map(camel, _GOOGLE_TYPES),
    *("functionDeclarations", "googleSearchRetrieval", "fileSearch", "mcpServers", "retrieval"),
    *("enterpriseWebSearch", "parallelAiSearch", "exaAiSearch"),
}
_CHOICE_KEYS = ("tool_choice", "function_call", "toolChoice", "functionCallingConfig", "function_calling_config")
_CONFIG_KEYS = ("toolConfig", "tool_config", "generation_config")


class Parsed(list[Tool]):
    """Tools, with what their documents leave out: the dialect each came in, and a request body's choice."""

    def __init__(self) -> None:
        self.origins: dict[str, str] = {}  # by qualified name
        self.choice: ToolChoice | None = None
        self.partial = False  # read from an MCP reply that has further pages


def parse(declarations: Any, dialect: str | None = None) -> Parsed:
    """Tools from one declaration, an iterable of them, a request body or an MCP reply.

    Each declaration's shape is detected unless `dialect` names it. The result shares nothing with the input.
    """
    if dialect:
        dialects.dialect(dialect)
    parsed = Parsed()
    if isinstance(declarations, Parsed):
        parsed.origins, parsed.choice = dict(declarations.origins), declarations.choice
    for index, declaration in enumerate(_entries(declarations, parsed, dialect)):
        try:
            entry = _plain(declaration)
            if not isinstance(entry, dict):
                raise TypeError(f"expected an object, got {dumps(entry)[:40]}")
            origin = "canonical" if isinstance(declaration, Tool) else dialect or detect(entry)
            tools = [_validated(tool) for tool in dialects.dialect(origin).read_entry(entry)]
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise ToolError(f"the entry at index {index} is not a tool: {_cause(error)}") from None
        parsed += tools
        for tool in tools:
            parsed.origins.setdefault(tool.qualified_name, origin)
    return parsed


def _entries(declarations: Any, parsed: Parsed, dialect: str | None) -> Iterable[Any]:
    if isinstance(declarations, str | bytes | Mapping) or hasattr(declarations, "model_dump"):
        try:
            declarations = _plain(declarations)
        except (TypeError, ValueError, RecursionError) as error:
            raise ToolError(f"the entry at index 0 is not a tool: {_cause(error)}") from None
    if isinstance(declarations, dict) and is_envelope(declarations):
        entries = unwrap(declarations)
        parsed.choice = parse_choice(declarations, dialect)
        parsed.partial = bool(declarations.get("result", declarations).get("nextCursor")) if entries else False
        return entries
    single = isinstance(declarations, str | dict) or not isinstance(declarations, Iterable)
    return [declarations] if single else declarations


def _plain(value: Any) -> Any:
    """A copy as plain JSON values. Text that holds JSON, as span attributes do, is parsed."""
    if isinstance(value, bytes) or (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        value = loads(value)
    try:
        text = dumps(value)
    except TypeError:
        text = dumps(msgspec.to_builtins(value, enc_hook=_builtin))
    copy = loads(text)
    if text.count("{") + text.count("[") > MAX_DEPTH and _depth(copy) > MAX_DEPTH:
        raise RecursionError
    return copy


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(value, str):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"it contains itself, or is nested deeper than {MAX_DEPTH} levels"
    if isinstance(error, KeyError):
        return f"it has no {error}"
    return "a field that should be an object is not one" if isinstance(error, AttributeError) else str(error)


def _validated(tool: Tool) -> Tool:
    if tool.id == "unknown" or not tool.name:
        raise ValueError("it, or a member of it, has no name")
    if tool.type != "function":
        if tool.id is None:
            raise KeyError("id")
        if tool.id == "mcp_servers" and not isinstance(tool.args, list):
            raise TypeError("it configures MCP servers; save a server's tools/list reply instead")
        if tool.id != "mcp_servers" and not isinstance(tool.args, dict | None):
            raise TypeError(f"the settings of {tool.name!r} are not an object")
        return tool
    for options in (tool.provider_options or {}).values():
        for fields in (options, options.get("function") or {}):
            for key in ("description", "strict"):
                if fields.get(key) is not None:
                    raise TypeError(f"{key!r} of {tool.name!r} cannot be {dumps(fields[key])[:40]}")
    # xAI's SDK and several instrumentations write the schema as JSON text.
    schema = _plain(tool.input_schema) if isinstance(tool.input_schema, str) else tool.input_schema
    if not isinstance(schema, dict | None):
        raise TypeError(f"the schema of {tool.name!r} is not an object")
    return tool if schema is tool.input_schema else msgspec.structs.replace(tool, input_schema=schema)


def detect(entry: Json) -> str:
    """The dialect that a declaration is in. Where several share a shape, any of them reads it alike."""
    keys = {key for key, value in entry.items() if value is not None}
    kind, schema = entry.get("type"), entry.get("inputSchema")
    if kind in ("provider", "provider-defined"):
        return "canonical"
    if "function" in keys or (kind == "custom" and "custom" in keys):
        return "openai"
    if keys & {"toolSpec", "systemTool", "cachePoint"} or (isinstance(schema, dict) and schema.keys() == {"json"}):
        return "bedrock"
    if "input_schema" in keys:
        return "anthropic"
    if kind in (None, "function") and keys & {"providerOptions", "deferLoading", "namespace"}:
        return "canonical"
    if "inputSchema" in keys:
        return "canonical" if kind == "function" else "mcp"
    if kind == "function":
        return "openai-responses"
    if isinstance(kind, str):
        if kind in ("object", "array", "string"):
            raise ValueError("it is a JSON Schema; put it under 'parameters', beside a 'name'")
        if "name" in keys and "parameters" in keys and kind.lower().startswith("fu"):
            raise ValueError(f"its type is {kind!r}; did you mean 'function'?")
        return dialect_of_type(kind)
    if "name" not in keys:
        if _GEMINI_KEYS.isdisjoint(map(camel, keys)):
            raise KeyError("name")
        return "gemini"
    if "parameter_definitions" in keys:
        return "cohere-v1"
    root = entry["parameters"].get("type") if isinstance(entry.get("parameters"), dict) else None
    if root == "OBJECT" or keys & {"parametersJsonSchema", "parameters_json_schema"}:
        return "gemini"
    if "parameters" in keys or keys <= {"name", "description", "strict"}:
        return "openai-functions"
    raise ValueError(f"it has {', '.join(sorted(keys)[:6])} but no parameters, inputSchema or input_schema")


def dialect_of_type(kind: str) -> str:
    """The dialect that an unmarked provider-defined tool most likely belongs to."""
    if re.search(r"_\d{8}$|^tool_search_tool_|_toolset$", kind):
        return "anthropic"
    if kind in _GOOGLE_TYPES:
        return "gemini-interactions"
    return "openai" if ":" in kind or kind in ("document_library", "connector") else "openai-responses"


def parse_choice(value: Any, dialect: str | None = None) -> ToolChoice | None:
    """A choice from any provider's value for it, a mode's name, or a request body. None if none was made."""
    if value is None or isinstance(value, ToolChoice):
        return value
    try:
        return _find_choice(_plain(value), dialect)
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        forms = 'auto, none, required, {"type": "tool", "toolName": NAME} or a provider\'s own value'
        raise ToolError(f"not a tool choice: {reprlib.repr(value)}; use {forms}") from None


def _find_choice(value: Any, dialect: str | None) -> ToolChoice | None:
    if not isinstance(value, dict) or not (is_envelope(value) or value.keys() & {*_CHOICE_KEYS, *_CONFIG_KEYS}):
        return _read_choice(value, dialect, {})
    for holder in (value, *(value.get(key) or {} for key in _CONFIG_KEYS)):
        for key in _CHOICE_KEYS:
            if holder.get(key):
                return _read_choice(holder[key], dialect, value)
    parallel = value.get("parallel_tool_calls")
    return ToolChoice(ChoiceMode.ZERO_OR_MORE, parallel=parallel) if isinstance(parallel, bool) else None


def _read_choice(value: Any, dialect: str | None, body: Json) -> ToolChoice:
    if isinstance(value, str) and value.upper() in ("ZERO_OR_MORE", "ONE_OR_MORE"):
        value = ChoiceMode[value.upper()].value
    choice = dialects.dialect(_detect_choice(value, dialect)).read_choice_value(value, body)
    if choice is None or (choice.mode is ChoiceMode.SPECIFIC_FUNCTION) != bool(choice.name):
        raise ValueError(value)
    return choice


def _detect_choice(value: Any, dialect: str | None) -> str:
    if isinstance(value, str):
        return "gemini-interactions" if value.lower() == "validated" else "openai"
    if "type" not in value:
        if "allowed_tools" in value:
            return "gemini-interactions"
        if "name" in value or "function" in value:
            return "openai"
        return "gemini" if {"mode", "allowedFunctionNames"} & set(map(camel, value)) else "bedrock"
    if value.keys() & {"toolName", "allowed", "parallel", "native"}:
        return "canonical"
    if value["type"] == "tool" or value["type"] in MODES:
        return "anthropic"
    return dialect if dialect and dialect != "canonical" else "openai-responses"
