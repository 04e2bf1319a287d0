"""The credentials of a request, and keeping them out of what is recorded.

A provider may quote the key that it refuses, an HTTP library quotes a header that it cannot send, and an agent that has
read its own environment sends the key back in a tool's result.
"""

import base64
import functools
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from msgspec.structs import replace

from raindrop.records.record import SpanRecord
from raindrop.tools.model import REDACTED

SHORTEST_IN_ERRORS = 6
SHORTEST_IN_CONTENT = 16
"""A shorter key is a placeholder, such as "not-needed", and a prompt may hold the same words by chance."""

_NAME = re.compile(
    r"(auth|authorization|token|secret|password|sig|signature|(^|api|access|subscription|virtual)[-_]?key)$", re.I
)
_WORD = re.compile(r"[!-~]+")  # A stray line break is escaped where the key is quoted, so it is no part of the key.
_AWS_KEY_ID = re.compile(r"Credential=([^/]+)")
_MAX_CAUSES = 8


def of_request(url: str, headers: Mapping[str, Any] | None) -> tuple[str, ...]:
    found = [word for name, value in (headers or {}).items() if _is_credential(name) for word in _in_header(value)]
    if "?" in url or "@" in url:
        found += _in_url(url)
    return tuple(key for key in found if len(key) >= SHORTEST_IN_ERRORS)


def of_error(error: object) -> tuple[str, ...]:
    """The credentials of the request that an error is about.

    HTTP libraries and SDKs attach it to an error or its cause.
    """
    found: tuple[str, ...] = ()
    for _ in range(_MAX_CAUSES):
        if not isinstance(error, BaseException):
            break
        for holder in (error, getattr(error, "response", None)):
            with suppress(Exception):  # Most errors have no request, and httpx's raise if theirs was never set.
                request = getattr(holder, "request", None) or holder.request_info  # type: ignore[union-attr]
                found += of_request(str(request.url), request.headers)
        error = error.__cause__ or error.__context__
    return found


def remove(keys: Collection[str], text: str, shortest: int = SHORTEST_IN_CONTENT) -> str:
    for key in sorted(keys, key=len, reverse=True):  # One key may be part of another.
        if len(key) >= shortest:
            text = text.replace(key, REDACTED)
    return text


def remove_from_record(keys: Collection[str], record: SpanRecord) -> SpanRecord:
    """The same record if it holds none of the keys. Its error text has already been through `Privacy.error_text`."""
    for key in sorted(keys, key=len, reverse=True):
        if len(key) < SHORTEST_IN_CONTENT:
            break
        holding = [name for name, value in record.attributes.items() if type(value) is str and key in value]
        if holding:
            cleaned = {name: record.attributes[name].replace(key, REDACTED) for name in holding}
            record = replace(record, attributes=record.attributes | cleaned)
        if record.body and (encoded := key.encode(errors="replace")) in record.body:
            record = replace(record, body=record.body.replace(encoded, REDACTED.encode()))
    return record


@functools.lru_cache(maxsize=256)
def _is_credential(name: str) -> bool:
    return _NAME.search(name) is not None


def _in_header(value: object) -> list[str]:
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    words: list[str] = _WORD.findall(text)
    scheme = words[0].lower() if len(words) > 1 else ""
    if scheme.startswith("aws4-"):  # The rest is a signature, which is of no use for another request.
        return _AWS_KEY_ID.findall(text)
    if scheme == "basic":
        with suppress(ValueError):
            words.append(base64.b64decode(words[1]).decode().partition(":")[2])
    return words[1:] if scheme in ("bearer", "basic", "token", "api-key", "key") else words


def _in_url(url: str) -> Iterator[str]:
    """The secrets in a URL, each both decoded and percent-encoded, since an error may quote either."""
    address = urlsplit(url)
    secrets = [value for name, value in parse_qsl(address.query) if _is_credential(name)]
    for secret in (*secrets, unquote(address.password or "")):
        yield secret
        yield quote(secret, safe="")
