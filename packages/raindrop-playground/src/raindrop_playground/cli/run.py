"""`raindrop run`."""

__lazy_modules__ = [
    "raindrop_playground.cli.render",
    "raindrop_playground.queries",
    "raindrop_playground.run_notes",
    "tempfile",
]

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from raindrop_playground.cli.common import Db, counted, fail, notice, suggest
from raindrop_playground.cli.render import print_calls
from raindrop_playground.queries import Filter, open_store
from raindrop_playground.run_notes import FOLDER_VARIABLE, LISTENING
from raindrop_playground.store import RUN_VARIABLE, StoreError, locate, schema

SIGNAL_SECONDS = 0.2
"""How long the main thread may block. It runs the handlers, and is not woken if another thread takes a signal."""

_BOOTSTRAP = str(Path(__file__).parents[1] / "bootstrap")
_SUMMARY_ROWS = 20
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="PROGRAM [ARGS]...", help="app.py, or after -- any command, or -m MODULE.")
    ],
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print no summary.")] = False,
    db: Db = None,
) -> None:
    """Run a Python program and record its model calls."""
    argv = _argv(command)
    path = writable_store(db, "run")
    run_id = os.urandom(8).hex()
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, (_BOOTSTRAP, os.environ.get("PYTHONPATH")))),
        "RAINDROP_RUN_STORE": str(path),  # RAINDROP_DB would displace the program's own destinations.
        RUN_VARIABLE: run_id,
    }
    if os.environ.get("RAINDROP_DB"):  # A relative path would mean another store in another directory.
        environment["RAINDROP_DB"] = str(locate())
    with tempfile.TemporaryDirectory(prefix="raindrop-run-", ignore_cleanup_errors=True) as folder:
        status = run_program(argv, environment | {FOLDER_VARIABLE: folder})
        notes = {note.name for note in Path(folder).glob("*")}
    open_store(path)  # This stores what a killed process had queued.
    if not quiet:
        summarise(path, run_id, _why_nothing(notes), named=bool(db))
    exit_as(status)


run.context_settings = {"allow_interspersed_args": False}  # type: ignore[attr-defined]


def _why_nothing(notes: set[str]) -> str:
    """What to say if no call was recorded."""
    if LISTENING not in notes:
        cause = (
            "Capture never started: the program must be Python, run without -I, -E or -S, "
            f"and have raindrop-playground installed, as {sys.executable} does."
        )
    elif unknown := sorted(notes - {LISTENING}):
        cause = f"The program imported {', '.join(unknown)}, which raindrop has no integration for."
    else:
        cause = "`raindrop doctor` lists the SDKs that are captured."
    return f"{cause}\nA client whose base URL can be set is recorded by: raindrop proxy -- COMMAND"


def writable_store(db: str | None, command: str) -> Path:
    """Better to refuse now than to lose a whole run."""
    path = locate(db)
    if isinstance(path, str):
        fail(f"{command} records into a file, and the store is a URL: name a file with --db")
    with schema.connect(path, create=True) as connection:
        connection.execute("BEGIN IMMEDIATE")
    return path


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


def _argv(command: list[str]) -> list[str]:
    program = command[0]
    if program.endswith((".py", ".pyz")) and not os.path.exists(program) and not shutil.which(program):
        fail(f"no such file: {program}")
    if program.startswith("-") or (program.endswith((".py", ".pyz")) and os.path.exists(program)):
        return [sys.executable, *command]
    # The environment that holds this command need not be activated for its pytest to be found.
    found = shutil.which(program) or shutil.which(program, path=os.path.dirname(sys.executable))
    if found:
        return [found, *command[1:]]
    return [sys.executable, *command] if os.path.exists(program) else command


def summarise(path: Path, run_id: str, hint: str, *, named: bool) -> None:
    """Print a run's calls, or `hint` if it made none."""
    with suppress(OSError):  # If stderr is closed, the program's status must still get through.
        try:
            _print_summary(path, run_id, hint, named=named)
        except StoreError as error:
            notice(f"raindrop: {error}")


def _print_summary(path: Path, run_id: str, hint: str, *, named: bool) -> None:
    store = open_store(path)
    total = store.count(Filter(run=run_id))
    if not total:
        notice(f"raindrop: no model calls were recorded. {hint}")
        return
    calls = store.calls(Filter(run=run_id), _SUMMARY_ROWS).items
    shown = f"; the last {len(calls)}:" if total > len(calls) else ""
    notice("")
    notice(f"raindrop: recorded {counted(total, 'model call')} in {path}{shown}")
    print_calls(calls[::-1], err=True)
    suggest(str(path) if named else None, "trace last", "why TOOL", "ui")
