"""All the queues of this process, taken together: flushing them, and starting afresh after a fork."""

import threading
import weakref
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from raindrop.guard import at_fork

EXIT_SECONDS = 10.0

loading = threading.RLock()
"""Held around imports on a queue's thread: a child forked in the middle of one would inherit half a module."""


class Urgency:
    """What the queues do when the process may end without a last flush."""

    send_at_once = False  # They do not wait for a batch to fill.
    wait_for_delivery = False  # `emit` returns only when its item is delivered.


urgency = Urgency()

on_use: set[Callable[[], None]] = set()
"""Called whenever an idle queue gets an item."""


class Queue(Protocol):
    def hurry(self) -> object: ...
    def flush(self, timeout: float) -> bool: ...
    def discard(self) -> None: ...
    def stop_waiting(self) -> None: ...
    def reset(self) -> None: ...


_queues: weakref.WeakValueDictionary[int, Queue] = weakref.WeakValueDictionary()


def register(queue: Queue) -> None:
    _queues[id(queue)] = queue


def hurry_all() -> None:
    for queue in _all():
        queue.hurry()


def flush_all(timeout: float) -> bool:
    """Flush every queue, side by side."""
    deadline = monotonic() + timeout
    hurry_all()
    delivered = [queue.flush(deadline - monotonic()) for queue in _all()]
    return all(delivered)


def flush_for_exit(timeout: float) -> None:
    """Flush, and warn of what is left.

    No flush follows this one, so each later item is delivered before `emit` returns.
    """
    urgency.wait_for_delivery = True
    flush_all(timeout)
    for queue in _all():
        queue.stop_waiting()


def discard_all() -> None:
    for queue in _all():
        queue.discard()


def _all() -> list[Queue]:
    # Unlike `values()`, this copies the references in one step, so other threads may add queues meanwhile.
    return [queue for reference in _queues.valuerefs() if (queue := reference())]


def _start_afresh() -> None:
    """What was queued before a fork is the parent's to deliver."""
    loading.release()
    for queue in _all():
        queue.reset()


at_fork(before=loading.acquire, after_in_parent=loading.release, after_in_child=_start_afresh)
