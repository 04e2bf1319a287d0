"""For seams, ours and integrations': from a POST and its answer to a model call."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, Self
from urllib.parse import urlsplit

from opentelemetry import context

from raindrop.calls.call import ModelCall, begin_call, may_capture
from raindrop.calls.httpx_taps import content_of, tap_response
from raindrop.calls.taps import Tap
from raindrop.formats import format_for, maker_of
from raindrop.formats.model import Format
from raindrop.guard import contained
from raindrop.patching import Wrapper
from raindrop.tools.jsonio import encode

__all__ = [
    "Handled",
    "Post",
    "Sending",
    "Tap",
    "as_bytes",
    "async_send",
    "async_wrapper",
    "begin_post",
    "content_of",
    "current_send",
    "fail",
    "format_at",
    "may_capture",
    "send",
    "senders",
    "tap_response",
    "wrapper",
]

type Begin = Callable[[Any, Any, Any], ModelCall | None]
"""Starts the call, if there is one to capture, from a wrapper's `instance`, `args` and `kwargs`."""

type Answer = Callable[[ModelCall, Any], None]
"""Ends the call with what the wrapped method returned, or taps that."""


_SEND: ContextVar["Handled | None"] = ContextVar("raindrop.send", default=None)


class Handled:
    """A `with` block whose requests are not taken for hand-written ones: they are recorded elsewhere, or not wanted."""

    active = False  # A task that is started in the block inherits it, and may outlive it.

    def __enter__(self) -> Self:
        self.active = True
        self._around = _SEND.get()
        _SEND.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.active = False
        if not isinstance(error, GeneratorExit):  # The collector closes a dropped coroutine in another context.
            _SEND.set(self._around)


def current_send() -> Handled | None:
    """The block that this point is in, if any."""
    send = _SEND.get()
    return send if send is not None and send.active else None


class Sending(Handled):
    """A `with` block around a send. Once told of the call, it makes an HTTP library's span a child of the call's."""

    def __enter__(self) -> Self:
        # Detaching this puts the caller's context back, whatever we and the SDK attach and detach in between.
        self._outside = context.attach(context.get_current())
        return super().__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        super().__exit__(kind, error, traceback)
        if not isinstance(error, GeneratorExit):
            context.detach(self._outside)

    def within(self, call: ModelCall) -> None:
        """Make the call's span current until the block ends."""
        if (inside := call.span.as_context()) is not None:
            context.attach(inside)


def begin_post(
    integration: str,
    client: object,
    url: object,
    body: Any,
    provider: str = "",
    headers: Mapping[str, Any] | None = None,
) -> ModelCall | None:
    """Start a call if `url` is a model's. `body` is bytes, text, or the data that the SDK will serialise.

    Pass the request's `headers`, so that its credentials are kept out of all that is recorded.
    """
    if not may_capture(client):
        return None
    address = str(url)
    if (wire_format := format_at(address)) is None:
        return None
    if call := begin_call(integration, client, wire_format, provider or maker_of(wire_format)):
        with contained("reading a request"):
            call.sending(as_bytes(body), address, headers)
    return call


def format_at(url: str) -> Format | None:
    """The format of a POST to this URL; None if that runs no model."""
    return format_for(urlsplit(url).path)


def as_bytes(body: Any) -> bytes:
    if isinstance(body, bytes):
        return body
    return body.encode() if isinstance(body, str) else encode(body)


def senders(module: str | tuple[str, ...], path: str = "") -> Callable[[Any], list[Any]]:
    """Make an `Integration.senders` for the clients whose class comes from `module`.

    The seam sees such a client's attribute `path`, or the client itself if no path is given.
    """
    modules = (module,) if isinstance(module, str) else module

    def find(client: Any) -> list[Any]:
        if not any(each.__module__ in modules for each in type(client).__mro__):
            return []
        return [attrgetter(path)(client) if path else client]

    return find


def wrapper(begin: Begin, answer: Answer = tap_response) -> Wrapper:
    """A wrapt wrapper for a method that sends a request and returns its response."""

    def on_send(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if (call := _begin(begin, instance, args, kwargs)) is None:
            with Handled():  # A call that the user has blocked must not be recorded one level down.
                return wrapped(*args, **kwargs)
        return send(call, wrapped, args, kwargs, answer)

    return on_send


def async_wrapper(begin: Begin, answer: Answer = tap_response) -> Wrapper:
    """The same for a coroutine function."""

    async def on_send(wrapped: Callable[..., Awaitable[Any]], instance: Any, args: Any, kwargs: Any) -> Any:
        if (call := _begin(begin, instance, args, kwargs)) is None:
            with Handled():
                return await wrapped(*args, **kwargs)
        return await async_send(call, wrapped, args, kwargs, answer)

    return on_send


def send(call: ModelCall, wrapped: Callable[..., Any], args: Any, kwargs: Any, answer: Answer) -> Any:
    """Make the request of a call that has begun."""
    with Post(call):
        result = wrapped(*args, **kwargs)
    with contained("reading a response"):
        answer(call, result)
    return result


async def async_send(call: ModelCall, wrapped: Callable[..., Any], args: Any, kwargs: Any, answer: Answer) -> Any:
    with Post(call):
        result = await wrapped(*args, **kwargs)
    with contained("reading a response"):
        answer(call, result)
    return result


def fail(call: ModelCall, error: BaseException) -> None:
    """End a call with an error, and with the response that the error holds, if any."""
    with contained("reading an error"):
        response = getattr(error, "response", None)
        if hasattr(response, "is_closed"):  # It is httpx's.
            tap_response(call, response, error)
        elif isinstance(status := getattr(response, "status", None), int):  # It is aiohttp's.
            call.finish(status=status, error=error)
    call.finish(error=error)


class Post(Sending):
    """A send whose call is known from the start."""

    def __init__(self, call: ModelCall) -> None:
        self._call = call

    def __enter__(self) -> Self:
        super().__enter__()
        with contained("starting a span"):
            self.within(self._call)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        super().__exit__(kind, error, traceback)
        if error:
            fail(self._call, error)


def _begin(begin: Begin, instance: Any, args: Any, kwargs: Any) -> ModelCall | None:
    with contained("starting a call"):
        return begin(instance, args, kwargs)
    return None
