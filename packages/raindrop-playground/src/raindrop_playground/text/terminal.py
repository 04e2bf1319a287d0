"""Output that is safe for a terminal, whatever a recorded text holds."""

__lazy_modules__ = ["json", "msgspec", "raindrop.tools.jsonio"]

import json
import re
import sys
import unicodedata
from collections.abc import Container, Iterable, Sequence
from typing import Any

import msgspec
import typer

from raindrop.tools.jsonio import dumps

# Control characters, the marks that reorder text, and lone surrogates.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")  # JSON escapes the others.
_UNSAFE = re.compile("[\x00-\x1f" + _UNSAFE_IN_JSON.pattern[1:])


def safe(text: object, lines: bool = False) -> str:
    """Recorded text, with what a terminal would obey spelled out. `lines` keeps line breaks and tabs."""
    return _UNSAFE.sub(lambda found: found[0] if lines and found[0] in "\n\t" else ascii(found[0])[1:-1], str(text))


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"  # A closed stream is None.
    typer.secho(safe(text, lines=True).encode(encoding, "backslashreplace").decode(encoding), err=err, **style)


def notice(text: str) -> None:
    say(safe(text), err=True)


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
