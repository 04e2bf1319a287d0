"""A map that forgets its oldest entries, for what must outlive one call."""

import os
import threading
from collections import Counter, OrderedDict
from typing import Generic, TypeVar

V = TypeVar("V")

_lock = threading.RLock()  # re-entrant, since a collected stream may end inside any allocation


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Memory(Generic[V]):
    """Thread-safe, and bounded by count and by bytes. A value that several keys share is weighed once."""

    def __init__(self, max_entries: int, max_bytes: int) -> None:
        self._max_entries, self._max_bytes = max_entries, max_bytes
        self._entries: OrderedDict[str, tuple[V, int]] = OrderedDict()
        self._sharers: Counter[int] = Counter()
        self._bytes = 0

    def get(self, key: str) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: str, value: V, size: int) -> None:
        if len(key) + size > self._max_bytes:
            return
        with _lock:
            self._forget(key)
            self._entries[key] = value, size
            self._sharers[id(value)] += 1
            self._bytes += len(key) + (size if self._sharers[id(value)] == 1 else 0)
            while self._entries and (len(self._entries) > self._max_entries or self._bytes > self._max_bytes):
                self._forget(next(iter(self._entries)))

    def _forget(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            value, size = entry
            self._bytes -= len(key)
            self._sharers[id(value)] -= 1
            if not self._sharers[id(value)]:
                self._sharers.pop(id(value))
                self._bytes -= size
