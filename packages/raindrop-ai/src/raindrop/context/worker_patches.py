"""The patches that carry scopes into threads, pools and processes. No other context of the program's goes along."""

import functools
import sys
import threading
from collections.abc import Callable
from contextvars import Context, ContextVar
from types import BuiltinMethodType
from typing import Any

from raindrop import patching
from raindrop.guard import contained

type Carry = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Wraps a function that is about to be handed to a worker, or gives it back if there is nothing to carry."""

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")

# This is true while an executor takes a job, which is also when it starts its worker processes.
_submitting = ContextVar("raindrop.submitting", default=False)


@functools.cache
def follow(to_thread: Carry, to_job: Carry, to_process: Carry, outside_scopes: Carry) -> None:
    """Install the patches, once. This is called as a scope opens, so a program that opens none has nothing patched."""
    on_thread_job = functools.partial(_on_submit, to_job)
    on_process_job = functools.partial(_on_submit, to_process)

    def patch_thread_executor(module: Any) -> None:
        patching.patch(module.ThreadPoolExecutor, "submit", on_thread_job)

    def patch_process_executor(module: Any) -> None:
        patching.patch(module.ProcessPoolExecutor, "submit", on_process_job)

    def patch_pools(module: Any) -> None:
        def on_job(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
            on_submit = on_thread_job if isinstance(pool, module.ThreadPool) else on_process_job
            return on_submit(wrapped, pool, args, kwargs)

        for method in _POOL_METHODS:
            patching.patch(module.Pool, method, on_job)

    def patch_process(module: Any) -> None:
        patching.patch(module.BaseProcess, "start", functools.partial(_on_process_start, to_process, outside_scopes))

    with contained("following threads and pools"):
        patching.patch(threading.Thread, "start", functools.partial(_on_thread_start, to_thread))
        patching.when_imported("concurrent.futures.thread", patch_thread_executor)
        patching.when_imported("concurrent.futures.process", patch_process_executor)
        patching.when_imported("multiprocessing.pool", patch_pools)
        patching.when_imported("multiprocessing.process", patch_process)


def _on_submit(carry: Carry, wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    # This subclass of the executor pickles its jobs, and runs them in another interpreter.
    isolated = getattr(sys.modules.get("concurrent.futures.interpreter"), "InterpreterPoolExecutor", ())
    if args and not _brings_context(args[0]) and not isinstance(pool, isolated):
        args = (carry(args[0]), *args[1:])
    elif not args and "func" in kwargs:  # A `Pool` also takes its job by name.
        kwargs = {**kwargs, "func": carry(kwargs["func"])}
    token = _submitting.set(True)
    try:
        return wrapped(*args, **kwargs)
    finally:
        _submitting.reset(token)


def _brings_context(job: Any) -> bool:
    """Whether it is a `Context.run`, as from `asyncio.to_thread`, and so would not see a scope put around it."""
    function = job.func if type(job) is functools.partial else job
    return type(function) is BuiltinMethodType and type(function.__self__) is Context


def _on_thread_start(carry: Carry, wrapped: Any, thread: Any, args: Any, kwargs: Any) -> Any:
    """A subclass may define any `run`, so the thread itself gets one of ours, which removes itself as it begins."""
    run = thread.run
    if thread.ident is not None or (carried := carry(run)) is run:
        return wrapped(*args, **kwargs)

    def begin() -> Any:
        restore()
        return carried()

    restore = _replace_run(thread, begin)
    try:
        return wrapped(*args, **kwargs)
    except RuntimeError:  # The thread could not be started.
        restore()
        raise


def _on_process_start(carry: Carry, outside_scopes: Carry, wrapped: Any, process: Any, args: Any, kwargs: Any) -> Any:
    if _submitting.get() or "PoolWorker" in process.name:
        # A pool's worker outlives the scope that it was started in, and each of its jobs brings its own. A fork would
        # copy that scope, so the worker is started outside it.
        return outside_scopes(wrapped)(*args, **kwargs)
    run = process.run
    if (carried := carry(run)) is run:
        return wrapped(*args, **kwargs)
    restore = _replace_run(process, carried)
    try:
        return wrapped(*args, **kwargs)
    finally:
        restore()  # The new process has its copy by now.


def _replace_run(worker: Any, run: Callable[[], Any]) -> Callable[[], None]:
    """Give a thread or a process another `run`. Returns a function that undoes this."""
    own_run = vars(worker).get("run")
    worker.run = run

    def restore() -> None:
        if own_run is None:
            del worker.run
        else:
            worker.run = own_run

    return restore
