"""Read declarations whose format nobody has named."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from raindrop.tools import dialects
from raindrop.tools.choices import parse_choice
from raindrop.tools.dialects.gemini import camel, own_schemas
from raindrop.tools.envelopes import is_envelope, next_cursor, unwrap
from raindrop.tools.jsonio import MAX_DEPTH, Json, dumps, plain_copy
from raindrop.tools.model import Tool, ToolChoice, ToolError

_GOOGLE_TYPES = ("google_search", "google_maps", "url_context", "code_execution", "computer_use", "mcp_server")
_GEMINI_KEYS = {camel(kind) for kind in _GOOGLE_TYPES} | {
    "functionDeclarations",
    "googleSearchRetrieval",
    "fileSearch",
    "mcpServers",
    "retrieval",
    "enterpriseWebSearch",
    "parallelAiSearch",
    "exaAiSearch",
}
# The fields that tell an MCP tool, as the Python SDK dumps it, from Anthropic's. Both have `input_schema`.
_MCP_KEYS = {"title", "output_schema", "annotations", "icons", "execution", "meta", "_meta"}


class Parsed(list[Tool]):
    """Tools, with what their documents leave out: the dialect each came in, and a request body's choice."""

    def __init__(self) -> None:
        self.origins: dict[str, str] = {}  # by qualified name
        self.choice: ToolChoice | None = None
        self.partial = False  # read from an MCP reply that has further pages
        self.request: Json = {}  # the body that they were read from, if any
        self.gemini_schemas: dict[str, Json] = {}  # by name, each `parameters` before it was respelled

    def model_at(self, target: str) -> str | None:
        """The request's model, if the request was written for this target."""
        model = self.request.get("model") or self.request.get("modelId")
        return model if isinstance(model, str) and target in self.origins.values() else None


def parse(declarations: Any, dialect: str | None = None) -> Parsed:
    """Tools from one declaration, an iterable of them, a request body or an MCP reply.

    Each declaration's shape is detected unless `dialect` names it. The result shares nothing with the input.
    """
    if dialect:
        dialects.dialect(dialect)
    parsed = Parsed()
    if isinstance(declarations, Parsed):
        parsed.origins, parsed.choice = dict(declarations.origins), declarations.choice
        parsed.request, parsed.gemini_schemas = declarations.request, dict(declarations.gemini_schemas)
    for index, declaration in enumerate(_entries(declarations, parsed, dialect)):
        try:
            entry = plain_copy(declaration)
            if not isinstance(entry, dict):
                raise TypeError(f"expected an object, got {dumps(entry)[:40]}")
            origin = "canonical" if isinstance(declaration, Tool) else dialect or detect(entry)
            tools = [_validated(tool) for tool in dialects.dialect(origin).read_entry(entry)]
            if origin in ("gemini", "vertex"):
                parsed.gemini_schemas |= own_schemas(entry)
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise _not_a_tool(index, error) from None
        parsed += tools
        for tool in tools:
            parsed.origins.setdefault(tool.qualified_name, origin)
    return parsed


def _entries(declarations: Any, parsed: Parsed, dialect: str | None) -> Iterable[Any]:
    if isinstance(declarations, str | bytes | Mapping) or hasattr(declarations, "model_dump"):
        try:
            declarations = plain_copy(declarations)
        except (TypeError, ValueError, RecursionError) as error:
            raise _not_a_tool(0, error) from None
    if isinstance(declarations, dict) and is_envelope(declarations):
        entries = unwrap(declarations)
        parsed.choice = parse_choice(declarations, dialect)
        parsed.partial = bool(next_cursor(declarations))
        parsed.request = declarations
        return entries
    single = isinstance(declarations, str | dict) or not isinstance(declarations, Iterable)
    return [declarations] if single else declarations


def _not_a_tool(index: int, error: Exception) -> ToolError:
    cause = _cause(error)
    return ToolError(f"the entry at index {index} is not a tool: {cause}", cause)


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
    schema = plain_copy(tool.input_schema) if isinstance(tool.input_schema, str) else tool.input_schema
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
        return "mcp" if kind is None and not _MCP_KEYS.isdisjoint(entry) else "anthropic"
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
    if "parameters" not in keys and (isinstance(entry.get("arguments"), list) or "annotations" in keys):
        return "docker"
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
