"""The last flush, however the process ends: by exiting, by SIGTERM, or as a worker of multiprocessing."""

import atexit
import sys
import weakref
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any

import wrapt
from opentelemetry import trace

from raindrop.export import queues
from raindrop.guard import contained
from raindrop.lifecycle import sigterm
from raindrop.otel.provider import global_provider

providers: weakref.WeakSet[trace.TracerProvider] = weakref.WeakSet()
"""The tracer providers that any set-up has named as a destination."""


class _State:
    end_open_work: Callable[[], None] | None = None  # It is None before `start` and after `stop`.
    watching_multiprocessing = False


_state = _State()


def start(end_open_work: Callable[[], None]) -> None:
    """Call this for each set-up. `end_open_work` ends the streams and interactions that are still open."""
    _state.end_open_work = end_open_work
    # Exit hooks run last first. What is open must end before any provider that exists by now shuts down.
    atexit.unregister(_end_open_work)
    atexit.register(_end_open_work)
    if not _state.watching_multiprocessing:
        _state.watching_multiprocessing = True
        wrapt.register_post_import_hook(_watch_forked_workers, "multiprocessing.util")
    _prepare_for_termination()


def stop() -> None:
    """Give SIGTERM back. What is queued is still flushed at exit."""
    _state.end_open_work = None
    _release_sigterm()


def flush_providers(named: Iterable[trace.TracerProvider], timeout: float) -> bool:
    """Flush these tracer providers and the global one. False if one says that it failed."""
    deadline = monotonic() + timeout
    flushed = True
    for provider in _with_global(named):
        if force_flush := getattr(provider, "force_flush", None):
            with sigterm.postponed(), contained("flushing the application's tracer provider"):
                flushed &= force_flush(int(max(deadline - monotonic(), 0) * 1000)) is not False
    return flushed


def _with_global(named: Iterable[trace.TracerProvider]) -> set[trace.TracerProvider]:
    return {provider for provider in (global_provider(), *named) if provider}


def _prepare_for_termination() -> None:
    """Arrange for a last flush in the way that suits this process: the main one, a worker, or a worker of a pool."""
    name = _worker_name()
    in_pool = name is not None and "PoolWorker" in name
    if in_pool:  # A Pool kills its workers as soon as it has their results.
        queues.urgency.wait_for_delivery = True
    # Python runs a handler only between calls into native code, and `terminate()` is how a program gets rid of a worker
    # that is stuck in one. So a worker has our handler only once it has something to lose.
    if name is None or _with_global(providers):
        _flush_on_sigterm()
    elif not in_pool:
        queues.on_use.add(_flush_on_sigterm)


def _worker_name() -> str | None:
    """The name of this process if multiprocessing started it, or else None."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is None:
        return None
    # A spawned worker has its name, but no parent yet, while it imports the main module.
    name: str = multiprocessing.current_process().name
    return name if multiprocessing.parent_process() or name != "MainProcess" else None


def _watch_forked_workers(util: Any) -> None:
    util.register_after_fork(_state, lambda _: _begin_forked_worker())


def _begin_forked_worker() -> None:
    """multiprocessing has just dropped the exit hooks that this worker inherited, those of providers included."""
    if _state.end_open_work:
        atexit.register(_finish, queues.EXIT_SECONDS)
        _release_sigterm()
        _prepare_for_termination()


def _flush_on_sigterm() -> None:
    with contained("watching for SIGTERM"):
        sigterm.flush_first(_finish)


def _release_sigterm() -> None:
    queues.on_use.discard(_flush_on_sigterm)
    sigterm.release()


def _end_open_work() -> None:
    if _state.end_open_work:
        with contained("ending what is open"):
            _state.end_open_work()


def _finish(timeout: float) -> None:
    deadline = monotonic() + timeout
    _end_open_work()
    queues.hurry_all()  # Our threads send while this one flushes the providers.
    flush_providers(providers, deadline - monotonic())
    queues.flush_for_exit(deadline - monotonic())


@atexit.register
def _at_exit() -> None:
    """Registered on import, so that it runs after the program's own hooks. Providers have exit hooks of their own."""
    _end_open_work()
    queues.flush_for_exit(queues.EXIT_SECONDS)
