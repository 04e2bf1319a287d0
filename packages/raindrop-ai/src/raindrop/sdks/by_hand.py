"""A POST that the program writes by hand, with httpx, httpx2, requests or aiohttp.

Every request of the process passes these seams, so the cheapest tests come first. They leave a request alone while
another seam, or a part of ours, is sending it.
"""

__lazy_modules__ = ["raindrop.formats.shapes"]

import functools
from collections.abc import Callable
from typing import Any

from raindrop.calls.aiohttp_taps import tap_aiohttp
from raindrop.calls.call import ModelCall, may_capture
from raindrop.calls.urllib3_taps import tap_urllib3
from raindrop.context import scopes
from raindrop.context.bindings import bound_to
from raindrop.context.routing import BY_HAND
from raindrop.formats import format_for
from raindrop.formats.shapes import is_model_request
from raindrop.guard import report
from raindrop.patching import Wrapper
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop.records import credentials
from raindrop.sdks import over_httpx, posts

type Begin = Callable[[Any, Any], ModelCall | None]
"""Starts the call, if there is one, from the object whose method sends and that method's first argument."""


def _begin(library: str, client: object, request: Any, path: str, body: object) -> ModelCall | None:
    """Start a call if the POST is to a model.

    Ordinary services have paths such as `/v1/messages`, so the body counts too.
    """
    if not isinstance(body, (bytes, str)) or not may_capture(client) or (wire_format := format_for(path)) is None:
        return None
    if not is_model_request(wire_format, request.url, body):
        return None
    # A wrapped client was asked for by name, and a request inside a framework's model call is known to be one.
    expected = bound_to(client) or ((scope := scopes.current()) and scope.kind == "model")
    heard_as = library if expected else BY_HAND + library
    return posts.begin_post(heard_as, client, request.url, body, headers=request.headers)


def _wrapper(begin: Begin, send: Callable[..., Any], attempt: Callable[..., Any] | None = None) -> Wrapper:
    """`send` makes a call that `begin` has started. `attempt` makes a request that an SDK over httpx is waiting for."""

    def on_send(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs.get("request")
        if (block := posts.current_send()) is not None:
            if attempt and isinstance(block, over_httpx.Exchange) and block.sending(request):
                return attempt(block, wrapped, args, kwargs)
            return wrapped(*args, **kwargs)
        try:  # This costs less than `contained`, and most requests are no model calls.
            call = begin(instance, request)
        except Exception as error:
            call = None
            report("starting a call", error)
        return wrapped(*args, **kwargs) if call is None else send(call, wrapped, args, kwargs)

    return on_send


def _answer_httpx(call: ModelCall, response: Any) -> None:
    call.keep_out(credentials.of_request("", response.request.headers))  # Only now has `auth=` added its header.
    posts.tap_response(call, response)


def _httpx(library: str, requires: str) -> Integration:
    """The integration for httpx or httpx2.

    Its seam is below `send`, since openai buffers otherwise if that is patched.
    """

    def begin(client: Any, request: Any) -> ModelCall | None:
        if request.method != "POST":
            return None
        return _begin(library, client, request, request.url.path, posts.content_of(request))

    send = functools.partial(posts.send, answer=_answer_httpx)
    async_send = functools.partial(posts.async_send, answer=_answer_httpx)
    exchange = over_httpx.Exchange
    return _integration(
        library,
        requires,
        library,
        Seam(library, "Client._send_handling_auth", _wrapper(begin, send, exchange.attempt)),
        Seam(library, "AsyncClient._send_handling_auth", _wrapper(begin, async_send, exchange.async_attempt)),
    )


def _begin_requests(session: Any, request: Any) -> ModelCall | None:
    if not hasattr(request, "body") or request.method != "POST":  # `send` itself refuses one that is not prepared.
        return None
    path = request.url.split("/", 3)[-1]  # `path_url` takes longer than all the rest of this seam.
    return _begin("requests", session, request, path, request.body)


def _answer_requests(call: ModelCall, response: Any) -> None:
    if response._content is not False:  # It has been read, as it is unless the caller asked for a stream.
        call.finish(response.content, status=response.status_code)
    elif hasattr(response.raw, "read_chunked"):
        tap_urllib3(call, response.raw, response.status_code)
    else:  # The program's own adapter may return any file.
        call.finish(status=response.status_code)


def _begin_aiohttp(request: Any, connection: Any) -> ModelCall | None:
    """Start a call for a request of aiohttp. The seam is below the session's middleware, so the body is final."""
    if request.method != "POST":
        return None
    return _begin("aiohttp", request.session, request, request.url.path, getattr(request.body, "_value", None))


async def _send_aiohttp(call: ModelCall, wrapped: Any, args: Any, kwargs: Any) -> Any:
    """`send` only writes the request. The session then calls the response's `start`, which waits for the headers."""
    with posts.Post(call):
        response = await wrapped(*args, **kwargs)

    async def start(*args: Any, **kwargs: Any) -> Any:
        del response.start
        return await posts.async_send(call, response.start, args, kwargs, tap_aiohttp)

    response.start = start
    return response


def _integration(
    library: str, requires: str, clients: str, *seams: Seam, private: Private | None = None
) -> Integration:
    """`clients` is the module of the classes that `wrap` takes."""
    return Integration(
        name=library,
        distribution=library,
        module=library,
        requires=requires,
        capture="exact, for a hand-written POST",
        seams=seams,
        private=[private] if private else [],
        senders=posts.senders(clients),
    )


_send_requests = functools.partial(posts.send, answer=_answer_requests)

INTEGRATIONS = [
    _httpx("httpx", "0.27"),
    _httpx("httpx2", "2.18"),
    _integration(
        "requests",
        "2.31",
        "requests.sessions",
        Seam("requests.sessions", "Session.send", _wrapper(_begin_requests, _send_requests)),
        private=Private("requests.models", "_content"),
    ),
    _integration(
        "aiohttp",
        "3.13",
        "aiohttp.client",
        Seam("aiohttp.client_reqrep", "ClientRequest.send", _wrapper(_begin_aiohttp, _send_aiohttp)),
        private=Private("aiohttp.payload", "_value"),
    ),
]
raindrop_integration = hookimpl(lambda: INTEGRATIONS)
