"""JSON in and out. msgspec does the work; it refuses lone surrogates and NaN, which SDKs do send."""

import json
import re
from typing import Any

import msgspec

Json = dict[str, Any]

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


def present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if type(item) is dict] if type(value) is list else []


def _builtin(value: Any) -> Any:
    return loads(value) if isinstance(value, msgspec.Raw) else msgspec.to_builtins(value)
