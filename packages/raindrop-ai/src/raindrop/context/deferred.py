"""Ending spans safely when it is the garbage collector that triggers the end.

A dropped stream is closed wherever a collection happens to start, perhaps under an exporter's lock. Taking that lock
again would hang the program, so such ends run on a short-lived thread.

Nothing here blocks on a lock or a queue, since one made before gevent's `patch_all()` would stop every greenlet.
"""

import _thread
import gc
import sys
import time
from _thread import get_ident
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from raindrop.guard import at_fork, report

if TYPE_CHECKING or "gevent.monkey" not in sys.modules:
    from threading import local
else:  # gevent's replacement raises in the interpreter's last collections.
    local = sys.modules["gevent.monkey"].get_original("threading", "local")


class _Collection(local):
    """Whether this thread is collecting garbage. Reading `start` or `stop` sets that, in native code alone."""

    running = False
    start = property(methodcaller("__setattr__", "running", True))
    stop = property(methodcaller("__setattr__", "running", False))


class _State:
    thread_started = False


_collection = _Collection()
# The collector calls this with "start" or "stop". It must not be a Python function: a signal that arrives during a
# collection is handled in the next Python code, and the collector would discard its exception, such as Ctrl+C's.
_on_collection = partial(getattr, _collection)

_state = _State()
_waiting: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
_workers: set[int] = set()  # These are the ids of the threads that are running the waiting jobs.


def run(job: Callable[..., object], *args: Any) -> None:
    """Run a job now, unless this thread is in the middle of a collection."""
    if _collection.running:
        _waiting.append((job, args))
        _start_thread()
        return
    try:
        job(*args)
    except Exception as failure:
        report("ending a span", failure)


def drain(timeout: float) -> None:
    """Run the jobs that wait.

    This does nothing inside a collection or inside such a job, which would wait for itself.
    """
    if _collection.running or get_ident() in _workers:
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
    _collection.running = False  # If a finalizer called this, we shall not hear that its collection has stopped.


def _start_thread() -> None:
    """One thread runs all the jobs, so that spans end in the order in which they were dropped."""
    if _state.thread_started:
        return
    _state.thread_started = True
    try:
        _thread.start_new_thread(_work_and_leave, ())  # `Thread.start` takes locks that the interrupted code may hold.
    except RuntimeError:  # No thread starts at exit, where `drain` does the work.
        _state.thread_started = False


def _work_and_leave() -> None:
    try:
        _work()
    finally:
        _state.thread_started = False
    if _waiting:  # A job came as this thread was leaving.
        _start_thread()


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
    _state.thread_started = False
    _waiting.clear()
    _workers.clear()


at_fork(after_in_child=_forget_parent)
