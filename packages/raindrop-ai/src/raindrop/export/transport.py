"""Posting with urllib3, out of sight of the libraries that record or fake HTTP in a program's tests.

urllib3 and `ssl` are slow to import, so this module is first imported by a queue's thread.
"""

import encodings.idna  # noqa: F401 (Or the first look-up of a host would import it, while a fork may be under way.)
import os
import socket
import ssl
import urllib.request
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

import certifi
import urllib3

from raindrop.export.failures import Blocked

_MAX_ANSWER_BYTES = 64 << 10
_MOCKING_LIBRARIES = frozenset({"httpretty", "mocket", "pook", "vcr"})


class Answer(NamedTuple):
    status: int
    retry_after: str
    body: bytes


class Transport:
    """One kept-alive connection to the host of `url`. After any error, close it and make another."""

    def __init__(self, url: SplitResult, timeout: float, tls_files: Mapping[str, str]) -> None:
        _raise_if_faked(socket.socket)
        self._login = _login(url, "basic_auth")
        self._origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        tls = _tls(tls_files) if url.scheme == "https" else None
        if proxy := _proxy_for(url):
            login = _login(proxy, "proxy_basic_auth")
            self._pools: urllib3.PoolManager = urllib3.ProxyManager(
                proxy.geturl(), proxy_headers=login, timeout=timeout, ssl_context=tls
            )
        else:
            self._pools = urllib3.PoolManager(timeout=timeout, ssl_context=tls)
        # Inside a cassette, vcrpy gives every pool a connection class that records, unless the pool has its own.
        # It also answers for the module's attributes, but leaves the real classes in the module's dictionary.
        self._pool = self._pools.connection_from_url(self._origin)
        name = "HTTPSConnection" if self._pool.scheme == "https" else "HTTPConnection"
        self._pool.ConnectionCls = vars(urllib3.connection)[name]

    def post(self, target: str, body: bytes, headers: Mapping[str, str]) -> Answer:
        _raise_if_faked(socket.socket, self._pool.ConnectionCls, self._pool.urlopen)
        response = self._pools.urlopen(
            "POST",
            self._origin + target,
            body=body,
            headers={**self._login, **headers},
            retries=False,  # The queue retries.
            redirect=False,  # A redirect would take the credentials along.
            preload_content=False,
        )
        connection = response.connection  # The response lets go of it once it has been read to the end.
        answer = response.read(_MAX_ANSWER_BYTES)
        if connection and (response.status >= 300 or len(answer) == _MAX_ANSWER_BYTES):
            connection.close()  # Part of the request or of the answer may be unread, so the connection is spoilt.
        response.release_conn()
        return Answer(response.status, response.headers.get("retry-after", ""), answer)

    def close(self) -> None:
        self._pool.close()


def _raise_if_faked(*parts: object) -> None:
    """Raise `Blocked` if a mocking library has replaced one of these parts, so that the upload waits."""
    for part in parts:
        if (library := str(getattr(part, "__module__", "")).partition(".")[0]) in _MOCKING_LIBRARIES:
            raise Blocked(f"{library} is faking the network")


def _proxy_for(url: SplitResult) -> SplitResult | None:
    port = url.port or (443 if url.scheme == "https" else 80)
    setting = urllib.request.getproxies().get(url.scheme)
    if not setting or urllib.request.proxy_bypass(f"{url.hostname}:{port}"):
        return None
    return urlsplit(setting if "://" in setting else f"http://{setting}")


def _login(url: SplitResult, kind: str) -> dict[str, str]:
    """The header for a user and a password that are written into an address."""
    if not url.username:
        return {}
    secret = unquote(f"{url.username}:{url.password or ''}")
    # urllib3 encodes the text as Latin-1, and servers expect UTF-8.
    headers = urllib3.make_headers(**{kind: secret.encode().decode("latin-1")})  # type: ignore[arg-type]
    return {name.lower(): value for name, value in headers.items()}


def _tls(files: Mapping[str, str]) -> ssl.SSLContext:
    authority = files.get("certificate") or os.environ.get("REQUESTS_CA_BUNDLE")
    tls = ssl.create_default_context(cafile=authority)
    if not authority:
        tls.load_verify_locations(certifi.where())  # Some builds of Python trust nothing by themselves.
    if own := files.get("client_certificate"):
        tls.load_cert_chain(own, files.get("client_key"))
    return tls
