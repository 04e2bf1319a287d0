"""A destination's address and headers, and what its answers mean for a queue."""

__lazy_modules__ = ["email.utils"]

import os
import re
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from raindrop import __version__
from raindrop.export.failures import Refused, Retry, TooLarge
from raindrop.export.queues import loading
from raindrop.guard import log

if TYPE_CHECKING:
    from raindrop.export.transport import Answer, Transport

RAINDROP = "https://api.raindrop.ai/v1/"

_TEMPORARY_STATUSES = frozenset({408, 429, 502, 503, 504})
_SERVER_ERROR_PATIENCE = 300  # With any other 5xx, the batch itself may be the cause.
_LONGEST_RETRY_AFTER = 300
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t\x20-\x7e]*", re.ASCII)
_SLUG = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


def address(url: str, setting: str = "endpoint") -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in parts.geturl():
            return parts
    raise ValueError(f"{setting} must be a URL such as http://localhost:4318 or https://host/prefix/v1/")


def base_address(endpoint: str | None) -> SplitResult:
    """The address that `traces` and `events/track` follow, from an origin, a prefix, a `/v1/` or a traces URL."""
    parts = address(endpoint or RAINDROP)
    path = parts.path.rstrip("/")
    base = path.removesuffix("/traces") if path.endswith(("/traces", "/v1")) else path + "/v1"
    return parts._replace(path=base + "/")


def account_headers(api_key: str | None, project_id: str | None) -> dict[str, str]:
    """The headers that name an account and a project.

    A misspelt project is refused, since without its header the data would land in the account's default project.
    """
    if project_id and not _SLUG.fullmatch(project_id):
        raise ValueError(f"project_id {project_id!r} is not a slug: 1 to 63 lower-case letters, digits or inner dashes")
    headers = {"authorization": f"Bearer {api_key.strip()}"} if api_key else {}
    return {**headers, "x-raindrop-project-id": project_id} if project_id else headers


class Connection:
    """A destination over HTTP, for the use of one queue. Nothing is opened before the first `post`."""

    def __init__(self, url: SplitResult, headers: Mapping[str, str], *, timeout: float, **tls_files: str) -> None:
        """`tls_files` may name a `certificate` to trust, a `client_certificate` and its `client_key`."""
        self.name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._url = url
        self._timeout = timeout
        self._tls_files = tls_files
        self._headers = {"user-agent": f"raindrop-python/{__version__}"}
        for name, value in headers.items():
            if not _HEADER.fullmatch(f"{name}:{value}"):
                raise ValueError(f"the header {name!r} holds a line break or another character that HTTP forbids")
            self._headers[name.lower()] = str(value)
        self._transport: Transport | None = None
        self._opened_by = (0, 0)

    def post(self, body: bytes, path: str = "") -> bytes:
        """The body of a successful answer. For any other outcome, it raises what a queue should do."""
        answer = self._exchange(body, path)
        status = answer.status
        reason = f"HTTP {answer.status}"
        if status < 300:
            return answer.body
        if status in _TEMPORARY_STATUSES:
            raise Retry(reason, _seconds_from_now(answer.retry_after))
        if status >= 500:
            raise Retry(reason, _seconds_from_now(answer.retry_after), _SERVER_ERROR_PATIENCE)
        # The OpenTelemetry Collector answers 400 where others answer 413.
        if status == 413 or (status == 400 and b"too large" in answer.body):
            raise TooLarge(f"{reason}, too large")
        if status in (400, 422):
            raise Refused(reason)
        hint = "check the key or headers" if status in (401, 403) else "check the endpoint"
        raise Refused(f"{reason}; {hint}")

    def _exchange(self, body: bytes, path: str) -> "Answer":
        target = (self._url.path + path or "/") + (f"?{self._url.query}" if self._url.query else "")
        transport = self._transport
        self._transport = None
        try:
            if transport is None or self._opened_by != _socket_owner():
                # urllib3 is slow to import, and Python 3.13 ignores `__lazy_modules__`. The import must also happen
                # under this lock, which a fork waits for.
                with loading:
                    from raindrop.export.transport import Transport

                    transport = Transport(self._url, self._timeout, self._tls_files)
                self._opened_by = _socket_owner()
            answer = transport.post(target, body, self._headers)
        except Exception as error:
            # Whatever went wrong, the batch is not to blame. The next attempt starts with a new transport.
            if transport:
                transport.close()
            if isinstance(error, Retry):
                raise
            log.debug("raindrop: a request to %s failed", self.name, exc_info=True)
            raise Retry(_describe(error)) from error
        self._transport = transport
        return answer


def _socket_owner() -> tuple[int, int]:
    """Who may use a socket opened now. A forked child may not, and under gevent neither may another thread."""
    return os.getpid(), threading.get_native_id() if "gevent" in sys.modules else 0


def _describe(error: BaseException) -> str:
    """Why a request failed, in the operating system's words if it has any.

    urllib3's may quote a secret in the address.
    """
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror
        cause = cause.__cause__ or cause.__context__
    return type(error).__name__


def _seconds_from_now(retry_after: str) -> float:
    """`Retry-After` holds either seconds or a date."""
    value = retry_after.strip()
    try:
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0
    return min(seconds, _LONGEST_RETRY_AFTER)
