"""Walk a JSON Schema's own positions, and test it against the providers' strict subsets."""

import graphlib
from collections.abc import Iterator
from typing import Any

from raindrop.tools.jsonio import Json, dumps

_NAMED = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_NESTED = (
    *("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
    *("contains", "propertyNames", "additionalItems", "unevaluatedItems", "unevaluatedProperties"),
)
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_VALUES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), (int, float)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), (int, float)),
    **dict.fromkeys(("required", "enum", "anyOf", "oneOf", "allOf"), list),
    **dict.fromkeys(_NAMED, dict),
}
_NOT_AT_OPENAI = ("oneOf", "not", "if", "dependentRequired", "dependentSchemas")
_NOT_AT_ANTHROPIC = (
    *("oneOf", "not", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems"),
)


def pointer(path: str, key: str | int) -> str:
    """A JSON Pointer, one step longer."""
    return f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}"


def walk(schema: Any, path: str = "#") -> Iterator[tuple[str, Json]]:
    """Each subschema with its path. References are not followed, and a property's name is never a keyword."""
    if isinstance(schema, list):
        for index, item in enumerate(schema):
            yield from walk(item, f"{path}/{index}")
    elif isinstance(schema, dict):
        yield path, schema
        for key, value in schema.items():
            if key in _NESTED:
                yield from walk(value, f"{path}/{key}")
            elif key in _NAMED and isinstance(value, dict):
                for name, item in value.items():
                    yield from walk(item, pointer(f"{path}/{key}", name))


def _types(node: Json) -> list[Any]:
    kind = node.get("type")
    return kind if isinstance(kind, list) else [] if kind is None else [kind]


def type_faults(schema: Json) -> Iterator[str]:
    for path, node in walk(schema):
        yield from (f"{kind!r} at {path} is not a JSON Schema type" for kind in _types(node) if kind not in _TYPES)
        for key, value in node.items():
            if key in _VALUES and not isinstance(value, _VALUES[key]):
                yield f"{key} at {path} cannot be {dumps(value)[:40]}"


def _closed_faults(schema: Json, refused: tuple[str, ...]) -> Iterator[str]:
    for path, node in walk(schema):
        if "object" in _types(node) and node.get("additionalProperties") is not False:
            yield f"{path} needs additionalProperties: false"
        yield from (f"{path} uses {key}" for key in refused if key in node)


def openai_strict_faults(schema: Json) -> Iterator[str]:
    yield from _closed_faults(schema, _NOT_AT_OPENAI)
    for path, node in walk(schema):
        if isinstance(node.get("properties"), dict):
            required = set(map(str, node["required"])) if isinstance(node.get("required"), list) else ()
            yield from (f"{name!r} at {path} is optional" for name in node["properties"] if name not in required)


def anthropic_strict_faults(schema: Json) -> Iterator[str]:
    yield from _closed_faults(schema, _NOT_AT_ANTHROPIC)
    uses: dict[str, set[str]] = {}
    for path, node in walk(schema):
        if node.get("minItems", 0) not in (0, 1):
            yield f"{path} has minItems above 1"
        if isinstance(node.get("$ref"), str):
            uses.setdefault(_definition(path), set()).add(_definition(node["$ref"]))
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"{error.args[1][0]} is recursive"


def _definition(path: str) -> str:
    """The definition that a path lies in, or else the root."""
    return "/".join(path.split("/")[:3]) if path.startswith(("#/$defs/", "#/definitions/")) else "#"
