"""Lets ClickHouse group tool calls whose arguments differ only in ways that no schema looks at."""

from collections.abc import Iterable
from typing import Any

from raindrop.tools.model import ToolList

_SAY_NOTHING = {"description", "title", "default", "examples", "format", "$schema", "$defs", "definitions"}
_OF_ANY_VALUE = _SAY_NOTHING | {"type", "nullable"}
_OF_ARGUMENTS = _OF_ANY_VALUE | {"properties", "required", "additionalProperties"}

# A text that may have been cut short is kept, since the check goes by the mark at its end.
_VALUE = """multiIf(
    (JSONExtractString(part, 'name') || ' ' || field.1) NOT IN {free:Array(String)}, field.2,
    startsWith(field.2, '"') AND NOT endsWith(field.2, ']"'), '""',
    toInt64OrNull(field.2) IS NOT NULL, '0',
    field.2
)"""
_ARGUMENTS = f"""if(
    JSONType(part, 'arguments') = 'Object',
    '{{' || arrayStringConcat(arrayMap(
        field -> toJSONString(field.1) || ':' || {_VALUE}, JSONExtractKeysAndValuesRaw(part, 'arguments')
    ), ',') || '}}',
    JSONExtractRaw(part, 'arguments')
)"""
SHAPED_PARTS = f"""'[' || arrayStringConcat(arrayMap(part ->
    '{{"type":' || JSONExtractRaw(part, 'type')
    || arrayStringConcat(arrayMap(
        (key, value) -> if(value = '', '', ',"' || key || '":' || value),
        ['name', 'namespace', 'arguments'],
        [JSONExtractRaw(part, 'name'), JSONExtractRaw(part, 'namespace'), {_ARGUMENTS}]
    )) || '}}',
parts), ',') || ']'"""
"""The column `parts` as JSON, without ids, and with "" or 0 for each text or integer named in `free`."""


def free_arguments(lists: Iterable[ToolList]) -> list[str]:
    """`TOOL ARGUMENT`, for each argument that is valid or not by its type alone, in every version of the tool."""
    versions: dict[str, dict[str, Any]] = {}
    for tools in lists:
        for tool, document in zip(tools.tools, tools.documents, strict=True):
            versions.setdefault(tool.name, {})[document] = tool.input_schema
    return [
        f"{name} {argument}"
        for name, schemas in versions.items()
        for argument in set.intersection(*map(_free_in, schemas.values()))
    ]


def _free_in(schema: Any) -> set[str]:
    if not (isinstance(schema, dict) and schema.keys() <= _OF_ARGUMENTS and isinstance(schema.get("properties"), dict)):
        return set()
    return {
        name for name, each in schema["properties"].items() if isinstance(each, dict) and each.keys() <= _OF_ANY_VALUE
    }
