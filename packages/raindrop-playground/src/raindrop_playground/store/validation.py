"""JSON Schema validation for schemas as people really write them: a keyword that makes no sense is passed over."""

import functools
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, ValidationError, validators
from referencing import Registry

Keyword = Callable[[Any, Any, Any, Any], Any]

_STANDARD: dict[str, Keyword] = {**Draft7Validator.VALIDATORS, **Draft202012Validator.VALIDATORS}
_TYPE_NAMES = {"dict": "object", "float": "number", "int": "integer", "str": "string", "bool": "boolean"}
_TYPE_NAMES |= {"list": "array", "tuple": "array"}


def validator(schema: dict[str, Any]) -> Callable[[Any], Iterator[ValidationError]]:
    # With a registry of our own, a `$ref` to an address is unresolvable rather than fetched.
    check: Callable[[Any], Iterator[ValidationError]] = _Lenient(_one_draft(schema), registry=Registry()).iter_errors
    return check


def _one_draft(value: Any) -> Any:
    """A `$schema` would switch to that draft's strict validator."""
    if isinstance(value, list):
        return [_one_draft(item) for item in value]
    if isinstance(value, dict):
        return {key: _one_draft(item) for key, item in value.items() if not (key == "$schema" and type(item) is str)}
    return value


def _type(checker: Any, types: Any, instance: Any, schema: Any) -> Any:
    spelled = [name.lower() for name in (types if isinstance(types, list) else [types])]
    known = [_TYPE_NAMES.get(name, name) for name in spelled] + ["null"] * (schema.get("nullable") is True)
    return _STANDARD["type"](checker, known, instance, schema) if known else ()


def _items(checker: Any, items: Any, instance: Any, schema: Any) -> Any:
    return _STANDARD["prefixItems" if isinstance(items, list) else "items"](checker, items, instance, schema)


def _multiple_of(checker: Any, step: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """In decimal, where 19.99 is a multiple of 0.01."""
    if checker.is_type(instance, "number") and Decimal(str(instance)) % Decimal(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")


def _pattern(checker: Any, pattern: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _matcher(pattern)(instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


@functools.lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Rust's engine takes linear time. This runs in the recorded program, which `re` could stall for ever."""
    from pydantic_core import SchemaValidator, core_schema

    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python


def _lenient(name: str, keyword: Keyword) -> Keyword:
    def check(checker: Any, value: Any, instance: Any, schema: Any) -> list[ValidationError]:
        if name in ("required", "enum") and not isinstance(value, list):
            return []
        if name.startswith("exclusiveM") and isinstance(value, bool):  # draft 4 qualifies the plain bound
            value = schema.get(name.removeprefix("exclusive").lower()) if value else None
        try:
            return list(keyword(checker, value, instance, schema) or ())
        except RecursionError:
            raise  # a loop of references: give up on the whole, or each level would try again
        except Exception:
            return []

    return check


_KEYWORDS = {**_STANDARD, "type": _type, "items": _items, "multipleOf": _multiple_of, "pattern": _pattern}
_Lenient: Any = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {name: _lenient(name, keyword) for name, keyword in _KEYWORDS.items()}
)
