"""Ending spans safely when it is the garbage collector that triggers the end.

A dropped stream is closed wherever a collection happens to start, perhaps under an exporter's lock. Taking that lock
again would hang the program, so such ends wait for the collection to finish, and then run on a short-lived thread.

Nothing here blocks on a lock or a queue, since one made before gevent's `patch_all()` would stop every greenlet.
"""

import _thread
import gc
import time
from _thread import get_ident
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from raindrop.guard import at_fork, report


class _State:
    collecting_thread: int | None = None


_state = _State()
_waiting: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
_workers: set[int] = set()  # These are the ids of the threads that are running the waiting jobs.


def run(job: Callable[..., object], *args: Any) -> None:
    """Run a job now, unless this thread is in the middle of a collection."""
    if _state.collecting_thread == get_ident():
        _waiting.append((job, args))
        return
    try:
        job(*args)
    except Exception as failure:
        report("ending a span", failure)


def drain(timeout: float) -> None:
    """Run the jobs that wait.

    This does nothing inside a collection or inside such a job, which would wait for itself.
    """
    if _state.collecting_thread == get_ident() or get_ident() in _workers:
        return
    _work()
    deadline = time.monotonic() + timeout
    while _workers and time.monotonic() < deadline:
        time.sleep(0.001)


def watch_collections() -> None:
    if _on_collection not in gc.callbacks:
        gc.callbacks.append(_on_collection)


def stop_watching() -> None:
    with suppress(ValueError):
        gc.callbacks.remove(_on_collection)


def _on_collection(phase: str, info: object, thread_id: Callable[[], int] = get_ident) -> None:
    """`thread_id` is bound here because the interpreter clears a module's globals before its last collections."""
    _state.collecting_thread = thread_id() if phase == "start" else None
    if phase == "stop" and _waiting:
        # `threading.Thread.start` takes locks that the interrupted code may hold. At exit, `drain` does the work.
        with suppress(RuntimeError):
            _thread.start_new_thread(_work, ())


def _work() -> None:
    _workers.add(get_ident())
    try:
        while True:
            try:
                job, args = _waiting.popleft()
            except IndexError:
                return
            run(job, *args)
    finally:
        _workers.discard(get_ident())


def _forget_parent() -> None:
    _state.collecting_thread = None
    _waiting.clear()
    _workers.clear()


at_fork(after_in_child=_forget_parent)
