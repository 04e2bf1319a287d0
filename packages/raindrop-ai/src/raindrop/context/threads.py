"""Carrying scopes into threads and pools. No other context of the program's goes along."""

import functools
import sys
import threading
from collections.abc import Callable
from contextvars import Context
from types import BuiltinMethodType
from typing import Any

from raindrop import patching
from raindrop.guard import contained

type CarryJob = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Wraps a pool's job, so that it runs in the scope that submits it and not in the one that started its worker."""

type CarryThread = Callable[[], Callable[[], None] | None]
"""Called as a thread is started. Gives what that thread must call first, if anything."""

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


@functools.cache
def follow(carry_job: CarryJob, carry_thread: CarryThread) -> None:
    """Called as each scope opens, so a program that opens none has nothing patched."""
    on_submit = functools.partial(_on_submit, carry_job)

    def patch_executor(module: Any) -> None:
        patching.patch(module.ThreadPoolExecutor, "submit", on_submit)

    def patch_pool(module: Any) -> None:
        for method in _POOL_METHODS:
            patching.patch(module.ThreadPool, method, on_submit)

    with contained("following threads"):
        patching.patch(threading.Thread, "start", functools.partial(_on_start, carry_thread))
        patching.when_imported("concurrent.futures.thread", patch_executor)
        patching.when_imported("multiprocessing.pool", patch_pool)


def _on_submit(carry: CarryJob, wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    # This subclass of the executor pickles its jobs, and runs them in another interpreter.
    isolated = getattr(sys.modules.get("concurrent.futures.interpreter"), "InterpreterPoolExecutor", ())
    if args and not _brings_context(args[0]) and not isinstance(pool, isolated):
        args = (carry(args[0]), *args[1:])
    elif not args and "func" in kwargs:  # A `ThreadPool` also takes its job by name.
        kwargs = {**kwargs, "func": carry(kwargs["func"])}
    return wrapped(*args, **kwargs)


def _brings_context(job: Any) -> bool:
    """Whether it is a `Context.run`, as from `asyncio.to_thread`, and so would not see a scope put around it."""
    function = job.func if type(job) is functools.partial else job
    return type(function) is BuiltinMethodType and type(function.__self__) is Context


def _on_start(carry: CarryThread, wrapped: Any, thread: Any, args: Any, kwargs: Any) -> Any:
    """A subclass may define any `run`, so the thread itself gets one of ours, which removes itself as it begins."""
    if thread.ident is not None or (enter := carry()) is None:
        return wrapped(*args, **kwargs)
    own_run = vars(thread).get("run")

    def restore() -> None:
        if own_run is None:
            del thread.run
        else:
            thread.run = own_run

    def run() -> Any:
        restore()
        enter()
        return thread.run()

    thread.run = run
    try:
        return wrapped(*args, **kwargs)
    except RuntimeError:  # The thread could not be started.
        restore()
        raise
