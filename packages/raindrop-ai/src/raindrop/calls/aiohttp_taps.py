"""A tap on a response of aiohttp."""

from typing import Any

import wrapt

from raindrop.calls.call import ModelCall
from raindrop.calls.taps import Tap


def tap_aiohttp(call: ModelCall, response: Any) -> None:
    """End the call when the caller is done with the body, in whichever way it reads that."""
    reader = _TappedReader(response.content)
    reader._self_tap = Tap(call, status=response.status)  # wrapt keeps a name with this prefix on the proxy.
    response.content = reader


def _reading(name: str) -> Any:
    """Make a method that passes on to the reader's method of this name, and shows the tap what it returns."""

    async def read(self: "_TappedReader", *args: Any, **kwargs: Any) -> Any:
        try:
            result = await getattr(self.__wrapped__, name)(*args, **kwargs)
        except BaseException as error:
            self._self_tap.end(error)
            raise
        return self._taken(result)

    return read


def _iterating(name: str) -> Any:
    """Make a method that runs the reader's own iterator on the proxy, so that its reads are tapped."""
    return lambda self, *args, **kwargs: getattr(self.__wrapped__.__class__, name)(self, *args, **kwargs)


class _TappedReader(wrapt.ObjectProxy):  # type: ignore[misc,type-arg,unused-ignore]
    """Stands in for a `StreamReader`, whose slots leave no room for a tap."""

    _self_tap: Tap

    read = _reading("read")
    readany = _reading("readany")
    readchunk = _reading("readchunk")
    readexactly = _reading("readexactly")
    readline = _reading("readline")
    readuntil = _reading("readuntil")

    __aiter__ = _iterating("__aiter__")
    iter_any = _iterating("iter_any")
    iter_chunked = _iterating("iter_chunked")
    iter_chunks = _iterating("iter_chunks")

    def read_nowait(self, n: int = -1) -> Any:
        return self._taken(self.__wrapped__.read_nowait(n))

    def set_exception(self, *args: Any) -> None:
        """This is how a response tells its reader that it was closed."""
        self._self_tap.close()
        self.__wrapped__.set_exception(*args)

    def _taken(self, result: Any) -> Any:
        self._self_tap.add(result[0] if type(result) is tuple else result)  # `readchunk` adds a flag.
        if self.__wrapped__.at_eof():
            self._self_tap.end(exhausted=True)
        return result
