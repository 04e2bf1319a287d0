"""A map that forgets its oldest entries, for what must outlive one call."""

import threading
from collections import OrderedDict

from raindrop.guard import at_fork

_lock = threading.RLock()  # re-entrant, since a collected stream may end inside any allocation


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


at_fork(after_in_child=_renew_lock)


class Memory[V]:
    """Thread-safe, and bounded by count and by bytes."""

    def __init__(self, max_entries: int, max_bytes: int) -> None:
        self._max_entries, self._max_bytes = max_entries, max_bytes
        self._entries: OrderedDict[str, tuple[V, object]] = OrderedDict()
        self._shares: dict[int, list[int]] = {}  # by the id of a bulk: how many entries hold it, and its size
        self._bytes = 0

    def get(self, key: str) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: str, value: V, bulk: object, size: int) -> None:
        """`bulk` is the part of the value that takes `size` bytes. Entries that share it are weighed once."""
        with _lock:
            self._forget(key)
            if len(key) + size > self._max_bytes:
                return
            share = self._shares.setdefault(id(bulk), [0, size])
            self._bytes += len(key) + (0 if share[0] else size)
            share[0] += 1
            self._entries[key] = value, bulk
            while self._entries and (len(self._entries) > self._max_entries or self._bytes > self._max_bytes):
                self._forget(next(iter(self._entries)))

    def _forget(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            share = self._shares[id(entry[1])]
            share[0] -= 1
            self._bytes -= len(key) + (0 if share[0] else self._shares.pop(id(entry[1]))[1])
