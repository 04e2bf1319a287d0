"""Reads the declarations that the user gives as an override."""

from collections.abc import Iterable, Mapping
from typing import Any

from raindrop import plugins, tools
from raindrop.guard import warn_once
from raindrop.records.offer import Override, Rank
from raindrop.tools.model import Tool, ToolError, ToolList, Unknown

type Declarations = Iterable[Any]


def read_tools(declarations: Declarations, integration: str = "") -> ToolList:
    """Declarations of any shape, frameworks' own objects included. `integration` is asked about those first."""
    if isinstance(declarations, Mapping | str | bytes | Tool) or not isinstance(declarations, Iterable):
        raise ToolError(f"tools must be a list of declarations, not {type(declarations).__name__}")
    read: list[Tool] = []
    entries = list(declarations)
    if all(isinstance(entry, Mapping | Tool) for entry in entries):
        return ToolList(tools.parse(entries))
    for index, entry in enumerate(entries):
        try:
            read += tools.parse(plugins.declare(entry, first=integration))
        except Exception as error:
            raise ToolError(f"tools[{index}], a {type(entry).__name__}, is not a tool: {error}") from error
    return ToolList(read)


def at_setup(declarations: Declarations | None, rank: Rank, integration: str = "") -> Override | None:
    """Read an override that is given at set-up, where a bad declaration raises `ToolError`."""
    return None if declarations is None else Override(read_tools(declarations, integration), rank)


def on_request(
    declarations: Declarations | None, rank: Rank, integration: str = "", source: str | None = None
) -> Override | None:
    """Read an override that is given on the request path, where nothing may raise.

    A bad declaration is logged and makes the list unknown, since the captured one may be what the user meant to hide.
    """
    if declarations is None:
        return None
    try:
        return Override(read_tools(declarations, integration), rank, source)
    except Exception as error:
        warn_once("override", "raindrop: the tools of calls under an unreadable override are unknown: %s", error)
        return Override(Unknown("override.invalid"), rank)
