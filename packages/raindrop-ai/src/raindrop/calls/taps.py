"""Taps on a response that the caller is still reading. A tap only appends; the format folds it once, at the end."""

import functools
import sys
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from inspect import isasyncgen
from time import time_ns
from typing import Any

from raindrop.calls.call import ModelCall
from raindrop.context import deferred
from raindrop.guard import at_fork, contained, report

Payload = Callable[[list[Any]], Any]
Close = Callable[[], Awaitable[None]]

_open: dict["_Recording", None] = {}
at_fork(after_in_child=_open.clear)  # they are the parent's to end


class _Recording:
    """Apart from its tap, so that the list of open ones keeps no tap alive."""

    __slots__ = ("call", "chunks", "last_ns", "payload", "status")

    def __init__(self, call: ModelCall, payload: Payload, status: int | None) -> None:
        self.call, self.payload, self.status = call, payload, status
        self.chunks: list[Any] = []
        self.last_ns = time_ns()

    def end(self, error: BaseException | None = None, *, exhausted: bool = False) -> None:
        if _open.pop(self, False) is None:
            try:
                payload = self.payload(self.chunks)
            except Exception as failure:
                payload = None
                report("decoding a response", failure)
            end_ns, left = None if error else self.last_ns, not exhausted and error is None
            self.call.finish(payload, status=self.status, error=error, end_ns=end_ns, left=left)


class Tap:
    """Collects one response, and ends its call when that is exhausted, fails, is closed or is dropped.

    Whatever the caller reads from must hold the tap, and nothing else may: it ends the call when it is collected.
    `payload` turns the chunks into what `Format.read_response` takes.
    """

    __slots__ = ("_recording", "end")

    def __init__(self, call: ModelCall, payload: Payload = b"".join, status: int | None = None) -> None:
        self._recording = _Recording(call, payload, status)
        self.end = self._recording.end
        _open[self._recording] = None
        deferred.expect()

    def add(self, chunk: Any) -> None:
        self._recording.chunks.append(chunk)
        self._recording.last_ns = time_ns()

    def __enter__(self) -> _Recording:
        """Around a loop over the whole response."""
        return self._recording

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(None if isinstance(error, GeneratorExit) else error, exhausted=error is None)

    def around(self, chunks: Any) -> Any:
        """`follow` or `afollow`, whichever suits the chunks."""
        return self.afollow(chunks) if hasattr(chunks, "__aiter__") else self.follow(chunks)

    def follow[T](self, chunks: Iterable[T]) -> Iterator[T]:
        with self as recording:
            for chunk in chunks:
                recording.chunks.append(chunk)
                recording.last_ns = time_ns()
                yield chunk

    async def afollow[T](self, chunks: AsyncIterable[T], close: Close | None = None) -> AsyncIterator[T]:
        try:
            with self as recording:
                async for chunk in chunks:
                    recording.chunks.append(chunk)
                    recording.last_ns = time_ns()
                    yield chunk
        finally:
            if close:
                await close()

    def close(self) -> None:
        """The caller closed the response. If that is the clean-up of a cancellation, the call was cancelled."""
        error = sys.exception()
        self.end(None if isinstance(error, Exception | GeneratorExit | SystemExit) else error)

    def __del__(self) -> None:
        self.end()


def end_finished_taps() -> None:
    """Some callers stop at a stream's last event and leave it for the collector. A flush does not wait for that."""
    for recording in list(_open):
        with contained("reading a response"):
            if (chunks := recording.chunks[:]) and recording.call.read(recording.payload(chunks)).answered:
                recording.end()


def end_open_taps() -> None:
    """At exit, a stream that was never finished still gives its span."""
    for recording in list(_open):
        recording.end()


def tap_response(call: ModelCall, response: Any, error: BaseException | None = None) -> None:
    """End the call with an httpx or httpx2 response: now if that has been read, else when the caller is done."""
    status = response.status_code
    if response.is_closed or error:
        call.finish(getattr(response, "_content", None), status=status, error=error)
        return
    library, tapped = _tapped(response.__class__, response.stream.__class__)
    encoding = response.headers.get("content-encoding")
    payload = functools.partial(_decoded, library, encoding) if encoding else b"".join
    response.stream = tapped(response.stream, Tap(call, payload, status))


def _decoded(library: Any, encoding: str, chunks: list[bytes]) -> bytes:
    """The tap sits below the client's decompression."""
    response = library.Response(200, headers={"content-encoding": encoding}, content=iter(chunks))
    parts: list[bytes] = []
    with suppress(library.DecodingError):  # cut off: keep what could be read
        parts.extend(response.iter_bytes())
    return b"".join(parts)


@functools.lru_cache(maxsize=64)
def _tapped(response_type: type, stream_type: type) -> tuple[Any, Any]:
    """The library and a stream type for it: each accepts only subclasses of its own. A stream may be sync and async."""
    module: Any = next(sys.modules[k.__module__] for k in response_type.__mro__ if k.__module__ in ("httpx", "httpx2"))

    class Tapped:
        def __init__(self, stream: Any, tap: Tap) -> None:
            self._inner, self._tap = stream, tap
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
            # openai comes back to drain a finished stream, and ignores what goes wrong there. So do we.
            begun, self._begun, chunks = self._begun, True, aiter(self._inner)
            # httpx2 closes the generator that it is given, so ours must pass that on.
            return chunks if begun else self._tap.afollow(chunks, chunks.aclose if isasyncgen(chunks) else None)

        async def aclose(self) -> None:
            self._tap.close()
            await self._inner.aclose()

    kinds = ((TappedStream, module.SyncByteStream), (AsyncTappedStream, module.AsyncByteStream))
    return module, type("TappedStream", tuple(tapped for tapped, kind in kinds if issubclass(stream_type, kind)), {})
