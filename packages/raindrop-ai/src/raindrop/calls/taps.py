"""Taps on a response that the caller is still reading. A tap only appends; the format folds it once, at the end."""

import sys
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from time import time_ns
from typing import Any

from raindrop.calls import waiting
from raindrop.calls.call import ModelCall
from raindrop.guard import at_fork, contained

type Join = Callable[[list[Any]], Any]
"""Turns a response's chunks into what `Format.read_response` takes."""

# Each weak reference ends its recording when the tap is dropped. A `__del__` would run for finished streams too, and
# Python discards what a signal handler raises inside one, such as Ctrl+C's exception.
_open: dict["_Recording", weakref.ref["Tap"]] = {}
at_fork(after_in_child=_open.clear)  # The parent process ends these, and the child must not.


class _Recording:
    """What a tap has collected. It is apart from the tap, so that the list of open ones keeps no tap alive."""

    __slots__ = ("call", "chunks", "join", "last_ns", "status")

    def __init__(self, call: ModelCall, join: Join, status: int | None) -> None:
        self.call = call
        self.join = join
        self.status = status
        self.chunks: list[Any] = []
        self.last_ns = time_ns()

    def add(self, chunk: Any) -> None:
        self.last_ns = time_ns()
        if not self.chunks:
            self.call.first_chunk_ns = self.last_ns
        self.chunks.append(chunk)

    def end(self, error: BaseException | None = None, *, exhausted: bool = False) -> None:
        if _open.pop(self, None) is None:
            return
        payload = None
        with contained("decoding a response"):
            payload = self.join(self.chunks)
        # The caller may close or drop a stream long after its last chunk.
        end_ns = None if error else self.last_ns
        self.call.finish(payload, status=self.status, error=error, end_ns=end_ns, left=not exhausted and not error)


class Tap:
    """Collects one response, and ends its call when that is exhausted, fails, is closed or is dropped.

    Whatever the caller reads from must hold the tap, and nothing else may: it ends the call when it is collected.
    """

    __slots__ = ("__weakref__", "add", "end")

    def __init__(self, call: ModelCall, join: Join = b"".join, status: int | None = None) -> None:
        recording = _Recording(call, join, status)
        self.add = recording.add
        self.end = recording.end
        _open[recording] = weakref.ref(self, lambda _: recording.end())

    def __enter__(self) -> None:
        """Put this around a loop over the whole response."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(None if isinstance(error, GeneratorExit) else error, exhausted=error is None)

    def around(self, chunks: Any) -> Any:
        """`follow` or `afollow`, whichever suits the chunks."""
        return self.afollow(chunks) if hasattr(chunks, "__aiter__") else self.follow(chunks)

    def follow[T](self, chunks: Iterable[T]) -> Iterator[T]:
        with self:
            for chunk in chunks:
                self.add(chunk)
                yield chunk

    async def afollow[T](
        self, chunks: AsyncIterable[T], close: Callable[[], Awaitable[None]] | None = None
    ) -> AsyncIterator[T]:
        try:
            with self:
                async for chunk in chunks:
                    self.add(chunk)
                    yield chunk
        finally:
            if close:
                await close()

    def close(self) -> None:
        """The caller closed the response. If that is the clean-up of a cancellation, the call was cancelled."""
        error = sys.exception()
        self.end(None if isinstance(error, Exception | GeneratorExit | SystemExit) else error)


def end_finished_taps() -> None:
    """Before a flush, end the calls whose answer has arrived in full but whose stream was never closed.

    Some callers stop at a stream's last event and leave it to the garbage collector. Background requests that still
    wait for their answer are sent too.
    """
    for recording in list(_open):
        with contained("reading a response"):
            if (chunks := recording.chunks.copy()) and recording.call.read(recording.join(chunks)).answered:
                recording.end()
    waiting.release()


def end_open_taps() -> None:
    """At exit, a stream that was never finished still gives its span."""
    for recording in list(_open):
        recording.end()
    waiting.release()
