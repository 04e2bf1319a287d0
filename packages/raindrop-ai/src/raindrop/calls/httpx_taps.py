"""A tap on a response of httpx or httpx2, which most SDKs use."""

import functools
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from inspect import isasyncgen
from typing import Any

from raindrop.calls.call import ModelCall
from raindrop.calls.taps import Tap


def tap_response(call: ModelCall, response: Any, error: BaseException | None = None) -> None:
    """End the call with a response: now if that has been read, else when the caller is done with it."""
    status = response.status_code
    call.http_answer = status, response.headers
    if response.is_closed or error:
        call.finish(content_of(response), status=status, error=error)
        return
    library, tapped = _tapped(response.__class__, response.stream.__class__)
    encoding = response.headers.get("content-encoding")
    join = functools.partial(_decoded, library, encoding) if encoding else b"".join
    response.stream = tapped(response.stream, Tap(call, join, status))


def content_of(message: Any) -> bytes | None:
    """The body of a request or a response; None if it is a stream that has not been read."""
    try:
        content: bytes = message.content
    except RuntimeError:  # This is the base of each library's `RequestNotRead` and `ResponseNotRead`.
        return None
    return content


def _decoded(library: Any, encoding: str, chunks: list[bytes]) -> bytes:
    """Decompress the chunks, since the tap sees them before the client does that."""
    response = library.Response(200, headers={"content-encoding": encoding}, content=iter(chunks))
    parts: list[bytes] = []
    with suppress(library.DecodingError):  # If it was cut off, keep what could be read.
        parts.extend(response.iter_bytes())
    return b"".join(parts)


@functools.lru_cache(maxsize=64)
def _tapped(response_type: type, stream_type: type) -> tuple[Any, Any]:
    """The library of a response, httpx or httpx2, and a tapped stream class for it.

    Each library accepts only subclasses of its own stream classes, and one stream may be both sync and async.
    """
    library = next(each.__module__ for each in response_type.__mro__ if each.__module__ in ("httpx", "httpx2"))
    module: Any = sys.modules[library]

    class Tapped:
        def __init__(self, stream: Any, tap: Tap) -> None:
            self._inner = stream
            self._tap = tap
            # anthropic looks for this at every event, and a miss through `__getattr__` is slow.
            self.stream_observer = getattr(stream, "stream_observer", None)

        def __getattr__(self, name: str) -> Any:
            return getattr(self._inner, name)

    class TappedStream(Tapped, module.SyncByteStream):  # type: ignore[misc]
        def __iter__(self) -> Iterator[bytes]:
            return self._tap.follow(self._inner)

        def close(self) -> None:
            self._tap.close()
            self._inner.close()

    class AsyncTappedStream(Tapped, module.AsyncByteStream):  # type: ignore[misc]
        _begun = False

        def __aiter__(self) -> AsyncIterator[bytes]:
            # openai iterates a finished stream again to drain it, and ignores errors there. So only the first pass is
            # tapped.
            chunks: AsyncIterator[bytes] = aiter(self._inner)
            if self._begun:
                return chunks
            self._begun = True
            # httpx2 closes the generator that it is given, so ours must pass that on.
            return self._tap.afollow(chunks, chunks.aclose if isasyncgen(chunks) else None)

        async def aclose(self) -> None:
            self._tap.close()
            await self._inner.aclose()

    kinds = ((TappedStream, module.SyncByteStream), (AsyncTappedStream, module.AsyncByteStream))
    return module, type("TappedStream", tuple(tapped for tapped, kind in kinds if issubclass(stream_type, kind)), {})
