"""Find what is wrong with one tool. Which target minds which fault is in `table`."""

import graphlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from raindrop.tools.dialects.gemini import camel_fields
from raindrop.tools.jsonio import Json, objects
from raindrop.tools.rules.model import Fault, Subject
from raindrop.tools.schemas import (
    DEFINITIONS,
    TYPES,
    Place,
    pointer,
    properties_of,
    required_of,
    resolve,
    types_of,
)

type Finder = Callable[[Subject], Iterator[Fault]]

PROPERTY_CHARACTERS, PROPERTY_LENGTH = "a-zA-Z0-9_.-", 64
AZURE_DESCRIPTION = 1024

# Any tool.


def bad_name(subject: Subject) -> Iterator[Fault]:
    target = subject.target
    if not target.accepts(subject.tool.name):
        start = f", the first of [{target.name_start}]" if target.name_start else ""
        yield Fault(f"a name is at most {target.name_length} characters of [{target.name_characters}]{start}")


def no_description(subject: Subject) -> Iterator[Fault]:
    if subject.tool.description is None:
        yield Fault("a description is required")


def empty_description(subject: Subject) -> Iterator[Fault]:
    if subject.tool.description == "":
        yield Fault("the description must be left out, not empty")


def long_description(subject: Subject) -> Iterator[Fault]:
    if len(subject.tool.description or "") > AZURE_DESCRIPTION:
        yield Fault(f"the description is over {AZURE_DESCRIPTION} characters")


def no_schema(subject: Subject) -> Iterator[Fault]:
    if not subject.schema:
        yield Fault('a schema of type "object" is required', subject.root)


def root_not_object(subject: Subject) -> Iterator[Fault]:
    kind = subject.schema.get("type")
    if subject.schema and kind != "object":
        yield Fault(f'the schema\'s type must be "object", not {kind!r}', subject.root)


def root_not_objects(subject: Subject) -> Iterator[Fault]:
    """As `root_not_object`, for a target that also takes a union of objects."""
    unions = [keyword for keyword in ("anyOf", "oneOf") if keyword in subject.schema]
    if not unions or "type" in subject.schema:
        yield from root_not_object(subject)
    for keyword in unions:
        branches = [resolve(subject.schema, each.get("$ref")) or each for each in objects(subject.schema[keyword])]
        if any(types_of(branch) not in ([], ["object"]) for branch in objects(branches)):
            yield Fault(f"{keyword} at the schema's root has a branch that is not an object", subject.root, keyword)


def at_root(*keywords: str) -> Finder:
    def find(subject: Subject) -> Iterator[Fault]:
        for keyword in keywords:
            if keyword in subject.schema:
                yield Fault(f"{keyword} at the schema's root", subject.root, keyword)

    return find


def root_without_properties(subject: Subject) -> Iterator[Fault]:
    if subject.schema.get("type") == "object" and "properties" not in subject.schema:
        yield Fault("the root object has no properties; {} will do", subject.root)


def uses(*keywords: str) -> Finder:
    def find(subject: Subject) -> Iterator[Fault]:
        used = [keyword for keyword in keywords if keyword in subject.keywords]
        for place in subject.places if used else ():
            yield from (
                Fault(f"{place.path} uses {keyword}", place, keyword) for keyword in used if keyword in place.node
            )

    return find


def array_without_items(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if "array" in types_of(place.node) and "items" not in place.node:
            yield Fault(f"the array at {place.path} has no items", place)


def property_keys(pattern: str) -> Finder:
    def find(subject: Subject) -> Iterator[Fault]:
        for name in properties_of(subject.schema):
            if not re.fullmatch(pattern, name):
                yield Fault(f"the parameter name {name!r} is outside {pattern}", subject.root, name)

    return find


def required_without_properties(subject: Subject) -> Iterator[Fault]:
    if "required" in subject.schema and not subject.schema.get("properties"):
        yield Fault("the schema has required but no properties", subject.root)


def closed_parameter_named_properties(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if (place.keyword, place.name) == ("properties", "properties") and is_closed(place.node):
            yield Fault(f"{place.path} is itself named properties, and has additionalProperties: false", place)


def is_closed(node: Json) -> bool:
    return node.get("additionalProperties") is False


# Gemini's own dialect, `parameters`. None of this concerns `parametersJsonSchema`.

_GEMINI_FIELDS = (
    {"type", "format", "title", "description", "nullable", "enum", "default", "example", "anyOf"}
    | {"items", "minItems", "maxItems", "minLength", "maxLength", "pattern", "minimum", "maximum"}
    | {"properties", "required", "minProperties", "maxProperties", "propertyOrdering"}
)
_VERTEX_FIELDS = _GEMINI_FIELDS | {"additionalProperties", "ref", "defs"}


def in_gemini_parameters(finder: Finder) -> Finder:
    def find(subject: Subject) -> Iterator[Fault]:
        if subject.gemini_schema is not None:
            yield from (each._replace(message=f"in Gemini's parameters, {each.message}") for each in finder(subject))

    return find


def unknown_gemini_field(subject: Subject) -> Iterator[Fault]:
    known = _VERTEX_FIELDS if subject.target_name == "vertex" else _GEMINI_FIELDS
    for place in _gemini_places("#", subject.gemini_schema):
        for key in place.node:
            if key not in known:
                yield Fault(f"{place.path} cannot have {key}; parametersJsonSchema can", place)
        if isinstance(place.node.get("type"), list):
            yield Fault(f"{place.path} cannot have a list of types; parametersJsonSchema can", place)


def _gemini_places(path: str, schema: Any) -> Iterator[Place]:
    if isinstance(schema, dict):
        node = camel_fields(schema)
        yield Place(path, node)
        yield from _gemini_places(f"{path}/items", node.get("items"))
        for index, branch in enumerate(objects(node.get("anyOf"))):
            yield from _gemini_places(f"{path}/anyOf/{index}", branch)
        for name, member in properties_of(node).items():
            yield from _gemini_places(pointer(f"{path}/properties", name), member)


def required_but_undefined(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        for name in required_of(place.node):
            if name not in properties_of(place.node):
                yield Fault(f"{place.path} requires {name!r}, which is not among its properties", place)


def enum_not_of_text(subject: Subject) -> Iterator[Fault]:
    """An enum of numbers passes if it has a type and its values are written as text."""
    for place in subject.places:
        if isinstance(values := place.node.get("enum"), list):
            if not types_of(place.node):
                yield Fault(f"the enum at {place.path} needs the type string", place)
            elif not all(isinstance(value, str | None) for value in values):
                yield Fault(f"the enum at {place.path} has a value that is not text", place)


def empty_object(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if "object" in types_of(place.node) and not place.node.get("properties"):
            yield Fault(f"the object at {place.path} has no properties", place)


def many_items(subject: Subject) -> Iterator[Fault]:
    bounds = (place.node.get("maxItems") for place in subject.places)
    total = sum(bound for bound in bounds if isinstance(bound, int))
    if total > 960 and subject.gemini_schema is None:
        yield Fault(f"its maxItems add up to {total:,}; past about 960 a request has been refused", subject.root)


# Strict tools.

OPENAI_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_TYPING_KEYWORDS = {"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}
_DEFINITION = r"#/(\$defs|definitions)/[^/]+"


def no_strict_mode(subject: Subject) -> Iterator[Fault]:
    if not subject.target.strict:
        yield Fault("there is no strict mode")


def open_object(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if "object" in types_of(place.node) and not is_closed(place.node):
            yield Fault(f"{place.path} needs additionalProperties: false", place)


def optional_names(node: Json) -> list[str]:
    required = set(required_of(node))
    return [name for name in properties_of(node) if name not in required]


def optional_properties(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if names := optional_names(place.node):
            verb = "is" if len(names) == 1 else "are"
            yield Fault(f"{', '.join(map(repr, names))} at {place.path} {verb} optional", place)


def format_outside(*formats: str) -> Finder:
    def find(subject: Subject) -> Iterator[Fault]:
        for place in subject.places:
            if "format" in place.node and place.node["format"] not in formats:
                yield Fault(f"{place.path} has the format {place.node['format']!r}", place, "format")

    return find


def lookaround(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        pattern = place.node.get("pattern")
        # Escapes and character classes are passed over, since a bracket in them opens no group.
        if isinstance(pattern, str) and any(re.findall(r"\\.|\[(?:\\.|[^\]\\])*+\]?|(\(\?<?[=!])", pattern)):
            yield Fault(f"the pattern at {place.path} looks ahead or behind", place, "pattern")


def untyped(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if place.keyword in ("properties", "items", "anyOf") and _TYPING_KEYWORDS.isdisjoint(place.node):
            yield Fault(f"{place.path} has no type", place)
        elif any(member is True for member in (place.node.get("items"), *properties_of(place.node).values())):
            yield Fault(f"{place.path} holds the schema true, which has no type", place)


def beside_reference(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if "$ref" in place.node and (others := [key for key in place.node if key not in ("$ref", *DEFINITIONS)]):
            yield Fault(f"{place.path} has {', '.join(others)} beside $ref", place, "$ref")


def is_plain_reference(reference: Any) -> bool:
    """Whether it points to the root or to a whole definition."""
    return reference == "#" or (isinstance(reference, str) and bool(re.fullmatch(_DEFINITION, reference)))


def unusual_reference(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if "$ref" in place.node and not is_plain_reference(place.node["$ref"]):
            yield Fault(f"$ref at {place.path} points to neither the root nor a definition", place)


def broken_reference(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if "$ref" in place.node and resolve(subject.schema, place.node["$ref"]) is None:
            yield Fault(f"$ref at {place.path} points to nothing in this schema", place)


def too_large_for_openai(subject: Subject) -> Iterator[Fault]:
    """Levels and properties are counted in the root and in each definition apart, without following references."""
    levels: dict[str, int] = {}
    properties = Counter[str]()
    values: list[Any] = []
    names: list[Any] = []
    for path, node, parent, keyword, name in subject.places:
        above = 0 if parent is None or keyword in DEFINITIONS else levels[parent.path]
        levels[path] = above + ("properties" in node)
        properties[definition_of(path)] += len(properties_of(node))
        values += node["enum"] if isinstance(node.get("enum"), list) else []
        names += [name, node.get("const")]
    characters = sum(len(text) for text in names + values if isinstance(text, str))
    for what, count, limit in (
        ("levels of objects", max(levels.values()), 10),
        ("properties", max(properties.values()), 5_000),
        ("enum values", len(values), 1_000),
        ("characters of names and values", characters, 120_000),
    ):
        if count > limit:
            yield Fault(f"it has {count:,} {what}, and the limit is {limit:,}", subject.root)


def several_items_required(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        if place.node.get("minItems", 0) not in (0, 1):
            yield Fault(f"{place.path} has minItems above 1", place, "minItems")


def compound_values(subject: Subject) -> Iterator[Fault]:
    for place in subject.places:
        for keyword, values in (("enum", place.node.get("enum")), ("const", [place.node.get("const")])):
            if isinstance(values, list) and any(isinstance(value, dict | list) for value in values):
                yield Fault(f"{keyword} at {place.path} holds an object or an array", place, keyword)


def beside_union(subject: Subject) -> Iterator[Fault]:
    for place in subject.places[1:]:
        if "anyOf" in place.node and ("properties" in place.node or place.node.get("type") in TYPES):
            yield Fault(f"{place.path} has anyOf beside a type or properties", place)


def recursive_definition(subject: Subject) -> Iterator[Fault]:
    """A reference to the root is not counted, since Anthropic takes it."""
    refers_to: dict[str, set[str]] = {}
    for place in subject.places:
        if isinstance(reference := place.node.get("$ref"), str) and definition_of(reference) != "#":
            refers_to.setdefault(definition_of(place.path), set()).add(definition_of(reference))
    try:
        graphlib.TopologicalSorter(refers_to).prepare()
    except graphlib.CycleError as error:
        yield Fault(f"{error.args[1][0]} is recursive", subject.root)


def definition_of(path: str) -> str:
    """The definition that a path lies in, or else the root."""
    match = re.match(_DEFINITION, path)
    return match[0] if match else "#"
