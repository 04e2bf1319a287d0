"""The openai SDK: Chat Completions and Responses, on OpenAI, Azure and compatible services."""

from typing import Any

from raindrop.guard import contained
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop.sdks import stainless


def _on_connect(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    return _tapped(wrapped(*args, **kwargs), args)


async def _on_async_connect(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    return _tapped(await wrapped(*args, **kwargs), args)


def _tapped(connection: Any, args: Any) -> Any:
    with contained("tapping a WebSocket"):
        from raindrop.sdks.openai_socket import tap_socket

        client, prepare_url = args[:2]
        tap_socket(connection, client, prepare_url(), stainless.provider_of("openai", client.__class__))
    return connection


_SOCKET_SEAMS = [
    Seam(f"openai.resources.{api}.responses", name, wrapper, optional=True)
    for api in ("responses", "beta.responses")
    for name, wrapper in (("_connect_websocket", _on_connect), ("_async_connect_websocket", _on_async_connect))
]

INTEGRATION = Integration(
    name="openai",
    distribution="openai",
    module="openai",
    requires="1.66",
    seams=[*stainless.seams("openai"), *_SOCKET_SEAMS],
    senders=stainless.senders("openai"),
)


@hookimpl
def raindrop_integration() -> Integration:
    return INTEGRATION
