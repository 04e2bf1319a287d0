"""The one kind of cache in the core: a map that is bounded in bytes, and forgets what was used longest ago."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from raindrop.guard import at_fork
from raindrop.tools.model import ToolList

ENTRY_BYTES = 400
"""What an entry with a short key costs, whatever its value."""

PARSED = 8
"""About how many times its own size JSON takes once it is Python objects."""

_lock = threading.RLock()  # It is re-entrant because a stream that is collected may end inside any allocation.


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


at_fork(after_in_child=_renew_lock)


def weight(tools: ToolList) -> int:
    """The bytes that a list may come to hold: its documents, its protobuf, and its schemas once they are parsed."""
    return PARSED * tools.size


@dataclass(slots=True)
class _Content:
    """A large object, which several entries may hold."""

    content: object  # Holding it keeps its id from being reused.
    size: int
    holders: int = 0


class Memory[V]:
    """A cache that holds at most `max_bytes`. Any thread may use it."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._entries: OrderedDict[Hashable, tuple[V, _Content]] = OrderedDict()
        self._contents: dict[int, _Content] = {}  # These are keyed by the `id` of their content.

    def get(self, key: Hashable) -> V | None:
        with _lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: V, size: int, *, shared: object = None) -> None:
        """`size` is the bytes that the entry keeps alive, a long key's included.

        If they belong to an object that other entries hold too, name it as `shared`, and it is counted once.
        """
        with _lock:
            self._forget(key)
            if ENTRY_BYTES + size > self._max_bytes:
                return
            content = object() if shared is None else shared
            held = self._contents.setdefault(id(content), _Content(content, size))
            self._bytes += ENTRY_BYTES + (0 if held.holders else held.size)
            held.holders += 1
            self._entries[key] = value, held
            while self._entries and self._bytes > self._max_bytes:
                self._forget(next(iter(self._entries)))

    def _forget(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            held = entry[1]
            held.holders -= 1
            self._bytes -= ENTRY_BYTES
            if not held.holders:
                self._bytes -= self._contents.pop(id(held.content)).size


def remembered[*Arguments, V](
    max_bytes: int, size: Callable[..., int]
) -> Callable[[Callable[[*Arguments], V]], Callable[[*Arguments], V]]:
    """Like `lru_cache`, for a function that never gives None. `size(result, *arguments)` is an entry's bytes."""

    def decorate(function: Callable[[*Arguments], V]) -> Callable[[*Arguments], V]:
        memory = Memory[V](max_bytes)

        @functools.wraps(function)
        def recall(*arguments: *Arguments) -> V:
            if (result := memory.get(arguments)) is None:
                result = function(*arguments)
                memory.put(arguments, result, size(result, *arguments))
            return result

        return recall

    return decorate
