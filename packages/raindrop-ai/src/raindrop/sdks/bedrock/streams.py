"""A tap on the frames of an event stream. The SDK has split them already, and the caller never sees these objects."""

import functools
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from time import time_ns
from typing import Any

from raindrop.calls.call import ModelCall
from raindrop.calls.taps import Tap
from raindrop.formats.payloads import Frames


class _FrameTap(Tap):
    """Most frames are of the same type as the one before, and cost only an append.

    The loop stands twice, since a shared step would add a call to every frame.
    """

    def around(self, frames: Any) -> Any:
        return self._aframes(frames) if hasattr(frames, "__aiter__") else self._frames(frames)

    def _frames(self, frames: Iterable[Any]) -> Iterator[Any]:
        kind, bodies = "", []
        with self as recording:
            for frame in frames:
                recording.last_ns = time_ns()
                if frame.headers.get(":event-type") == kind:
                    bodies.append(frame.payload)
                else:
                    kind, bodies = self._begin_run(frame)
                yield frame

    async def _aframes(self, frames: AsyncIterable[Any]) -> AsyncIterator[Any]:
        kind, bodies = "", []
        with self as recording:
            async for frame in frames:
                recording.last_ns = time_ns()
                if frame.headers.get(":event-type") == kind:
                    bodies.append(frame.payload)
                else:
                    kind, bodies = self._begin_run(frame)
                yield frame

    def _begin_run(self, frame: Any) -> tuple[Any, list[bytes]]:
        self.add((frame.headers, bodies := [frame.payload]))
        if frame.headers.get(":message-type") != "event":  # the SDK will raise, and leave the response open
            self.end()
        return frame.headers.get(":event-type"), bodies


def tap_events(call: ModelCall, events: Any) -> None:
    tap = _FrameTap(call, Frames)
    events._event_generator = tap.around(events._event_generator)
    events.close = functools.partial(_close, tap, events.close)


def _close(tap: Tap, close: Any) -> Any:
    tap.close()
    return close()
