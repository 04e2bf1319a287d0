"""A list of tools that is named on the command line: a file, stdin, a stored call or a live MCP server."""

__lazy_modules__ = ["raindrop_playground.queries.checks"]

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import typer

from raindrop import tools
from raindrop.tools import decoding, files
from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json, dumps
from raindrop.tools.model import REDACTED
from raindrop.tools.parsing import Parsed
from raindrop_playground.cli.common import fail, open_db
from raindrop_playground.queries.checks import doubt_about_call, tools_of_call
from raindrop_playground.text.terminal import counted, notice
from raindrop_playground.tool_files import doubt_about_file, is_call_id, load_tools

McpConfig = Annotated[
    str | None,
    typer.Option(
        "--mcp-config",
        metavar="FILE",
        help="Where mcp:NAME is defined. Default: .mcp.json, .cursor/mcp.json or .vscode/mcp.json.",
    ),
]


def read_tools(name: str, db: str | None, shape: str | None = None, *, mcp_config: str | None = None) -> Parsed:
    return _read(name, db, shape, mcp_config)[0]


def read_declarations(name: str, db: str | None, *, mcp_config: str | None = None) -> list[Json]:
    """One for each tool, in the shape it came in, which says how to convert it. A file's credentials are kept."""
    found, data = _read(name, db, None, mcp_config)
    declarations = [dialect(found.origins[tool.qualified_name]).write_tools([tool])[0] for tool in found]
    if data and REDACTED in dumps(declarations):
        # Two entries that differ only in a credential read alike, so they are matched in order.
        waiting = [index for index, tool in enumerate(found) if tool.type != "function" and REDACTED in tool.to_json()]
        for written in _objects(decoding.decode(data)):
            with suppress(ValueError, StopIteration):
                [tool] = tools.parse([written])
                index = next(index for index in waiting if found[index] == tool)
                declarations[index] = written
                waiting.remove(index)
    return declarations


def _read(name: str, db: str | None, shape: str | None, mcp_config: str | None) -> tuple[Parsed, bytes | None]:
    """The tools, and the file's bytes if they came from one."""
    if name.startswith("mcp:"):
        return _of_server(name.removeprefix("mcp:"), mcp_config), None
    if is_call_id(name):
        return _of_call(name, db), None
    label = "stdin" if name == "-" else name
    try:
        data = _stdin() if name == "-" else files.read(name)
        found = load_tools(data, shape)
    except tools.ToolError as error:
        fail(f"{label}: {error}")
    if doubt := doubt_about_file(label, found):
        notice(doubt)
    return found, data


def _stdin() -> bytes:
    return sys.stdin.buffer.read(decoding.MAX_BYTES + 1) if sys.stdin else b""


def _of_call(id: str, db: str | None) -> Parsed:
    store = open_db(db)
    found = tools_of_call(store, id)
    if doubt := doubt_about_call(store, id):
        notice(doubt)
    return found


def _of_server(name: str, mcp_config: str | None) -> Parsed:
    # The MCP SDK takes most of a second to import, and Python 3.13 has no lazy imports.
    from raindrop_playground.mcp_client.config import find_server
    from raindrop_playground.mcp_client.listing import list_tools

    server = find_server(name, mcp_config)
    notice(f"asking {server.label} for its tools")
    found = tools.parse(list_tools(server), "mcp")
    notice(f"it lists {counted(len(found), 'tool')}")
    return found


def _objects(value: Any) -> Iterator[Json]:
    """Every object, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for member in value if isinstance(value, list) else ():
        yield from _objects(member)
