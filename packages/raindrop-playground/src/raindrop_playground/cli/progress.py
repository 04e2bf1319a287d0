"""Showing on stderr how far some long work has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from raindrop_playground.text.terminal import notice

_SECONDS_BETWEEN_LINES = 10

type Show = Callable[[str, int, int], None]
"""Is told what is being done, how many are done, and how many there are."""


@contextmanager
def progress_bar() -> Iterator[Show]:
    """A bar on a terminal, which goes when the work ends. A log gets a line now and then."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield _lines()
        return
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda what, done, total: bar.update(task, description=what, completed=done, total=total)


def _lines() -> Show:
    last = time.monotonic()

    def show(what: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            notice(f"{what}: {done:,} of {total:,}")

    return show
