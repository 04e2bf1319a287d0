"""Passing a request to its upstream and the answer back, byte for byte and as they arrive."""

import asyncio
import base64
import functools
import os
import ssl
from collections.abc import Iterable
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from aiohttp import web
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from raindrop.context.routing import Route
from raindrop.context.scopes import Scope
from raindrop.formats import format_for
from raindrop.sdks.posts import Handled
from raindrop_playground.loopback import is_loopback, refusal
from raindrop_playground.proxy.recording import MAX_CALL_BYTES, Exchange
from raindrop_playground.proxy.retries import Retries
from raindrop_playground.proxy.upstreams import Upstream

CONNECT_SECONDS = 30

# These describe one connection, not the message. Our own server answers `Expect`.
_OF_ONE_HOP = frozenset(
    {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
    | {"proxy-authenticate", "proxy-authorization", "proxy-connection"}
)
_LACKING = web.ResponseKey("lacking", list[str])


class UpstreamError(Exception):
    """Worded by us: aiohttp's own messages quote the URL, whose query may hold a key."""


class Relay:
    def __init__(self, upstreams: Iterable[Upstream], route: Route, scope: Scope) -> None:
        self._upstreams = {upstream.name: upstream for upstream in upstreams}
        self._route, self._scope, self._retries = route, scope, Retries()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),  # how long to wait after that is the client's
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            auto_decompress=False,
            max_field_size=2**16,
        )

    async def close(self) -> None:
        await self._session.close()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        headers = request.headers
        if reason := refusal(headers.get("host"), headers.get("origin")):
            return _refuse(403, reason)
        path, _, query = request.raw_path.partition("?")
        upstream = self._upstreams.get(path[1:].partition("/")[0])
        if not upstream or not (url := upstream.target(path, query)):
            prefixes = ", ".join(each.prefix for each in self._upstreams.values())
            return _refuse(404, f"only paths under {prefixes} are forwarded")
        if headers.get("upgrade", "").lower() == "websocket":
            return _refuse(426, "WebSockets are not forwarded; have the client use HTTP")
        if headers.get("authorization", "").startswith("AWS4-"):
            return _refuse(400, "a request signed for AWS cannot be forwarded, since its signature covers the host")

        # A gateway for Anthropic need not have /v1 in its path.
        route = "/v1/messages" if path == f"{upstream.prefix}/messages" else url.raw_path
        exchange = None
        if request.method == "POST" and (wire_format := format_for(route)):
            try:
                exchange = Exchange(upstream, url, wire_format, headers, await request.read())
            except web.HTTPRequestEntityTooLarge:
                return _refuse(413, f"a model call may be at most {MAX_CALL_BYTES // 2**20} MiB")

        failure: BaseException | None = None
        try:
            return await self._forward(request, upstream, url, exchange)
        except UpstreamError as error:
            failure = error
            if not request.writer.output_size:
                return _refuse(502, str(error))
            if request.transport:
                request.transport.close()  # with no last chunk, so that the client sees the break as well
            return web.Response()
        except (asyncio.CancelledError, ConnectionError):  # the client has hung up
            failure = asyncio.CancelledError()
            raise
        finally:
            if exchange:
                exchange.record(self._route, self._scope, self._retries, failure)

    async def _forward(
        self, request: web.BaseRequest, upstream: Upstream, url: URL, exchange: Exchange | None
    ) -> web.StreamResponse:
        headers = _end_to_end(request.headers)
        if upstream.url.user or upstream.url.password:
            login = f"{upstream.url.user or ''}:{upstream.url.password or ''}"
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        try:
            with Handled():  # The exchange records this call, even if the proxy itself runs under `raindrop run`.
                answer = await self._session.request(
                    request.method,
                    url,
                    headers=headers,
                    data=exchange.body if exchange else request.content if request.body_exists else None,
                    allow_redirects=False,
                    proxy=_network_proxy(upstream),
                    ssl=_tls() if url.scheme == "https" else True,
                )
        except (aiohttp.ClientError, OSError) as error:
            raise UpstreamError(f"no answer from {upstream.name} at {upstream.origin}: {_cause(error)}") from None

        async with answer:  # leaving early closes the upstream's connection
            if exchange:
                exchange.status, exchange.answer_headers = answer.status, answer.headers
            response = web.StreamResponse(
                status=answer.status, reason=answer.reason, headers=_end_to_end(answer.headers)
            )
            response[_LACKING] = [name for name in ("Content-Type", "Date", "Server") if name not in response.headers]
            await response.prepare(request)
            while True:
                try:
                    chunk = await answer.content.readany()
                except (aiohttp.ClientError, OSError):
                    raise UpstreamError(f"{upstream.name} at {upstream.origin} broke off its answer") from None
                if exchange:
                    exchange.chunks.append(chunk)
                if answer.content.at_eof():
                    await response.write_eof(chunk)
                    return response
                await response.write(chunk)


async def take_back_added_headers(request: web.Request, response: web.StreamResponse) -> None:
    """aiohttp adds these to an answer that lacks them, and the client must get the upstream's own."""
    for name in response.get(_LACKING, ()):
        response.headers.popall(name, None)


def _end_to_end(headers: MultiMapping[str]) -> CIMultiDict[str]:
    dropped = _OF_ONE_HOP.union(map(str.strip, headers.get("connection", "").lower().split(",")))
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def _refuse(status: int, reason: str) -> web.Response:
    """In a shape whose message the providers' SDKs show."""
    error = {"type": "raindrop_proxy_error", "message": f"raindrop proxy: {reason}"}
    return web.json_response({"type": "error", "error": error}, status=status)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted (SSL_CERT_FILE names the authorities to trust)"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return type(error).__name__


@functools.cache
def _network_proxy(upstream: Upstream) -> str | None:
    """HTTPS_PROXY and its kin. aiohttp's `trust_env` would add credentials from .netrc too."""
    url, proxies = upstream.url, getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(url.host or "") or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@functools.cache
def _tls() -> ssl.SSLContext:
    context = ssl.create_default_context()
    if not os.environ.get("SSL_CERT_FILE"):
        context.load_verify_locations(certifi.where())  # some builds of Python trust nothing by themselves
    return context
