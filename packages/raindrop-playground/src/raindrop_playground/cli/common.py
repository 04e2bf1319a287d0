"""What the commands share: options, errors, and output that is safe for a terminal."""

__lazy_modules__ = ["json", "msgspec", "raindrop.tools.jsonio", "raindrop_playground.queries", "shlex"]

import json
import re
import shlex
import sys
import time
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Annotated, Any, NoReturn

import msgspec
import typer

from raindrop.tools.jsonio import dumps
from raindrop_playground.queries import Store, open_store
from raindrop_playground.store import locate

Db = Annotated[
    str | None,
    typer.Option(
        "--db", metavar="STORE", help="A file or a clickhouse:// URL. Default: RAINDROP_DB, or .raindrop/traces.db."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_PROGRESS_SECONDS = 2

# Control characters, the marks that reorder text, and lone surrogates.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")  # JSON escapes the others.
_UNSAFE = re.compile("[\x00-\x1f" + _UNSAFE_IN_JSON.pattern[1:])


def open_db(db: str | None) -> "Store":
    """The store, for reading. One that is named but missing is more likely a slip than empty."""
    place = locate(db)
    if db and not isinstance(place, str) and not place.exists():
        fail(f"no store at {place}")
    return open_store(place)


def safe(text: object, lines: bool = False) -> str:
    """Recorded text, with what a terminal would obey spelled out. `lines` keeps line breaks and tabs."""
    return _UNSAFE.sub(lambda found: found[0] if lines and found[0] in "\n\t" else ascii(found[0])[1:-1], str(text))


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"  # A closed stream is None.
    typer.secho(safe(text, lines=True).encode(encoding, "backslashreplace").decode(encoding), err=err, **style)


def notice(text: str) -> None:
    say(safe(text), err=True)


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


def print_json(value: Any) -> None:
    try:
        text = msgspec.json.format(msgspec.json.encode(value)).decode()
    except UnicodeEncodeError:  # The value holds a lone surrogate.
        text = json.dumps(msgspec.to_builtins(value), indent=2)
    typer.echo(_safe_json(text))


def print_json_array(values: Iterable[Any]) -> None:
    """One to a line, and as they come: the whole may be gigabytes."""
    opening = b"[\n"
    for value in values:
        sys.stdout.buffer.write(opening + _safe_json(dumps(value)))
        opening = b",\n"
    typer.echo(b"\n]" if opening == b",\n" else b"[]")


def _safe_json(text: str) -> bytes:
    return (text if text.isascii() else _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)).encode()


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], right: Container[int] = (), *, err: bool = False
) -> None:
    """Plain columns, a line to a row, so that grep and cut work. `right` holds the indexes of those that align so."""
    cells = [[header.upper() for header in headers], *([safe(cell) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (gap + row[index] if index in right else row[index] + gap for index, gap in enumerate(gaps))
        return "  ".join(padded).rstrip()

    say(line(cells[0]), err=err, bold=True)
    if cells[1:]:
        say("\n".join(map(line, cells[1:])), err=err)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def did_you_mean(names: Sequence[str]) -> str:
    """A question to follow a sentence, or nothing."""
    return f" Did you mean {' or '.join(names)}?" if names else ""


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)
