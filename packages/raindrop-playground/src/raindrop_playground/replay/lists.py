"""The work on a list of tools that is the same for every call that had the list, done once.

A trial prepares many calls with few lists, and this work takes far longer than the rest. What these functions return is
shared, so never edit it.
"""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from raindrop import tools
from raindrop.tools import Conversion, Finding, Tool, ToolChoice, dialects
from raindrop.tools.jsonio import Json, dumps
from raindrop.tools.parsing import Parsed
from raindrop_playground.replay import patching

_MOST_REMEMBERED = 32


@dataclass(frozen=True)
class _Arguments:
    text: str
    values: tuple[Any, ...] = field(compare=False)


def _remembered[*Parameters, Returned](
    function: Callable[[*Parameters], Returned],
) -> Callable[[*Parameters], Returned]:
    """Like `lru_cache`, but arguments are the same if their JSON is, so they need not be hashable."""

    @functools.lru_cache(maxsize=_MOST_REMEMBERED)
    def cached(arguments: _Arguments) -> Returned:
        return function(*arguments.values)

    def call(*values: *Parameters) -> Returned:
        try:
            text = dumps(values)
        except (TypeError, RecursionError):  # A declaration may be a framework's object.
            return function(*values)
        return cached(_Arguments(text, values))

    return call


@_remembered
def parse(declarations: Any) -> Parsed:
    return tools.parse(declarations)


@_remembered
def read(entries: Any, dialect: str) -> list[Tool]:
    return dialects.dialect(dialect).read_tools(entries)


@_remembered
def documents(listed: Iterable[Tool]) -> frozenset[str]:
    return frozenset(tool.to_json() for tool in listed)


@_remembered
def check(declarations: Any, dialect: str, model: str) -> list[Finding]:
    return tools.check(declarations, dialect, model=model)


@_remembered
def convert(
    declarations: Any, origins: Mapping[str, str], dialect: str, choice: ToolChoice | None, repair: bool, model: str
) -> Conversion:
    """`origins` says which dialect each tool was first read in."""
    parsed = copy.copy(parse(declarations))
    parsed.origins = dict(origins)
    return tools.convert(parsed, dialect, choice, repair=repair, model=model)


@_remembered
def patch(recorded: Any, wanted: list[Json], dialect: str) -> list[Json]:
    return patching.patch_tools(recorded, wanted, dialects.dialect(dialect))
