"""One kept-alive connection to a destination, and what its answers mean for a queue.

This is `http.client` because OpenTelemetry's transport loads `requests`, which alone is over our start-up budget.
"""

import base64
import os
import re
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

from raindrop import __version__
from raindrop.export.batch import Refused, Retry, TooLarge, loading

if TYPE_CHECKING:
    from http.client import HTTPConnection, HTTPResponse

RAINDROP = "https://api.raindrop.ai/v1/"

_PASSING = frozenset({408, 429, 502, 503, 504})
_PATIENCE = 300  # with another 5xx, which the batch itself may be causing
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
    """A misspelt project is refused: without its header, data would land in the account's default project."""
    if project_id and not _SLUG.fullmatch(project_id):
        raise ValueError(f"project_id {project_id!r} is not a slug: 1 to 63 lower-case letters, digits or inner dashes")
    headers = {"authorization": f"Bearer {api_key.strip()}"} if api_key else {}
    return {**headers, "x-raindrop-project-id": project_id} if project_id else headers


class Connection:
    """Used by one queue. It follows no redirect, which would take the credentials along."""

    def __init__(self, url: SplitResult, headers: Mapping[str, str], *, timeout: float, **tls_files: str) -> None:
        """`tls_files` may name a `certificate` to trust, a `client_certificate` and its `client_key`."""
        self.name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._url, self._timeout, self._tls_files = url, timeout, tls_files
        self._headers = {"user-agent": f"raindrop-python/{__version__}", **_basic("authorization", url)}
        for name, value in headers.items():
            if not _HEADER.fullmatch(f"{name}:{value}"):
                raise ValueError(f"the header {name!r} holds a line break or another character that HTTP forbids")
            self._headers[name.lower()] = str(value)
        self._http: HTTPConnection | None = None
        self._pid, self._origin = 0, ""

    def post(self, body: bytes, path: str = "") -> bytes:
        """The body of a successful answer; otherwise it raises what a queue should do."""
        with loading:
            from http.client import HTTPException
        try:
            if self._http is None or self._pid != os.getpid():
                with loading:
                    self._http, self._pid = self._connect(), os.getpid()
                weakref.finalize(self, self._http.close).atexit = False
            reused = self._http.sock is not None
            try:
                response, answer = self._exchange(self._http, body, path)
            except (OSError, HTTPException) as error:
                if not reused or isinstance(error, TimeoutError):
                    raise
                response, answer = self._exchange(self._http, body, path)  # the server had closed an idle connection
        except (OSError, HTTPException) as error:
            raise Retry(getattr(error, "strerror", None) or type(error).__name__) from error

        status, reason = response.status, f"HTTP {response.status}"
        if status < 300:
            return answer
        if status in _PASSING:
            raise Retry(reason, _retry_after(response))
        if status >= 500:
            raise Retry(reason, _retry_after(response), _PATIENCE)
        if status == 413 or (status == 400 and b"too large" in answer):  # the second is the OpenTelemetry Collector's
            raise TooLarge(reason + ", too large")
        hint = "check the key or headers" if status in (401, 403) else "check the endpoint"
        raise Refused(reason if status in (400, 422) else f"{reason}; {hint}")

    def _exchange(self, http: "HTTPConnection", body: bytes, path: str) -> tuple["HTTPResponse", bytes]:
        target = self._origin + ((self._url.path + path) or "/") + (f"?{self._url.query}" if self._url.query else "")
        try:
            if http.sock is None:
                http.connect()
            with suppress(BrokenPipeError, ConnectionResetError):  # a server may answer 413 without reading on
                http.request("POST", target, body, self._headers)
            response = http.getresponse()
            answer = response.read(1 << 16)
        except BaseException:
            http.close()
            raise
        if response.status >= 300 or not response.isclosed():
            response.close()
            http.close()
        return response, answer

    def _connect(self) -> "HTTPConnection":
        import encodings.idna  # noqa: F401 (or the first look-up of a host would import it, outside `loading`)
        import ssl
        from http.client import HTTPConnection, HTTPSConnection
        from urllib.request import getproxies, proxy_bypass

        url, host = self._url, self._url.hostname or ""
        port = url.port or (443 if url.scheme == "https" else 80)
        setting = None if proxy_bypass(f"{host}:{port}") else getproxies().get(url.scheme)
        proxy = urlsplit(setting if "://" in setting else f"http://{setting}") if setting else None
        peer = (proxy.hostname or "", proxy.port or 80) if proxy else (host, port)
        if url.scheme == "http":
            if proxy:
                self._origin = self.name
                self._headers.update(_basic("proxy-authorization", proxy))
            return HTTPConnection(*peer, timeout=self._timeout)

        authority = self._tls_files.get("certificate") or os.environ.get("REQUESTS_CA_BUNDLE")
        tls = ssl.create_default_context(cafile=authority)
        if not authority:
            import certifi

            tls.load_verify_locations(certifi.where())  # some builds of Python trust nothing by themselves
        if own := self._tls_files.get("client_certificate"):
            tls.load_cert_chain(own, self._tls_files.get("client_key"))
        http = HTTPSConnection(*peer, timeout=self._timeout, context=tls)
        if proxy:
            http.set_tunnel(host, port, _basic("proxy-authorization", proxy))
        return http


def _basic(header: str, url: SplitResult) -> dict[str, str]:
    secret = unquote(f"{url.username}:{url.password or ''}").encode()
    return {header: "Basic " + base64.b64encode(secret).decode()} if url.username else {}


def _retry_after(response: "HTTPResponse") -> float:
    from email.utils import parsedate_to_datetime

    value = response.getheader("retry-after", "").strip()
    try:
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0
    return min(seconds, _LONGEST_RETRY_AFTER)
