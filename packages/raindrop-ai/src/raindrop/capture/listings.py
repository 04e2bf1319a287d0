"""For integrations: tell of the tools that an MCP server has listed."""

import functools
from collections.abc import Iterable

from raindrop import tools
from raindrop.context import listings
from raindrop.context.listings import Listing
from raindrop.tools.jsonio import Json, dumps, encodable, loads
from raindrop.tools.model import Tool, ToolError, ToolList

__all__ = ["Listing", "record_listing"]


def record_listing(
    server: str, version: str | None, entries: Iterable[Json], replacing: Listing | None = None
) -> Listing:
    """Have later model calls refer to a server's whole list, which is given as MCP spells it.

    `replacing` is what this returned for the same session before.
    """
    return listings.add(server, version, _tool_list(dumps(list(entries))), replacing)


@functools.lru_cache(maxsize=16)
def _tool_list(entries: str) -> ToolList:
    """Some frameworks ask for the list again before every model call."""
    return ToolList(map(_read, loads(entries)))


def _read(entry: Json) -> Tool:
    try:
        return tools.parse([entry], "mcp")[0]
    except ToolError:  # A tool that we cannot read was listed all the same.
        return Tool(type="function", name=encodable(entry["name"]))
