"""A tap on the frames of an event stream. The SDK has split them already, and the caller never sees these objects."""

import functools
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any

from raindrop.calls.call import ModelCall
from raindrop.calls.taps import Tap
from raindrop.formats.payloads import Frames


class _FrameTap(Tap):
    def around(self, frames: Any) -> Any:
        return self._aframes(frames) if hasattr(frames, "__aiter__") else self._frames(frames)

    def _frames(self, frames: Iterable[Any]) -> Iterator[Any]:
        with self:
            for frame in frames:
                self._add_frame(frame)
                yield frame

    async def _aframes(self, frames: AsyncIterable[Any]) -> AsyncIterator[Any]:
        with self:
            async for frame in frames:
                self._add_frame(frame)
                yield frame

    def _add_frame(self, frame: Any) -> None:
        self.add((frame.headers, frame.payload))
        if frame.headers.get(":message-type") != "event":  # The SDK will raise, and leave the response open.
            self.end()


def tap_events(call: ModelCall, events: Any) -> None:
    tap = _FrameTap(call, Frames)
    events._event_generator = tap.around(events._event_generator)
    events.close = functools.partial(_close, tap, events.close)


def _close(tap: Tap, close: Any) -> Any:
    tap.close()
    return close()
