"""Mend one fault of one tool, in place. Each function says what it did, or yields nothing if it can do nothing."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from raindrop.tools.jsonio import Json, dumps, loads, objects
from raindrop.tools.rules.model import Edits, Subject
from raindrop.tools.rules.tool_faults import (
    AZURE_DESCRIPTION,
    PROPERTY_CHARACTERS,
    PROPERTY_LENGTH,
    is_closed,
    is_plain_reference,
)
from raindrop.tools.schemas import (
    COMBINATORS,
    DEFINITIONS,
    NAMED,
    TYPES,
    Place,
    constrains,
    properties_of,
    required_of,
    resolve,
    types_of,
)

# Other languages' names for JSON's types, in lower case.
_TYPE_NAMES = {
    "object": ("dict", "map", "hashmap", "hashtable"),
    "array": ("list", "tuple", "arraylist"),
    "string": ("str", "text", "char"),
    "number": ("float", "double"),
    "integer": ("int", "long", "short", "bigint"),
    "boolean": ("bool",),
    "null": ("none",),
}
_JSON_TYPE = {name: kind for kind, names in _TYPE_NAMES.items() for name in (kind, *names)}


def to_description(subject: Subject, place: Place, keyword: str) -> Edits:
    """The provider no longer holds the model to the constraint, but the model can still read it."""
    if keyword in place.node:
        _note(place.node, keyword, place.node.pop(keyword))
        yield "widens", f"moved {keyword} into the description"


def _note(node: Json, keyword: str, value: Any) -> None:
    _describe(node, f"({keyword}: {dumps(value)})")


def _describe(node: Json, text: str) -> None:
    before = node.get("description")
    node["description"] = f"{before} {text}" if before and isinstance(before, str) else text


def shorten_description(subject: Subject, place: Place, key: str) -> Edits:
    description = subject.tool.description or ""
    cut = max(description.rfind(" ", 0, AZURE_DESCRIPTION), description.rfind("\n", 0, AZURE_DESCRIPTION))
    cut = cut if cut > 0 else AZURE_DESCRIPTION
    subject.tool = replace(subject.tool, description=description[:cut])
    _describe(subject.schema, description[cut:].strip())
    yield "keeps", f"moved the tool's description, from character {cut} on, into the schema's"


# Keywords whose values are not valid.


def make_valid(subject: Subject, place: Place, keyword: str) -> Edits:
    node = place.node
    if keyword not in node:
        return
    value = node[keyword]
    if value is None:
        del node[keyword]
        yield "keeps", f"removed {keyword}, which was null"
    elif keyword == "type":
        yield from _respell_types(subject, place)
    elif keyword in NAMED and isinstance(value, dict):
        yield from _make_schemas(value)
    elif keyword == "required":
        yield from _respell_required(place)
    elif keyword in ("exclusiveMinimum", "exclusiveMaximum") and isinstance(value, bool):
        bound = keyword.removeprefix("exclusive").lower()
        del node[keyword]
        if value and bound in node:
            node[keyword] = node.pop(bound)
        yield "keeps", f"wrote draft 4's {keyword} as draft 2020-12 does"
    elif keyword == "items" and isinstance(value, list) and value and "prefixItems" not in node:
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
        yield "keeps", "wrote the list of items as prefixItems"
    elif keyword.startswith(("min", "max")) and isinstance(value, str) and (number := _number(value)) is not None:
        node[keyword] = number
        yield "narrows", f"wrote {keyword} as a number"
    else:
        yield from to_description(subject, place, keyword)


def _number(text: str) -> float | None:
    with suppress(ValueError):
        if type(number := loads(text)) in (int, float):
            return number  # type: ignore[no-any-return]
    return None


def _respell_types(subject: Subject, place: Place) -> Edits:
    written = place.node["type"]
    kinds = list(dict.fromkeys(_JSON_TYPE.get(str(kind).lower()) for kind in types_of(place.node)))
    if kinds and None not in kinds:
        place.node["type"] = kinds if isinstance(written, list) else kinds[0]
        yield "keeps", f"wrote the type {dumps(written)} as {dumps(place.node['type'])}"
    elif str(written).lower() == "any":
        del place.node["type"]
        yield "keeps", f"removed the type {dumps(written)}, since a schema with no type takes anything"
    else:
        yield from to_description(subject, place, "type")


def _make_schemas(members: Json) -> Edits:
    for name, member in members.items():
        if member in TYPES:
            members[name] = {"type": member}
            yield "narrows", f"wrote {name!r} as a schema of type {member}"
        elif not isinstance(member, dict | bool):
            members[name] = {"description": member if isinstance(member, str) else dumps(member)}
            yield "keeps", f"wrote {name!r} as a schema that takes anything, described by what stood there"


def _respell_required(place: Place) -> Edits:
    node, value = place.node, place.node["required"]
    if isinstance(value, list):
        node["required"] = list(dict.fromkeys(required_of(node)))
        yield "keeps", "left each name in required once, and nothing else"
    elif isinstance(value, str):
        node["required"] = [value]
        yield "narrows", "wrote required as a list"
    elif node.pop("required") is True and place.parent and place.keyword == "properties":
        # Draft 3 marks the property itself. If the parent is marked too, its own mark is dealt with after this one.
        parent = place.parent.node
        if parent.get("required") is True:
            list(_respell_required(place.parent))
        parent["required"] = list(dict.fromkeys([*required_of(parent), place.name]))
        yield "narrows", "moved draft 3's required: true into the object's list"
    else:
        yield "keeps", "removed required, which named nothing"


# The root. A tool's arguments are always an object, so saying so narrows nothing.


def make_root_object(subject: Subject, place: Place, key: str) -> Edits:
    if key:
        yield from flatten_root(subject, place, key)
    elif not place.node:
        place.node.update(type="object", properties={})
        yield "keeps", "added a schema with no properties"
    elif "type" not in place.node or "object" in types_of(place.node):
        place.node["type"] = "object"
        yield "keeps", 'set the type to "object"'


def add_properties(subject: Subject, place: Place, key: str) -> Edits:
    place.node["properties"] = {}
    yield "keeps", "added empty properties"


def add_items(subject: Subject, place: Place, key: str) -> Edits:
    place.node["items"] = {}
    yield "keeps", "added items that take anything"


def declare_required(subject: Subject, place: Place, key: str) -> Edits:
    if names := required_of(place.node):
        place.node["properties"] = {name: {} for name in names}
        yield "widens" if is_closed(place.node) else "keeps", "declared the required names as properties"
    else:
        del place.node["required"]
        yield "keeps", "removed required, which named nothing"


def flatten_root(subject: Subject, place: Place, keyword: str) -> Edits:
    """Put the branches' properties in the root. What tied them together is left to the description."""
    root = place.node
    if keyword == "allOf":
        yield from merge(subject, place, keyword)
        return
    if keyword not in COMBINATORS:
        yield from to_description(subject, place, keyword)
        return
    branches = [_whole(subject, branch) for branch in objects(root.pop(keyword))]
    branches = [branch for branch in branches if not types_of(branch) or "object" in types_of(branch)]
    declared: dict[str, dict[str, Any]] = {}  # for each property, its distinct schemas
    for branch in branches:
        for name, schema in properties_of(branch).items():
            declared.setdefault(name, {})[dumps(schema)] = schema
    properties = root["properties"] = properties_of(root)
    added = [name for name in declared if name not in properties]
    for name in added:
        schemas = list(declared[name].values())
        properties[name] = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
    for name in required_of(branches[0]) if branches else ():
        if all(name in required_of(branch) for branch in branches) and name not in required_of(root):
            root["required"] = [*required_of(root), name]
    _note(root, keyword, [_outline(branch, declared, added) for branch in branches])
    yield "widens", f"merged the branches of {keyword} into one object, and told of them in the description"
    open_branches = [branch for branch in branches if not is_closed(branch)]
    if bound := [name for name in added if any(name not in properties_of(branch) for branch in open_branches)]:
        yield "narrows", f"{', '.join(map(repr, bound))} must now fit their schemas, whichever branch is meant"


def _outline(branch: Json, declared: dict[str, dict[str, Any]], added: list[str]) -> Json:
    """A branch less what the root now says for it."""
    properties: Json = {
        name: {} if name in added and len(declared[name]) == 1 else schema
        for name, schema in properties_of(branch).items()
    }
    rest = {key: value for key, value in branch.items() if key not in ("type", "properties")}
    return {"properties": properties} | rest if properties else rest


def _whole(subject: Subject, branch: Json) -> Json:
    """A copy of the branch that holds what it refers to, or is made of."""
    place = Place("", subject.copy_of(branch))
    for _ in range(8):  # a bound, since references may go round in a circle
        for keyword in place.node.keys() & {"$ref", "allOf"}:
            list(merge(subject, place, keyword))
    return place.node


def merge(subject: Subject, place: Place, keyword: str) -> Edits:
    """Put the branches of `allOf`, or what `$ref` points to, into the schema that holds them."""
    node = place.node
    parts = [{"$ref": node[keyword]}] if keyword == "$ref" else objects(node[keyword])
    parts = [each for part in parts for each in _with_target(subject, part)]
    del node[keyword]
    # `additionalProperties` sees only its own schema's properties, so it loosens when those of another join them.
    shapes = [part for part in (node, *parts) if part.keys() & {"properties", "additionalProperties"}]
    loosened = len(shapes) > 1 and any(part.get("additionalProperties", True) is not True for part in shapes)
    for part in parts:
        for key, value in part.items():
            loosened |= not _join(node, key, value)
    yield "widens" if loosened else "keeps", f"merged {keyword} into the schema that held it"


def _with_target(subject: Subject, part: Json) -> Iterator[Json]:
    """Copies of a schema and, in place of its reference, of what that points to."""
    target = resolve(subject.schema, part.get("$ref"))
    if isinstance(target, dict):
        yield subject.copy_of({key: value for key, value in target.items() if key not in DEFINITIONS})
        part = {key: value for key, value in part.items() if key != "$ref"}
    yield subject.copy_of(part)


def _join(node: Json, key: str, value: Any) -> bool:
    """Add one keyword of another schema to `node`. False if it could only go into the description."""
    if node.setdefault(key, value) == value or not constrains(key):
        return True
    if key == "required" and isinstance(value, list):
        node[key] = list(dict.fromkeys(required_of(node) + required_of({key: value})))
    elif key == "properties" and isinstance(value, dict) and isinstance(node[key], dict):
        for name, schema in value.items():
            if node[key].setdefault(name, schema) != schema:
                node[key][name] = {"allOf": [node[key][name], schema]}
    else:
        _note(node, key, value)
        return False
    return True


def rename_property(subject: Subject, place: Place, old: str) -> Edits:
    taken = {*properties_of(place.node), *required_of(place.node)}
    stem = re.sub(f"[^{PROPERTY_CHARACTERS}]+", "_", old).strip("_")[:PROPERTY_LENGTH] or "parameter"
    new, number = stem, 1
    while new in taken:
        number += 1
        new = f"{stem[: PROPERTY_LENGTH - 8]}_{number}"
    subject.renamed[old] = new
    for each in subject.places:
        if _speaks_of_root(each):
            _rename(each.node, old, new)
    yield "keeps", f"renamed the parameter {old!r} to {new!r}"


def _speaks_of_root(place: Place) -> bool:
    if place.parent is None:
        return True
    same_value = place.keyword in (*COMBINATORS, "not", "if", "then", "else", "dependentSchemas")
    return same_value and _speaks_of_root(place.parent)


def _rename(node: Json, old: str, new: str) -> None:
    def renamed(value: Any) -> Any:
        return [new if name == old else name for name in value] if isinstance(value, list) else value

    if "required" in node:
        node["required"] = renamed(node["required"])
    for keyword in ("properties", "dependentRequired", "dependentSchemas"):
        if isinstance(members := node.get(keyword), dict):
            node[keyword] = {new if name == old else name: renamed(member) for name, member in members.items()}


def refer_to_definitions(subject: Subject, place: Place, key: str) -> Edits:
    """Copy what a reference points to into `$defs`, where no other edit will move it."""
    reference = place.node.get("$ref")
    target = resolve(subject.schema, reference)
    definitions = subject.schema.get("$defs", {})
    if is_plain_reference(reference) or target is None or not isinstance(definitions, dict):
        return
    name = re.sub(r"\W+", "_", str(reference), flags=re.ASCII).strip("_")
    while name in definitions:
        name += "_"
    subject.schema["$defs"] = definitions
    for each in subject.places:
        if each.node.get("$ref") == reference:
            each.node["$ref"] = f"#/$defs/{name}"
    definitions[name] = subject.copy_of(target)
    subject.edited()
    yield "keeps", f"copied {reference} to #/$defs/{name}, and referred to that"
