"""The quick way to read a list of plain functions: each schema's bytes are copied, and never parsed.

A list that holds anything else is left to its dialect, which gives the same documents for these.
"""

import re
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import Raw

from raindrop.tools.jsonio import dumps, loads
from raindrop.tools.model import Tool, ToolList

# Escapes and exponents that `dumps` spells otherwise. A list's digest must not depend on who serialised it.
_SPELLINGS = {"\\": re.compile(r"\\[u/]").search, "+": re.compile(r"\+\d").search, "-": re.compile(r"-0").search}


class _Plain(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    pass


class _Named(_Plain, kw_only=True):
    name: str
    description: str = None  # type: ignore[assignment]  # absent, and never null
    strict: bool = None  # type: ignore[assignment]


class _Function(_Named, kw_only=True):
    schema: Raw = msgspec.field(name="parameters")


class _ChatEntry(_Plain, kw_only=True):
    type: Literal["function"]
    function: _Function


class _ResponsesEntry(_Function, kw_only=True):
    type: Literal["function"]


class _AnthropicEntry(_Named, kw_only=True):
    schema: Raw = msgspec.field(name="input_schema")
    cache_control: Any = None


class _BedrockSchema(_Plain):
    json: Raw


class _BedrockSpec(_Named, kw_only=True, rename="camel"):
    input_schema: _BedrockSchema


class _BedrockEntry(_Plain, rename="camel"):
    tool_spec: _BedrockSpec


class _GeminiFunction(_Named, kw_only=True):
    schema: Raw = msgspec.field(name="parameters_json_schema")


class _GeminiEntry(_Plain, rename="camel"):
    function_declarations: list[_GeminiFunction]


# For each dialect, this has the type of an entry, and a function that pairs each declaration with its schema.
_SHAPES: dict[str, tuple[Any, Callable[[Any], list[tuple[_Named, Raw]]]]] = {
    "openai": (_ChatEntry, lambda entries: [(each.function, each.function.schema) for each in entries]),
    "openai-responses": (_ResponsesEntry, lambda entries: [(each, each.schema) for each in entries]),
    "anthropic": (_AnthropicEntry, lambda entries: [(each, each.schema) for each in entries]),
    "bedrock": (_BedrockEntry, lambda entries: [(e.tool_spec, e.tool_spec.input_schema.json) for e in entries]),
    "gemini": (_GeminiEntry, lambda entries: [(f, f.schema) for e in entries for f in e.function_declarations]),
}


def read_plain(dialect_name: str, raw: bytes) -> ToolList | None:
    """The tools in a `tools` value; None unless there are some, and each is a plain function with a schema."""
    if dialect_name not in _SHAPES:
        return None
    entry, declarations = _SHAPES[dialect_name]
    try:
        found = declarations(msgspec.json.decode(msgspec.json.format(raw, indent=-1), type=list[entry]))  # type: ignore[valid-type]
        # A schema as short as `null` may be just that, which only the dialect knows how to read.
        if not found or any(len(schema) == len("null") for _, schema in found):
            return None
        tools = [
            Tool(type="function", name=each.name, description=each.description, input_schema=schema, strict=each.strict)
            for each, schema in found
        ]
        documents = list(map(dumps, tools))
    except ValueError:
        return None
    for sign, spelled in _SPELLINGS.items():
        if ord(sign) in raw:  # Looking for one character is twenty times faster than looking for two.
            documents = [dumps(loads(each)) if sign in each and spelled(each) else each for each in documents]
    return ToolList(documents=documents)
