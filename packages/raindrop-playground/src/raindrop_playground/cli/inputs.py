"""A list of tools that is named on the command line: a file, stdin or a stored call."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from raindrop import tools
from raindrop.formats import FORMAT_NAMES, get_format
from raindrop.tools import decoding, files
from raindrop.tools.dialects import dialect
from raindrop.tools.envelopes import ChangedListError
from raindrop.tools.jsonio import Json, dumps
from raindrop.tools.model import REDACTED, Unknown
from raindrop.tools.parsing import Parsed
from raindrop_playground.cli.common import fail, notice, open_db


def read_tools(name: str, db: str | None, shape: str | None = None) -> Parsed:
    return _of_call(name, db) if _is_call(name) else _load(name, _read(name), shape)


def read_declarations(name: str, db: str | None) -> list[Json]:
    """One for each tool, in the shape it came in, which says how to convert it. A file's credentials are kept."""
    data = None if _is_call(name) else _read(name)
    found = _of_call(name, db) if data is None else _load(name, data)
    declarations = [dialect(found.origins[tool.qualified_name]).write_tools([tool])[0] for tool in found]
    if data and REDACTED in dumps(declarations):
        for written in _objects(decoding.decode(data)):
            with suppress(ValueError):
                [tool] = tools.parse([written])
                if tool.type != "function" and REDACTED in tool.to_json():
                    declarations[found.index(tool)] = written
    return declarations


def _is_call(name: str) -> bool:
    return not os.path.exists(name) and bool(re.fullmatch(r"last|[0-9a-fA-F]+(:[0-9a-fA-F]+)?", name))


def _of_call(id: str, db: str | None) -> Parsed:
    store = open_db(db)
    call = store.call(id)
    found = tools.parse(store.tool_list(f"{call.trace_id}:{call.id}"))
    if call.format in FORMAT_NAMES:
        found.origins = dict.fromkeys(found.origins, getattr(get_format(call.format), "dialect_name", "canonical"))
    return found


def _read(file: str) -> bytes:
    if file == "-":
        return sys.stdin.buffer.read(decoding.MAX_BYTES + 1) if sys.stdin else b""
    try:
        return files.read(file)
    except tools.ToolError as error:
        fail(f"{file}: {error}")


def _load(file: str, data: bytes, shape: str | None = None) -> Parsed:
    label = "stdin" if file == "-" else file
    try:
        found = tools.load(data, shape)
    except ChangedListError as error:
        offered = get_format(error.format).read_request(dumps(error.body).encode()).tools
        if isinstance(offered, Unknown):
            fail(f"{label}: the body does not show its tools ({offered.reason})")
        found = tools.parse(offered.tools)
        found.origins = dict.fromkeys(found.origins, error.dialect)
        found.choice, found.request = tools.parse_choice(error.body), error.body
    except tools.ToolError as error:
        fail(f"{label}: {error}")
    if found.partial:
        notice(f"{label} is one page of a longer list: it has a nextCursor")
    return found


def _objects(value: Any) -> Iterator[Json]:
    """Every object, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for member in value if isinstance(value, list) else ():
        yield from _objects(member)
