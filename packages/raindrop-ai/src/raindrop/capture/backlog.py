"""Calls that have ended and are still to be read.

Our code runs with cold CPU caches after an SDK's, so calls are cheaper to read in a row. A call waits only while each
of its destinations is gathering a batch, and those clear the backlog before they send.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from raindrop.capture import deferred
from raindrop.guard import at_fork, report

MAX_CALLS, MAX_BYTES = 64, 2 << 20

Gathering = Callable[[], bool]
"""Whether a destination holds spans that it has yet to send, and will clear the backlog before it does."""

jobs: deque[Callable[[], None]] = deque()
_bytes = 0
_clearing = threading.RLock()


def add(job: Callable[[], None], size: int, destinations: Iterable[Gathering]) -> None:
    """Run a job, which holds `size` bytes, later if it has destinations and all are gathering; else now."""
    global _bytes
    if not _all_gathering(destinations):
        run_now(job)
        return
    jobs.append(job)
    _bytes += size
    if len(jobs) >= MAX_CALLS or _bytes > MAX_BYTES or not _all_gathering(destinations):  # one may have just sent
        deferred.run(clear)


def make_room() -> None:
    """As a call begins. Spans made at a stream's end would lie among the caller's chunks, and fragment its heap."""
    if len(jobs) > 0.75 * MAX_CALLS or _bytes > 0.75 * MAX_BYTES:
        deferred.run(clear)


def run_now(job: Callable[[], None]) -> None:
    deferred.run(_run_last, job)


def clear() -> None:
    """Run what waits, in order, since a call may continue a conversation that the server holds."""
    global _bytes
    try:
        _lock()  # inside the block, or an interrupt just after it would leave the lock held for good
        _bytes = 0
        while jobs:
            try:
                jobs.popleft()()
            except Exception as failure:
                report("ending a span", failure)
    finally:
        try:  # noqa: SIM105 (`suppress` runs code, in which an interrupt may land)
            _clearing.release()
        except RuntimeError:
            pass


def _lock() -> None:
    """Not for ever: a signal handler may flush while its thread holds a lock that the one clearing needs."""
    _clearing.acquire(timeout=1)


def _run_last(job: Callable[[], None]) -> None:
    clear()
    job()


def _all_gathering(destinations: Iterable[Gathering]) -> bool:
    found = False
    for gathering in destinations:
        if not (found := gathering()):
            break
    return found


def _forget_parent() -> None:
    global _clearing
    _clearing = threading.RLock()
    jobs.clear()


def _unlock() -> None:
    with suppress(RuntimeError):
        _clearing.release()


# A job may import a module, of which a child would inherit half.
at_fork(before=_lock, after_in_parent=_unlock, after_in_child=_forget_parent)
