"""Take the credentials out of a provider-defined tool's settings."""

import re
from typing import Any

from raindrop.tools.model import REDACTED

# Keys are compared in lower case, without `_` and `-`.
_SECRET = ("authorization", "token", "secret", "password", "apikey", "apikeystring", "accesskey", "privatekey")
_ALL_SECRET = ("headers", "env", "cookies", "credentials")
_SECRET_VALUE = ("authorization", "secrets")  # an object, or a list of them, with the secret under `value`
_ADDRESS = ("url", "uri", "endpoint")
# `parameters` is a schema in most tools, and settings in OpenRouter's.
_KEYWORDS = frozenset(("type", "properties", "$ref", "$defs", "anyOf", "oneOf", "allOf"))

_URL = r"(?s)([a-zA-Z][\w+.-]*://|)([^/?#]*@)?([^/?#]*)([^?#]*)(.*)"
# A short key looks like any name, so a server's path keeps only the words that servers have in common.
_COMMON_SEGMENT = r"|s|api|mcp|sse|http|stream|messages?|servers?|tools|v\d{1,2}"


def redact(value: Any, key: str = "") -> Any:
    """A copy of `value`, found under `key`, with each credential replaced. Schemas in it are left alone."""
    if not value or not isinstance(value, str | dict | list):
        return value
    word = key.lower().replace("_", "").replace("-", "")
    if word.endswith(_ALL_SECRET):
        return _blank(value)
    if isinstance(value, str):
        return REDACTED if word.endswith(_SECRET) else redact_url(value) if word.endswith(_ADDRESS) else value
    if isinstance(value, list):
        return value if word == "inputexamples" else [redact(item, key) for item in value]
    if word.endswith(("schema", "parameterdefinitions")) or (
        word in ("parameters", "response") and not _KEYWORDS.isdisjoint(value)
    ):
        return value
    holder = word.endswith(_SECRET_VALUE)
    return {name: _blank(item) if holder and name == "value" else redact(item, name) for name, item in value.items()}


def redact_url(url: str) -> str:
    """The URL less its user, its query's values and any segment of a server's path that could be a key."""
    if url.startswith("data:") or not (match := re.fullmatch(_URL, url)):
        return url
    scheme, user, host, path, rest = match.groups()
    if scheme.lower() not in ("ui://", "gs://", "s3://", "file://"):  # these name a resource, and grant nothing
        path = "/".join(each if re.fullmatch(_COMMON_SEGMENT, each) else REDACTED for each in path.split("/"))
    rest = re.sub(r"([?&#](?:[^=&#]*=)?)[^&#]*", rf"\1{REDACTED}", rest)
    return f"{scheme}{REDACTED + '@' if user else ''}{host}{path}{rest}"


def _blank(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _blank(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_blank(item) for item in value]
    return None if value is None else REDACTED
