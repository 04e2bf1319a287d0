"""Running a user's program as if we were not there: it has our terminal and our signals, and we end as it does."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

import typer

from raindrop_playground.cli.common import fail

SIGNAL_SECONDS = 0.2
"""How long the main thread may block. It runs the handlers, and is not woken if another thread takes a signal."""
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def run_program(argv: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a child that shares our terminal and gets our signals. Negative if a signal ended it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        if child is None:
            early.append(number)
        # A terminal sends its keys to the child as well, which must not get them twice.
        elif not (signal.Signals(number).name in _FROM_KEYBOARD and _in_foreground()):
            child.send_signal(number)

    numbers = [number for name in _PASSED_ON if (number := getattr(signal, name, None))]
    # One that is ignored, as under nohup, is left so for the child to inherit.
    before = {each: signal.signal(each, pass_on) for each in numbers if signal.getsignal(each) != signal.SIG_IGN}
    try:
        child = subprocess.Popen(argv, env=env, close_fds=False)
        for number in early:
            child.send_signal(number)
        (waiter := threading.Thread(target=child.wait, daemon=True)).start()
        while waiter.is_alive():
            waiter.join(SIGNAL_SECONDS)
        return child.returncode
    except OSError as error:
        fail(f"cannot run {argv[0]}: {error.strerror}", 127 if isinstance(error, FileNotFoundError) else 126)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def exit_as(status: int) -> NoReturn:
    """End as a child did, by the same signal if it was one: a shell's loop stops only for that."""
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    raise typer.Exit(status if status >= 0 else 128 - status)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return os.name == "nt"
