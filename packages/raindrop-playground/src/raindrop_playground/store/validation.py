"""JSON Schema validation for schemas as people really write them: a keyword that makes no sense is passed over.

This runs inside the recorded program, on schemas from anywhere, so the work on one call's arguments is limited.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec
from jsonschema import Draft7Validator, Draft202012Validator, ValidationError, validators
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry

from raindrop.tools.jsonio import Json, dumps

type Keyword = Callable[[Any, Any, Any, Any], Any]

# A step is one keyword applied to one value. Steps are counted, not timed, so that every machine gives the same answer.
BASE_STEPS, STEPS_PER_CHARACTER, MAX_STEPS = 10_000, 10, 200_000
MAX_DEPTH = 150

_STANDARD: dict[str, Keyword] = {**Draft7Validator.VALIDATORS, **Draft202012Validator.VALIDATORS}
_TYPE_NAMES = {
    "dict": "object",
    "float": "number",
    "int": "integer",
    "str": "string",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
}
# These can fail because a schema inside them passed, which proves nothing if part of that schema was passed over.
_FAIL_ON_A_MATCH = ("not", "oneOf", "if", "contains")


class _OverBudget(Exception):
    pass


@dataclass
class _Work:
    """The state of one validation."""

    steps_left: int
    has_key_patterns: bool
    depth: int = 0
    passed_over: int = 0


_work: ContextVar[_Work] = ContextVar("raindrop_validation")


def validate(arguments: Any, schema: Json, limit: int) -> list[ValidationError] | None:
    """The first `limit` errors; None if the check is past its budget or the schema past making sense of."""
    try:
        steps = min(BASE_STEPS + STEPS_PER_CHARACTER * len(dumps(arguments)), MAX_STEPS)
        _work.set(_Work(steps, has_key_patterns='"patternProperties"' in dumps(schema)))
        # With a registry of our own, a `$ref` to an address is unresolvable rather than fetched.
        checker = _Lenient(_without_drafts(schema), registry=Registry())
        return list(itertools.islice(checker.iter_errors(arguments), limit))
    except Exception:
        return None


def _without_drafts(value: Any) -> Any:
    """A `$schema` would switch to that draft's own validator, which is strict and has no budget."""
    if isinstance(value, list):
        return [_without_drafts(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_drafts(item) for key, item in value.items() if key != "$schema" or type(item) is not str}
    return value


def _type(checker: Any, types: Any, instance: Any, schema: Any) -> Any:
    spelled = [name.lower() for name in (types if isinstance(types, list) else [types])]
    known = [_TYPE_NAMES.get(name, name) for name in spelled]
    if schema.get("nullable") is True:
        known.append("null")
    return _STANDARD["type"](checker, known, instance, schema) if known else ()


def _items(checker: Any, items: Any, instance: Any, schema: Any) -> Any:
    return _STANDARD["prefixItems" if isinstance(items, list) else "items"](checker, items, instance, schema)


def _multiple_of(checker: Any, step: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """In decimal, where 19.99 is a multiple of 0.01."""
    if checker.is_type(instance, "number") and Decimal(str(instance)) % Decimal(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")


def _unique_items(checker: Any, unique: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """By hashing: the library compares every pair of objects."""
    if unique and isinstance(instance, list):
        distinct = {msgspec.json.encode(item, order="sorted") for item in instance}
        if len(distinct) < len(instance):
            yield ValidationError(f"{instance!r} has non-unique elements")


# The library runs patterns on `re`, which can take exponential time, so each keyword that reads one is replaced.


@functools.lru_cache(maxsize=128)
def _compiled(pattern: str) -> SchemaValidator | None:
    """Rust's engine takes linear time, and refuses the patterns for which it cannot promise that."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return None


def _matches(pattern: str, text: str) -> bool:
    if (compiled := _compiled(pattern)) is None:
        raise ValueError("the pattern cannot be run in linear time")
    return compiled.isinstance_python(text)


def _pattern(checker: Any, pattern: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(checker: Any, patterns: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(instance, dict):
        for pattern, subschema in patterns.items():
            for key, value in instance.items():
                if _matches(pattern, key):
                    yield from checker.descend(value, subschema, path=key)


def _additional_properties(checker: Any, additional: Any, instance: Any, schema: Any) -> Any:
    if isinstance(instance, dict) and "patternProperties" in schema:
        patterns = schema["patternProperties"]
        instance = {key: value for key, value in instance.items() if not any(_matches(each, key) for each in patterns)}
        schema = {"properties": schema.get("properties", {})}
    return _STANDARD["additionalProperties"](checker, additional, instance, schema)


def _unevaluated_properties(checker: Any, unevaluated: Any, instance: Any, schema: Any) -> Any:
    if _work.get().has_key_patterns:
        raise ValueError("the library would follow references to the patterns, and run them on `re`")
    return _STANDARD["unevaluatedProperties"](checker, unevaluated, instance, schema)


def _lenient(name: str, keyword: Keyword) -> Keyword:
    def check(checker: Any, value: Any, instance: Any, schema: Any) -> list[ValidationError]:
        if name in ("required", "enum") and not isinstance(value, list):
            return []
        if name.startswith("exclusiveM") and isinstance(value, bool):  # Draft 4 qualifies the plain bound.
            value = schema.get(name.removeprefix("exclusive").lower()) if value else None
        work = _work.get()
        if work.steps_left <= 0 or work.depth >= MAX_DEPTH:
            raise _OverBudget
        passed_over_before = work.passed_over
        work.depth += 1
        try:
            errors = list(keyword(checker, value, instance, schema) or ())
        except (_OverBudget, RecursionError):
            raise
        except Exception:
            work.passed_over += 1
            errors = []
        work.depth -= 1
        # A message quotes the value at fault, so a long one was that much more work.
        work.steps_left -= 1 + sum(len(error.message) for error in errors) // 200
        return [] if name in _FAIL_ON_A_MATCH and work.passed_over > passed_over_before else errors

    return check


_KEYWORDS = _STANDARD | {
    "type": _type,
    "items": _items,
    "multipleOf": _multiple_of,
    "uniqueItems": _unique_items,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
}
_Lenient: Any = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _lenient(name, keyword) for name, keyword in _KEYWORDS.items()}
)
