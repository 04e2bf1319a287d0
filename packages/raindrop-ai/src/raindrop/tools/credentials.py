"""Take the credentials out of a provider-defined tool's settings."""

import hashlib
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
_COMMON_SEGMENT = r"|/|s|api|mcp|sse|http|stream|messages?|servers?|tools|v\d{1,2}"
_RESOURCE_SCHEMES = ("ui://", "gs://", "s3://", "file://")  # their paths name a resource, and grant nothing
# Query parameters that hold a credential, or change with one as those of a signed URL do.
_SECRET_PARAMETER = r"(?i)key|token|secret|sig|auth|pass|pwd|code|cred|jwt|session|nonce|exp|date|time|^.(k|s?t|se)="
_HIDDEN = re.escape(REDACTED) + "(~[0-9a-f]{4})?"


def redact(value: Any, key: str = "") -> Any:
    """A copy of `value`, found under `key`, with each credential replaced. Schemas in it are left alone."""
    if not value or not isinstance(value, str | dict | list):
        return value
    word = key.lower().replace("_", "").replace("-", "")
    if word.endswith(_ALL_SECRET):
        return _blank(value)
    if isinstance(value, str):
        if word.endswith(_SECRET):
            return REDACTED
        return redact_url(value) if word.endswith(_ADDRESS) else value
    if isinstance(value, list):
        return value if word == "inputexamples" else [redact(item, key) for item in value]
    if word.endswith(("schema", "parameterdefinitions")) or (
        word in ("parameters", "response") and not _KEYWORDS.isdisjoint(value)
    ):
        return value
    holder = word.endswith(_SECRET_VALUE)
    return {name: _blank(item) if holder and name == "value" else redact(item, name) for name, item in value.items()}


def redact_url(url: str) -> str:
    """The URL less its user, its query's values and any segment of a server's path that could be a key.

    So that two servers on one host stay distinct, the first hidden part that names the server is followed by a digest
    of all such parts. It has only 16 bits, since one of them may be a short secret. What is plainly a credential stays
    out of it, so a new token is no change of tools. Redacting a URL twice changes nothing.
    """
    if url.startswith("data:") or not (match := re.fullmatch(_URL, url)):
        return url
    scheme, user, host, path, query = match.groups()
    pieces = [scheme, f"{REDACTED}@" if user else "", host]
    naming: dict[int, str] = {}  # the hidden parts that name the server, by their place in `pieces`

    def hide(text: str, secret: bool) -> None:
        if re.fullmatch(_HIDDEN, text):
            pieces.append(text)
            return
        if not secret and not _looks_generated(text):
            naming[len(pieces)] = text
        pieces.append(REDACTED)

    for segment in re.split("(/)", path):
        if scheme.lower() in _RESOURCE_SCHEMES or re.fullmatch(_COMMON_SEGMENT, segment):
            pieces.append(segment)
        else:
            hide(segment, secret=False)
    for label, value in re.findall(r"([?&#](?:[^=&#]*=)?)([^&#]*)", query):
        pieces.append(label)
        hide(value, secret=not label.endswith("=") or bool(re.search(_SECRET_PARAMETER, label)))
    if naming:
        digest = hashlib.sha256("/".join(naming.values()).encode(errors="surrogatepass")).hexdigest()
        pieces[min(naming)] += f"~{digest[:4]}"
    return "".join(pieces)


def _looks_generated(text: str) -> bool:
    """Whether it holds a long run of mixed characters, as tokens do. Names and UUIDs have none."""
    runs = re.findall(r"[A-Za-z0-9]{16,}", text)
    return any(not (run.isdigit() or (run.isalpha() and run.islower())) for run in runs)


def _blank(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _blank(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_blank(item) for item in value]
    return None if value is None else REDACTED
