"""Ollama's native client. It drops schema keywords before sending, so only the body tells the truth."""

from typing import Any

from raindrop.calls.call import ModelCall, may_capture
from raindrop.guard import contained
from raindrop.patching import patch
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop.sdks import posts


def _on_request(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """Patch this client's own HTTP client.

    A stream is sent later, from inside a generator, where no other seam sees it.
    """
    with contained("ollama's HTTP client"):
        http = instance._client
        if may_capture(http):
            patch(http, "send", _on_async_send if hasattr(http, "aclose") else _on_send)
    return wrapped(*args, **kwargs)


def _begin(http: Any, args: Any, kwargs: Any) -> ModelCall | None:
    request = args[0] if args else kwargs["request"]
    if request.method != "POST" or (body := posts.content_of(request)) is None:  # An upload's content is a stream.
        return None
    return posts.begin_post("ollama", http, request.url, body, headers=request.headers)


_on_send = posts.wrapper(_begin)
_on_async_send = posts.async_wrapper(_begin)

INTEGRATION = Integration(
    name="ollama",
    distribution="ollama",
    module="ollama",
    requires="0.4",
    seams=[Seam("ollama._client", f"{client}._request", _on_request) for client in ("Client", "AsyncClient")],
    private=[Private("ollama._client", "_client")],
    senders=posts.senders("ollama._client", "_client"),
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
