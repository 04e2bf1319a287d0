"""The cohere SDK, v2 and v1. Its body exists only inside `request` and `stream`, as what `get_request_body` returns."""

from contextvars import ContextVar
from typing import Any

from raindrop.capture.call import may_capture
from raindrop.capture.taps import tap_response
from raindrop.formats import format_for
from raindrop.guard import contained
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop.sdks import posts

_MODULE = "cohere.core.http_client"
_sending: ContextVar["_Send | None"] = ContextVar("raindrop.cohere", default=None)


class _Send(posts.Exchange):
    current, body = _sending, b""

    def __init__(self, http: Any, args: Any, kwargs: Any) -> None:
        self.http, self.path, self.base_url = http, args[0] if args else kwargs.get("path"), kwargs.get("base_url")

    def answered(self, response: Any) -> Any:
        if self.call:
            with contained("reading a response"):  # the AWS and OCI clients change the address as they send
                self.call.sending(self.body, *posts.locate(str(response.request.url))[1:])
            tap_response(self.call, response)
        return response


def _wanted(http: Any, kwargs: Any) -> bool:
    """The SDK retries by calling `request` again from inside itself."""
    return may_capture(http) and kwargs.get("method") == "POST" and not kwargs.get("retries")


def _on_body(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    bodies = wrapped(*args, **kwargs)
    with contained("reading a request"):
        if (send := _sending.get()) and send.call is None:
            url = f"{send.http.get_base_url(send.base_url).rstrip('/')}/{send.path}"
            if format_for(f"/{send.path}"):
                send.body = posts.as_bytes(bodies[0])
                send.call = posts.begin_post("cohere", send.http, url, send.body)
    return bodies


def _on_request(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    if not _wanted(instance, kwargs):
        return wrapped(*args, **kwargs)
    with _Send(instance, args, kwargs) as send:
        return send.answered(wrapped(*args, **kwargs))


async def _on_async_request(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    if not _wanted(instance, kwargs):
        return await wrapped(*args, **kwargs)
    with _Send(instance, args, kwargs) as send:
        return send.answered(await wrapped(*args, **kwargs))


class _Stream:
    """The SDK's context manager, which sends the request as it is entered."""

    def __init__(self, manager: Any, send: _Send) -> None:
        self._manager, self._send = manager, send

    def __enter__(self) -> Any:
        with self._send as send:
            return send.answered(self._manager.__enter__())

    def __exit__(self, *exception: Any) -> Any:
        return self._manager.__exit__(*exception)

    async def __aenter__(self) -> Any:
        with self._send as send:
            return send.answered(await self._manager.__aenter__())

    async def __aexit__(self, *exception: Any) -> Any:
        return await self._manager.__aexit__(*exception)


def _on_stream(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    manager = wrapped(*args, **kwargs)
    return _Stream(manager, _Send(instance, args, kwargs)) if _wanted(instance, kwargs) else manager


INTEGRATION = Integration(
    name="cohere",
    distribution="cohere",
    module="cohere",
    requires="5.21",
    seams=[
        Seam(_MODULE, "get_request_body", _on_body),
        Seam(_MODULE, "HttpClient.request", _on_request),
        Seam(_MODULE, "AsyncHttpClient.request", _on_async_request),
        Seam(_MODULE, "HttpClient.stream", _on_stream),
        Seam(_MODULE, "AsyncHttpClient.stream", _on_stream),
    ],
    senders=posts.senders("cohere.base_client", "_client_wrapper.httpx_client"),
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
