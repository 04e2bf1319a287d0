"""A tap on a response of urllib3."""

import functools
import weakref
from collections.abc import Iterator
from typing import Any

from raindrop.calls.call import ModelCall
from raindrop.calls.taps import Tap


def tap_urllib3(call: ModelCall, raw: Any, status: int | None = None) -> None:
    """Tap a response in place, by changing its class.

    A proxy would not do, as botocore and requests both hand it out.
    """
    raw._raindrop_tap = Tap(call, status=status)
    raw.__class__ = _tapped(raw.__class__)


@functools.cache
def _tapped(response_type: Any) -> Any:
    class Tapped(response_type):  # type: ignore[misc]
        """Every other way to read a urllib3 response goes through one of these methods."""

        _raindrop_tap: Tap
        _raindrop_chunks: Any = None

        def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> Any:
            return self._tapped_read(super().read, amt, amt is None or amt < 0, args, kwargs)

        def read1(self, amt: int | None = None, *args: Any, **kwargs: Any) -> Any:
            return self._tapped_read(super().read1, amt, False, args, kwargs)

        def read_chunked(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
            chunks = self._raindrop_tap.follow(super().read_chunked(*args, **kwargs))
            self._raindrop_chunks = weakref.ref(chunks)
            return chunks

        def close(self) -> None:
            # urllib3 closes a broken response just before it raises, and that error is the better ending.
            if not (self._raindrop_chunks and getattr(self._raindrop_chunks(), "gi_running", False)):
                self._raindrop_tap.close()
            super().close()

        def _tapped_read(self, read: Any, amt: int | None, to_the_end: bool, args: Any, kwargs: Any) -> Any:
            tap = self._raindrop_tap
            try:
                chunk = read(amt, *args, **kwargs)
            except BaseException as error:
                tap.end(error)
                raise
            tap.add(chunk)
            if to_the_end or (amt != 0 and not chunk) or self.closed:
                tap.end()
            return chunk

    return Tapped
