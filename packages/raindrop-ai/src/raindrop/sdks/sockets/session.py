"""What the three WebSocket APIs share: a connection's frames go in, and model calls come out."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import msgspec

from raindrop.calls.call import ModelCall, begin_call
from raindrop.calls.taps import Tap
from raindrop.formats import get_format
from raindrop.guard import contained
from raindrop.tools.jsonio import Json, encode, loads

type Fields = dict[str, msgspec.Raw]
"""A JSON object whose values are not parsed, so that audio never is."""

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def fields_of(frame: Any) -> Fields:
    """Empty for anything but a JSON object: a path does not prove that a model is behind it."""
    try:
        return _split(frame)
    except (TypeError, msgspec.ValidationError):
        return {}
    except ValueError:  # It may be JSON that only `loads` takes, such as text with half a surrogate pair.
        try:
            return {key: msgspec.Raw(encode(value)) for key, value in loads(frame).items()}
        except (ValueError, AttributeError):
            return {}


def value(fields: Fields, key: str) -> Any:
    return loads(fields[key]) if key in fields else None


class Pending:
    """A call that waits for its events. If it is dropped, or the process exits, it ends with those that have come."""

    def __init__(self, call: ModelCall | None) -> None:
        self.call = call  # None if nobody records it. It must still take its turn among the others.
        self._tap = Tap(call, list) if call else None

    def add(self, event: Json) -> None:
        if self._tap:
            self._tap.add(event)

    def end(self, error: BaseException | None = None) -> None:
        if self._tap:
            self._tap.end(error, exhausted=True)


class Session:
    """One connection. A subclass reads one API's frames. No public method raises.

    Put it in a `with` block around a `recv`, so that it learns when the server has closed the connection.
    """

    integration: ClassVar[str] = "openai"
    format_name: ClassVar[str]
    provider = "openai"
    client: object = None  # The SDK's client that opened the connection, if one did.

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self.url, self.headers, self.format = url, headers, get_format(self.format_name)
        self._lock = threading.RLock()

    def sent(self, frame: object) -> None:
        self._read(self.read_sent, frame)

    def received[T](self, frame: T) -> T:
        self._read(self.read_received, frame)
        return frame

    def close(self, error: BaseException | None = None) -> None:
        with contained("ending a session"), self._lock:
            for pending in self.take_unfinished(error):
                pending.end(error)

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> None:
        # Any other error, such as a timeout, leaves the connection open.
        if kind and kind.__name__ in ("ConnectionClosedOK", "ConnectionClosedError"):
            self.close(error if kind.__name__ == "ConnectionClosedError" else None)

    def _read(self, read: Callable[[Fields], None], frame: object) -> None:
        with contained("reading a frame"), self._lock:
            if fields := fields_of(frame):
                read(fields)

    def begin(self) -> ModelCall | None:
        """A call under the scopes that are current now."""
        return begin_call(self.integration, self.client, self.format, self.provider)

    def describe(self, call: ModelCall, request: Json) -> None:
        """Give a call a request that was put together from several frames."""
        call.keeps_body = False
        call.sending(encode(request), self.url, self.headers)

    # What an API supplies.

    def read_sent(self, fields: Fields) -> None:
        raise NotImplementedError

    def read_received(self, fields: Fields) -> None:
        raise NotImplementedError

    def take_unfinished(self, error: BaseException | None) -> list[Pending]:
        """The calls that the connection's end cuts short."""
        raise NotImplementedError
