"""Bring a strict tool's schema into a provider's strict subset. These work as those in `repairs` do."""

from typing import Any

from raindrop.tools.jsonio import Json, objects
from raindrop.tools.rules.model import Edits, Subject
from raindrop.tools.rules.repairs import merge, to_description
from raindrop.tools.rules.tool_faults import optional_names
from raindrop.tools.schemas import WORDING, Place, constrains, properties_of, required_of, resolve, types_of


def to_any_of(subject: Subject, place: Place, keyword: str) -> Edits:
    if "anyOf" in place.node:
        yield from to_description(subject, place, keyword)
    else:
        place.node["anyOf"] = place.node.pop(keyword)
        yield "widens", "wrote oneOf as anyOf"


def isolate_reference(subject: Subject, place: Place, key: str) -> Edits:
    node = place.node
    if place.parent is None or any(constrains(keyword) for keyword in node if keyword != "$ref"):
        yield from merge(subject, place, "$ref")
    else:
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
        yield "keeps", "put $ref in an anyOf of its own"


def add_type(subject: Subject, place: Place, key: str) -> Edits:
    for keyword, kind in (("properties", "object"), ("items", "array")):
        if keyword in place.node and "type" not in place.node:
            place.node["type"] = kind
            yield "narrows", f"set the type to {kind}, since it has {keyword}"


def close_object(subject: Subject, place: Place, key: str) -> Edits:
    """An object that is meant to hold keys of the caller's choosing is left open, since closing it would empty it."""
    node, extra = place.node, place.node.get("additionalProperties")
    takes_nothing = place.parent is None and extra is None
    if (
        (properties_of(node) or takes_nothing)
        and extra in (None, True, {})
        and set(required_of(node)) <= properties_of(node).keys()
        and _stands_alone(subject, node)
    ):
        node["additionalProperties"] = False
        yield "narrows", "set additionalProperties to false"


def _stands_alone(subject: Subject, node: Json) -> bool:
    """Whether no other schema has a say in which keys this object may have."""
    return node.keys().isdisjoint(("anyOf", "oneOf", "$ref", "patternProperties")) and "allOf" not in subject.keywords


def require_all(subject: Subject, place: Place, key: str) -> Edits:
    node = place.node
    if not _stands_alone(subject, node):
        return
    properties, names = node["properties"], optional_names(node)
    subject.were_optional[id(properties)] = names
    node["required"] = required_of(node) + names
    for name in names:
        # Where null was a value of its own, the model can no longer send it.
        had_null = _takes_null(subject, properties[name]) and properties[name].get("default", ...) is not None
        properties[name] = _or_null(properties[name])
        yield "narrows" if had_null else "keeps", f"made {name!r} required, with null for leaving it out"


def _takes_null(subject: Subject, schema: Any) -> bool:
    branches = objects([schema, *objects(schema.get("anyOf"))]) if isinstance(schema, dict) else []
    branches += objects([resolve(subject.schema, branch.get("$ref")) for branch in branches])
    return any("null" in types_of(branch) or None in branch.get("enum", ()) for branch in branches)


def _or_null(schema: Json | bool) -> Json:
    null = {"type": "null"}
    if isinstance(schema, bool):
        return null
    typing = schema.keys() & {"type", "anyOf", "const", "$ref"}
    if typing == {"anyOf"} and "enum" not in schema:
        return schema if null in schema["anyOf"] else schema | {"anyOf": [*schema["anyOf"], null]}
    if typing == {"type"}:
        result = schema if "null" in types_of(schema) else schema | {"type": [*types_of(schema), "null"]}
        return result if None in schema.get("enum", [None]) else result | {"enum": [*schema["enum"], None]}
    wording = {key: value for key, value in schema.items() if key in WORDING}
    return {"anyOf": [{key: value for key, value in schema.items() if key not in WORDING}, null]} | wording
