"""The seam in aiobotocore, whose responses come from aiohttp or, if it is so configured, httpx."""

from typing import Any

from raindrop.calls.aiohttp_taps import tap_aiohttp
from raindrop.calls.call import ModelCall
from raindrop.calls.httpx_taps import tap_response
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop.sdks.bedrock.exchange import EXCHANGE, Exchange, exchange_for, on_attempt


def _on_request(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    exchange = exchange_for(instance, args)
    return wrapped(*args, **kwargs) if exchange is None else _within(exchange, wrapped, args, kwargs)


async def _within(exchange: Exchange, wrapped: Any, args: Any, kwargs: Any) -> Any:
    with exchange:
        result = await wrapped(*args, **kwargs)
    exchange.received(result, _follow)
    return result


def _follow(call: ModelCall, raw: Any) -> None:
    if hasattr(raw, "aiter_raw"):
        tap_response(call, raw)
    else:
        tap_aiohttp(call, raw)


INTEGRATION = Integration(
    name="bedrock-async",
    distribution="aiobotocore",
    module="aiobotocore",
    requires="2.15",
    seams=[
        Seam("aiobotocore.client", "AioBaseClient._make_request", _on_request),
        Seam("aiobotocore.endpoint", "AioEndpoint._do_get_response", on_attempt, when=EXCHANGE.get),
    ],
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
