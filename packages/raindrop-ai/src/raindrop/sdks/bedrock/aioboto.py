"""The seam in aiobotocore, whose responses come from aiohttp or, if it is so configured, httpx."""

from collections.abc import AsyncIterator
from typing import Any

from raindrop.calls.call import ModelCall
from raindrop.calls.httpx_taps import tap_response
from raindrop.calls.taps import Tap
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
        raw.content = _TappedReader(raw.content, Tap(call, _joined))


def _joined(chunks: list[Any]) -> bytes:
    """`iter_chunks` pairs each chunk with a flag."""
    return b"".join([chunk[0] if type(chunk) is tuple else chunk for chunk in chunks])


class _TappedReader:
    """Stands in for aiohttp's `StreamReader`, which aiobotocore reads, and the program may through `raw_stream`."""

    def __init__(self, reader: Any, tap: Tap) -> None:
        self._reader, self._tap = reader, tap

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._tap.afollow(self._reader)

    async def read(self, n: int = -1) -> Any:
        try:
            chunk = await self._reader.read(n)
        except BaseException as error:
            self._tap.end(error)
            raise
        self._tap.add(chunk)
        if self._reader.at_eof():
            self._tap.end()
        return chunk

    def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        return self._tap.afollow(self._reader.iter_chunks())

    def set_exception(self, *args: Any) -> None:
        """How a response tells its reader that it was closed."""
        self._tap.close()
        self._reader.set_exception(*args)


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
