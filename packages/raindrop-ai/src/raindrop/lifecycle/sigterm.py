"""A bounded flush between SIGTERM and the end that it brings.

Our handler stands in for the default action, and for nothing else. The program sees `SIG_DFL` where our handler is, so
code that chains handlers or tests for the default behaves as it does without us. When the program restores the default,
as uvicorn and asyncio do on their way out, our handler comes back.
"""

import atexit
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from raindrop.export.queues import urgency
from raindrop.guard import at_fork, contained
from raindrop.patching import patch

FLUSH_SECONDS = 5.0  # This is half of the time that `docker stop` allows.
_GRACE_SECONDS = 0.5  # This leaves time for the warning about what was not delivered.

_set_handler = signal.signal
_get_handler = signal.getsignal


class _State:
    flush: Callable[[float], None] | None = None
    terminating = False
    postponing = False


_state = _State()
_forking = threading.local()


def flush_first(flush: Callable[[float], None]) -> None:
    """From now on, a SIGTERM that would kill the process first calls `flush` with the seconds that it may take."""
    if os.name != "posix":  # Windows ends a process without running any of its code.
        return
    _state.flush = flush
    patch(signal, "signal", _on_set_handler)
    patch(signal, "getsignal", _on_get_handler)
    try:
        _install()
    except ValueError:
        # Only the main thread may set a handler, and it may be asleep. Until it has, the queues hold nothing back.
        if not urgency.send_at_once:
            urgency.send_at_once = True
            ctypes.pythonapi.Py_AddPendingCall(_pending_call, None)


def release() -> None:
    _state.flush = None
    if _get_handler(signal.SIGTERM) is _on_sigterm and threading.current_thread() is threading.main_thread():
        _set_handler(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def postponed() -> Iterator[None]:
    """For a block that holds a lock which the flush needs: a SIGTERM that interrupts it takes effect when it ends."""
    if _state.terminating or _state.postponing or threading.current_thread() is not threading.main_thread():
        yield
        return
    _state.postponing = True
    try:
        yield
    finally:
        _state.postponing = False
        if _state.terminating:
            _flush_and_die()


def _install() -> None:
    # The first process of a container is not killed by a SIGTERM that it does not handle, so it has nothing to lose.
    # The C function is asked because `getsignal` knows nothing of the handlers that native libraries set.
    if _state.flush and os.getpid() != 1 and _native_handler(signal.SIGTERM) is None:
        _set_handler(signal.SIGTERM, _on_sigterm)


def _install_on_main_thread(_: object) -> int:
    with contained("watching for SIGTERM"):
        _install()
        urgency.send_at_once = False
    return 0


# These use Python's documented C interface, for two things that the `signal` module cannot do.
_native_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_install_on_main_thread)


def _on_set_handler(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    previous = wrapped(*args, **kwargs)
    if not _state.terminating:
        with contained("watching for SIGTERM"):
            _install()
    return signal.SIG_DFL if previous is _on_sigterm else previous


def _on_get_handler(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    handler = wrapped(*args, **kwargs)
    return signal.SIG_DFL if handler is _on_sigterm else handler


def _on_sigterm(number: int, frame: object) -> None:
    # A program that imported `signal.signal` by name before `init` can find this handler and call it from its own.
    # That program decides how it ends. A second SIGTERM, as when a whole process group gets one, changes nothing.
    if _state.terminating or _get_handler(signal.SIGTERM) is not _on_sigterm:
        return
    _state.terminating = True
    # The flush runs on this thread, whose interrupted code may hold a lock that it needs. The alarm ends any such wait.
    _set_handler(signal.SIGALRM, _die)
    signal.setitimer(signal.ITIMER_REAL, FLUSH_SECONDS + _GRACE_SECONDS)
    if _state.postponing:
        return
    gevent = sys.modules.get("gevent")
    if gevent and isinstance(gevent.getcurrent(), gevent.hub.Hub):
        # gevent's event loop may not block, so a greenlet flushes. The program may reach its own end before that one.
        gevent.spawn(_flush_and_die)
        atexit.register(_flush_and_die)
    else:
        _flush_and_die()


def _flush_and_die() -> None:
    try:
        if _state.flush:
            _state.flush(FLUSH_SECONDS)
    finally:
        _die()


def _die(*_: object) -> None:
    _set_handler(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTERM)


def _before_fork() -> None:
    """Block SIGTERM during a fork, since Python forgets a handled signal that reaches a child as it starts."""
    ours = _get_handler(signal.SIGTERM) is _on_sigterm
    _forking.holding = ours and signal.SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _stop_holding() -> None:
    if getattr(_forking, "holding", False):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _in_forked_child() -> None:
    _state.terminating = _state.postponing = False
    if signal.SIGTERM in signal.sigpending():
        release()  # This child has nothing of its own to flush yet.
    _stop_holding()
    _install()  # The parent may have had no handler, as the first process of a container has none.


at_fork(before=_before_fork, after_in_parent=_stop_holding, after_in_child=_in_forked_child)
