"""`raindrop run`."""

__lazy_modules__ = [
    "raindrop_playground.text.calls",
    "raindrop_playground.queries",
    "raindrop_playground.run_notes",
    "tempfile",
]

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from raindrop_playground.cli.common import Db, fail, suggest
from raindrop_playground.cli.programs import exit_as, run_program
from raindrop_playground.queries import Filter, open_store
from raindrop_playground.run_notes import FOLDER_VARIABLE, LISTENING
from raindrop_playground.store import RUN_VARIABLE, StoreError, locate, schema
from raindrop_playground.text.calls import print_calls
from raindrop_playground.text.terminal import counted, notice

_BOOTSTRAP = str(Path(__file__).parents[1] / "bootstrap")
_SUMMARY_ROWS = 20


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
