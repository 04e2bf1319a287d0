"""Ends that the garbage collector triggers.

A dropped stream is closed inside whichever allocation starts a collection, perhaps one made under an exporter's
lock. Taking that lock again would hang the program, so such ends are handed to a thread.
"""

import gc
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from raindrop.guard import at_fork, contained, report


class _State:
    collector: int | None = None  # the thread that is collecting now
    jobs: "SimpleQueue[tuple[Callable[..., object], tuple[Any, ...]]] | None" = None


_state = _State()
_starting = threading.Lock()


def run(job: Callable[..., object], *args: Any) -> None:
    """Run a job now, unless this thread is in the middle of a collection."""
    if _state.collector is not None and _state.collector == threading.get_ident() and _state.jobs is not None:
        _state.jobs.put((job, args))
        return
    try:
        job(*args)
    except Exception as failure:
        report("ending a span", failure)


def expect() -> None:
    """Call this when making anything that the collector may end: a thread cannot be started safely from there."""
    if _state.jobs is None:
        with _starting, contained("starting a thread"):
            if _state.jobs is None:
                jobs: SimpleQueue[Any] = SimpleQueue()
                threading.Thread(target=_work, args=(jobs,), name="raindrop-ends", daemon=True).start()
                _state.jobs = jobs
                gc.callbacks.append(_on_collection)


def drain(timeout: float) -> None:
    if _state.jobs is not None:
        done = threading.Event()
        _state.jobs.put((done.set, ()))
        done.wait(timeout)


def _on_collection(phase: str, info: object, thread_id: Callable[[], int] = threading.get_ident) -> None:
    _state.collector = thread_id() if phase == "start" else None


def _work(jobs: "SimpleQueue[Any]") -> None:
    while True:
        _run_next(jobs)


def _run_next(jobs: "SimpleQueue[Any]") -> None:
    job, args = jobs.get()
    run(job, *args)


def _forget_parent() -> None:
    global _starting
    _starting = threading.Lock()
    if _state.jobs is not None:
        _state.jobs = None
        gc.callbacks.remove(_on_collection)


at_fork(after_in_child=_forget_parent)
