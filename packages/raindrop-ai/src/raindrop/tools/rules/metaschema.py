"""Find the keywords whose values JSON Schema 2020-12 does not allow."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from raindrop.tools.jsonio import dumps, without_surrogates
from raindrop.tools.rules.model import Fault, Subject
from raindrop.tools.schemas import COMBINATORS, NAMED, NESTED, TYPES, Place, types_of

_BOUNDS = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems"}
_LISTS = {"required", "enum", *COMBINATORS}


def malformed(subject: Subject) -> Iterator[Fault]:
    """What no reader of schemas can make sense of, such as an unknown type or a property that is not a schema."""
    return (fault for fault, senseless in _invalid(subject) if senseless)


def outside_2020_12(subject: Subject) -> Iterator[Fault]:
    """What only a strict reader refuses, such as an older draft's spelling or a name that is required twice."""
    return (fault for fault, senseless in _invalid(subject) if not senseless)


def _invalid(subject: Subject) -> Iterator[tuple[Fault, bool]]:
    if _valid(subject.schema):
        return
    for place in subject.places:
        for keyword, value in place.node.items():
            if not _valid({keyword: _shallow(keyword, value)}):
                yield _describe(place, keyword, value)


def _describe(place: Place, keyword: str, value: Any) -> tuple[Fault, bool]:
    """The fault, and whether it is senseless."""
    if keyword == "type" and (unknown := [kind for kind in types_of(place.node) if kind not in TYPES]):
        return Fault(f"{unknown[0]!r} at {place.path} is not a JSON Schema type", place, keyword), True
    if keyword in NAMED and isinstance(value, dict):
        name = next(name for name, member in value.items() if not isinstance(member, dict | bool))
        message = f"{name!r} in {place.path}/{keyword} is {dumps(value[name])[:40]}, where a schema belongs"
        return Fault(message, place, keyword), True
    senseless = (
        keyword in NAMED
        or (keyword in _LISTS and not isinstance(value, list))
        or (keyword in _BOUNDS and not isinstance(value, int | float))
    )
    draft = "" if senseless else " in draft 2020-12"
    return Fault(f"{keyword} at {place.path} cannot be {dumps(value)[:60]}{draft}", place, keyword), senseless


def _shallow(keyword: str, value: Any) -> Any:
    """The value with its subschemas emptied, so that their faults are not laid at its door."""

    def emptied(member: Any) -> Any:
        return {} if isinstance(member, dict) else member

    if keyword in NAMED and isinstance(value, dict):
        return {str(index): emptied(member) for index, member in enumerate(value.values())}
    if keyword in NESTED:
        return list(map(emptied, value)) if isinstance(value, list) else emptied(value)
    return value


def _valid(schema: Any) -> bool:
    try:
        return _metaschema()(schema)
    except ValueError:  # The library cannot hold a lone surrogate, which is text like any other to us.
        return _metaschema()(without_surrogates(schema))


@functools.cache
def _metaschema() -> Callable[[Any], bool]:
    # Imported here because a captured program can come to load this package, and Python 3.13 has no lazy imports.
    import jsonschema_rs

    reference = {"$ref": "https://json-schema.org/draft/2020-12/schema"}
    return jsonschema_rs.Draft202012Validator(reference, validate_formats=False, offline=True).is_valid
