"""Responses over a WebSocket. Each `response.create` frame is a call; each lane answers its own in order."""

import inspect
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any

import msgspec
import wrapt

from raindrop.capture.call import begin_call
from raindrop.capture.taps import Tap
from raindrop.formats import get_format
from raindrop.guard import contained
from raindrop.tools.jsonio import loads

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class _Head(msgspec.Struct):
    type: str = ""
    stream_id: str | None = None
    generate: bool | None = None


_read_head = msgspec.json.Decoder(_Head).decode
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Socket:
    def __init__(self, client: Any, url: Any, provider: str) -> None:
        self.client, self.url, self.provider = client, url, provider
        self.lanes: defaultdict[str | None, deque[Tap | None]] = defaultdict(deque)  # None holds an uncaptured turn
        self.answering: set[str | None] = set()
        self.only_creates = True

    def sending(self, frame: Any) -> None:
        head = _head(frame)
        if head.type != "response.create":
            self.only_creates = False
            return
        tap, wire_format = None, get_format("openai-responses")
        if head.generate is not False and (call := begin_call("openai", self.client, wire_format, self.provider)):
            # Recorded as the POST that it stands for, so that it can be replayed.
            fields = {key: value for key, value in _split(frame).items() if key not in _Head.__struct_fields__}
            call.sending(msgspec.json.encode({**fields, "stream": True}), self.url.path, self.url.host, self.url.port)
            tap = Tap(call, lambda frames: [loads(each) for each in frames])
        self.lanes[head.stream_id].append(tap)

    def received(self, frame: Any) -> None:
        head = _head(frame)
        name = head.stream_id
        if not (lane := self.lanes.get(name)):
            return
        if head.type == "error" and name in self.answering and not self.only_creates:
            return  # it may be about one of the other frames, while the response goes on
        self.answering.add(name)
        if tap := lane[0]:
            tap.add(frame)
        if head.type in _ENDINGS or head.type == "error":
            lane.popleft()
            self.answering.discard(name)
            if not lane:
                del self.lanes[name]
            if tap:
                tap.end()

    def end(self, error: BaseException | None = None) -> None:
        while self.lanes:
            for tap in filter(None, self.lanes.popitem()[1]):
                tap.end(error) if error else tap.close()

    def failed(self, error: BaseException) -> None:
        """A read that times out or is cancelled leaves the socket usable."""
        if type(error).__name__.startswith("ConnectionClosed"):
            self.end(error)

    def on_send(self, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        with contained("reading a WebSocket frame"):
            self.sending(args[0])
        return wrapped(*args, **kwargs)

    def on_recv(self, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        try:
            return self._seen(wrapped(*args, **kwargs))
        except Exception as error:
            self.failed(error)
            raise

    async def on_async_recv(self, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        try:
            return self._seen(await wrapped(*args, **kwargs))
        except Exception as error:
            self.failed(error)
            raise

    def on_close(self, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        with contained("closing a WebSocket"):
            self.end()
        return wrapped(*args, **kwargs)

    def _seen(self, frame: Any) -> Any:
        with contained("reading a WebSocket frame"):
            self.received(frame)
        return frame


def _head(frame: Any) -> _Head:
    with suppress(ValueError, TypeError):
        return _read_head(frame)
    return _Head()


def tap_socket(connection: Any, client: Any, url: Any, provider: str) -> None:
    """Listen on the connection itself, below the SDK's queues, where each frame passes exactly once."""
    socket = _Socket(client, url, provider)
    on_recv = socket.on_async_recv if inspect.iscoroutinefunction(connection.recv) else socket.on_recv
    for name, wrapper in (("send", socket.on_send), ("recv", on_recv), ("close", socket.on_close)):
        setattr(connection, name, wrapt.FunctionWrapper(getattr(connection, name), wrapper))
