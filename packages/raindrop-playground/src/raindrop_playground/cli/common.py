"""What the commands share: options, opening the store, errors and next steps."""

__lazy_modules__ = ["raindrop_playground.queries", "shlex"]

import shlex
import time
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from raindrop_playground.queries import Store, open_store
from raindrop_playground.store import locate
from raindrop_playground.text.terminal import counted, notice

Db = Annotated[
    str | None,
    typer.Option(
        "--db", metavar="STORE", help="A file or a clickhouse:// URL. Default: RAINDROP_DB, or .raindrop/traces.db."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_PROGRESS_SECONDS = 2


def open_db(db: str | None) -> "Store":
    """The store, for reading. One that is named but missing is more likely a slip than empty."""
    place = locate(db)
    if db and not isinstance(place, str) and not place.exists():
        fail(f"no store at {place}")
    return open_store(place)


def suggest(db: str | None, *commands: str) -> None:
    """Name the next steps. A URL is not repeated, as it may hold a password."""
    option = f" --db {'URL' if '://' in db else shlex.quote(db)}" if db else ""
    notice("Next: " + ", ".join(f"raindrop {command}{option}" for command in commands))


def progress(verb: str, noun: str) -> Callable[[int], None]:
    """Gives a function to call with the count so far. It says nothing about work that is quick."""
    last = time.monotonic()

    def show(count: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _PROGRESS_SECONDS:
            last = time.monotonic()
            notice(f"{verb} {counted(count, noun)}...")

    return show


def fail(text: str, status: int = 2) -> NoReturn:
    notice(f"error: {text}")
    raise typer.Exit(status)
