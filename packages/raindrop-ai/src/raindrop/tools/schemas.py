"""Find one's way in a JSON Schema: its subschemas, their paths and its references."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from raindrop.tools.jsonio import Json

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
COMBINATORS = ("anyOf", "oneOf", "allOf")
DEFINITIONS = ("$defs", "definitions")
# Keywords whose value maps names to schemas, and those whose value is a schema or a list of them.
NAMED = frozenset({"properties", "$defs", "definitions", "patternProperties", "dependentSchemas"})
NESTED = frozenset(
    {"anyOf", "oneOf", "allOf", "not", "if", "then", "else"}
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
# Keywords that constrain nothing: those that speak to the model, and those that are bookkeeping.
WORDING = frozenset({"description", "title", "default", "examples", "example", "deprecated"})
BOOKKEEPING = frozenset({"$schema", "$comment", "$id", "$defs", "definitions", "readOnly", "writeOnly"})


class Place(NamedTuple):
    """One subschema, and where it lies."""

    path: str
    node: Json
    parent: "Place | None" = None
    keyword: str | None = None  # the parent's keyword that holds it
    name: str | None = None  # its name under that keyword, as for a property


def pointer(path: str, key: str | int) -> str:
    """A JSON Pointer, one step longer."""
    return f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}"


def walk(schema: Json) -> list[Place]:
    """Each subschema, parents first. References are not followed, and a property's name is never a keyword."""
    places, waiting = [], [Place("#", schema)]
    while waiting:
        places.append(place := waiting.pop())
        waiting += reversed(list(_children(place)))
    return places


def _children(place: Place) -> Iterator[Place]:
    for keyword, value in place.node.items():
        if keyword in NAMED and isinstance(value, dict):
            for name, member in value.items():
                if isinstance(member, dict):
                    yield Place(pointer(f"{place.path}/{keyword}", name), member, place, keyword, name)
        elif keyword in NESTED and isinstance(value, dict):
            yield Place(f"{place.path}/{keyword}", value, place, keyword)
        elif keyword in NESTED and isinstance(value, list):
            for index, member in enumerate(value):
                if isinstance(member, dict):
                    yield Place(f"{place.path}/{keyword}/{index}", member, place, keyword)


def resolve(root: Json, reference: Any) -> Any:
    """What a reference within the schema points to; None if it points elsewhere, or to nothing."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    found: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return found


def constrains(keyword: str) -> bool:
    return keyword not in WORDING and keyword not in BOOKKEEPING and not keyword.startswith("x-")


# These read a keyword that may hold anything, since schemas are taken as people wrote them.


def types_of(node: Json) -> list[Any]:
    kind = node.get("type")
    if kind is None:
        return []
    return kind if isinstance(kind, list) else [kind]


def properties_of(node: Json) -> Json:
    properties = node.get("properties")
    return properties if isinstance(properties, dict) else {}


def required_of(node: Json) -> list[str]:
    required = node.get("required")
    return [name for name in required if isinstance(name, str)] if isinstance(required, list) else []
