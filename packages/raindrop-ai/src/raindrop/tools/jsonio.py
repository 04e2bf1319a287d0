"""JSON in and out. msgspec does the work; it refuses lone surrogates and NaN, which SDKs do send."""

import json
import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

import msgspec

# These are the ones that an integration may use.
__all__ = ["Json", "dumps", "loads"]

Json = dict[str, Any]

MAX_DEPTH = 200

_CONTAINERS = (dict, list)
_SURROGATE = re.compile("[\ud800-\udfff]")
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def loads(data: bytes | str | msgspec.Raw) -> Any:
    """Parse JSON; raises `ValueError` if it is none."""
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(data if isinstance(data, str) else bytes(data))


def dumps(value: Any) -> str:
    """Compact JSON that always encodes as UTF-8: lone surrogates are escaped, other text stays readable."""
    try:
        return _encode(value).decode()
    except UnicodeEncodeError:
        plain = json.loads(json.dumps(value, default=_builtin), parse_constant=lambda _: None)
        return encodable(json.dumps(plain, ensure_ascii=False, separators=(",", ":")))


def encode(value: Any) -> bytes:
    """`dumps`, as UTF-8."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return dumps(value).encode()


def encodable(text: str) -> str:
    """The text with each lone surrogate spelled as its escape."""
    return text if text.isascii() else _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def without_surrogates(value: Any) -> Any:
    """A copy for libraries that take only valid Unicode."""
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if type(item) is dict] if type(value) is list else []


def plain_copy(value: Any) -> Any:
    """A copy as plain JSON values. Text that holds JSON, as span attributes do, is parsed.

    Raises `RecursionError` past `MAX_DEPTH` levels, so that code which walks the copy need not guard itself.
    """
    if isinstance(value, bytes) or (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        value = loads(value)
    try:
        text = dumps(value)
    except TypeError:
        text = dumps(msgspec.to_builtins(value, enc_hook=_from_object))
    copy = loads(text)
    if type(copy) in _CONTAINERS and text.count("{") + text.count("[") > MAX_DEPTH and _depth(copy) > MAX_DEPTH:
        raise RecursionError
    return copy


def _depth(value: Any) -> int:
    """Counted a level at a time, which is several times faster than a call for each value."""
    depth, level = 0, [value]
    while level:
        depth += 1
        children = chain.from_iterable(each.values() if type(each) is dict else each for each in level)
        level = [child for child in children if type(child) in _CONTAINERS]
    return depth


def _from_object(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(value, str):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


def _builtin(value: Any) -> Any:
    return loads(value) if isinstance(value, msgspec.Raw) else msgspec.to_builtins(value)
