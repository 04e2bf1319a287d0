"""What the seams share: from a POST and its answer to a model call."""

import functools
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from raindrop.calls.call import ModelCall, begin_call, may_capture
from raindrop.calls.taps import tap_response
from raindrop.formats import format_for, maker_of
from raindrop.formats.model import Format
from raindrop.guard import contained, report
from raindrop.tools.jsonio import encode

Begin = Callable[[Any, Any, Any], ModelCall | None]
"""Starts the call, if there is one to capture, from a wrapper's `instance`, `args` and `kwargs`."""
Answer = Callable[[ModelCall, Any], None]


class Exchange:
    """One request of an SDK's, retries included. Inside its `with` block, the seams below find it in `current`."""

    current: ClassVar[ContextVar[Any]]
    call: ModelCall | None = None

    def __enter__(self) -> Self:
        self._token = self.current.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            try:
                self.close(error)
            finally:
                self.current.reset(self._token)
        except Exception as failure:
            report("ending a request", failure)

    def close(self, error: BaseException | None) -> None:
        if self.call and error:
            fail(self.call, error)


def begin_post(integration: str, client: object, url: object, body: Any, provider: str = "") -> ModelCall | None:
    """Start a call if `url` is a model's. `body` is bytes, text, or the data that the SDK will serialise."""
    if not may_capture(client):
        return None
    wire_format, path, host, port = locate(str(url))
    if wire_format is None:
        return None
    if call := begin_call(integration, client, wire_format, provider or maker_of(wire_format)):
        with contained("reading a request"):
            call.sending(as_bytes(body), path, host, port)
    return call


@functools.lru_cache(maxsize=256)
def locate(url: object) -> tuple[Format | None, str, str | None, int | None]:
    """The format, if a POST there runs a model; the path, the host and the port."""
    address = urlsplit(str(url))
    return format_for(address.path), address.path, address.hostname, address.port


def as_bytes(body: Any) -> bytes:
    return body if isinstance(body, bytes) else body.encode() if isinstance(body, str) else encode(body)


def senders(module: str, path: str) -> Callable[[Any], list[Any]]:
    """For `wrap`: a client whose class comes from `module` sends through its attribute `path`."""

    def find(client: Any) -> list[Any]:
        return [attrgetter(path)(client)] if any(each.__module__ == module for each in type(client).__mro__) else []

    return find


def wrapper(begin: Begin, answer: Answer = tap_response) -> Callable[..., Any]:
    """A wrapt wrapper for a method that sends a request and returns its response."""

    def on_send(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if (call := _begin(begin, instance, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        try:
            result = wrapped(*args, **kwargs)
        except BaseException as error:
            fail(call, error)
            raise
        with contained("reading a response"):
            answer(call, result)
        return result

    return on_send


def async_wrapper(begin: Begin, answer: Answer = tap_response) -> Callable[..., Any]:
    async def on_send(wrapped: Callable[..., Awaitable[Any]], instance: Any, args: Any, kwargs: Any) -> Any:
        if (call := _begin(begin, instance, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        try:
            result = await wrapped(*args, **kwargs)
        except BaseException as error:
            fail(call, error)
            raise
        with contained("reading a response"):
            answer(call, result)
        return result

    return on_send


def fail(call: ModelCall, error: BaseException) -> None:
    with contained("reading an error"):
        response = getattr(error, "response", None)
        if hasattr(response, "is_closed"):  # httpx's
            tap_response(call, response, error)
        elif isinstance(status := getattr(response, "status", None), int):  # aiohttp's
            call.finish(status=status, error=error)
    call.finish(error=error)


def _begin(begin: Begin, instance: Any, args: Any, kwargs: Any) -> ModelCall | None:
    with contained("starting a call"):
        return begin(instance, args, kwargs)
    return None
