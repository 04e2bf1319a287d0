"""Read tools from a file."""

import json
import os
import re
from collections.abc import Callable
from typing import Any, NoReturn

from raindrop.tools.envelopes import is_envelope, unwrap
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ToolError
from raindrop.tools.parsing import MAX_DEPTH, Parsed, parse

MAX_BYTES = 128 * 2**20

_NEXT_VALUE = re.compile(r"\S")


def load(source: str | os.PathLike[str] | bytes, dialect: str | None = None) -> Parsed:
    """The tools in a JSON or JSON Lines file: a list, one tool, MCP `tools/list` replies, or one request body."""
    values = decode(source if isinstance(source, bytes) else read(source))
    if len(values) == 1 and not isinstance(values[0], str):
        return parse(values[0], dialect)
    entries: list[Any] = []
    for number, value in enumerate(values, 1):
        if isinstance(value, dict) and is_envelope(value):
            if not value.keys() <= {"jsonrpc", "id", "result", "tools", "nextCursor", "_meta"}:
                raise ToolError(
                    f"the file holds {len(values)} values and number {number} is a request; give one request"
                )
            value = unwrap(value)
        entries += value if isinstance(value, list) else [value]
    return parse(entries, dialect)


def read(path: str | os.PathLike[str]) -> bytes:
    """At most one byte more than `decode` takes."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ToolError(f"cannot read the file: {error.strerror}") from None


def decode(data: bytes, object_hook: Callable[[Json], Any] | None = None) -> list[Any]:
    """The values in JSON or JSON Lines."""
    if len(data) > MAX_BYTES:
        raise ToolError(f"the file is larger than {MAX_BYTES // 2**20} MiB")

    def refuse(constant: str) -> NoReturn:
        bare = (match for match in re.finditer(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity)', text) if match[1])
        raise json.JSONDecodeError("Not a JSON number", text, next(bare).start())

    decode_at = json.JSONDecoder(parse_constant=refuse, object_hook=object_hook).raw_decode
    values, end = [], 0
    try:
        text = data.decode(json.detect_encoding(data))
        while start := _NEXT_VALUE.search(text, end):
            value, end = decode_at(text, start.start())
            values.append(value)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ToolError(f"line {line} is not valid {error.encoding.upper()}; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        found = error.doc[error.pos : error.pos + 20].partition("\n")[0].rstrip()
        cause = error.msg + (f" (found {found!r})" if found else "")
        raise ToolError(f"invalid JSON at line {error.lineno}, column {error.colno}: {cause}") from None
    except ValueError as error:
        raise ToolError(f"invalid JSON: {error}") from None
    except RecursionError:
        raise ToolError(f"the JSON is nested deeper than {MAX_DEPTH} levels") from None
    if not values:
        raise ToolError("the file is empty; write [] for no tools")
    return values
