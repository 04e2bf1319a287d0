"""Compare two lists of tools, whatever shapes they are written in."""

import bisect
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from raindrop.tools.jsonio import Json
from raindrop.tools.model import Tool
from raindrop.tools.parsing import parse
from raindrop.tools.schemas import pointer


class Change(msgspec.Struct, frozen=True):
    path: str  # a JSON Pointer into the canonical document
    kind: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None


class Changed(msgspec.Struct, frozen=True):
    name: str
    changes: list[Change]


class Diff(msgspec.Struct, frozen=True):
    """False when the lists are the same."""

    added: list[str]
    removed: list[str]
    changed: list[Changed]
    reordered: list[str]  # the fewest tools whose moving explains the new order
    metadata: list[Changed]  # changes in what the model is not shown, such as MCP's annotations and icons

    def __bool__(self) -> bool:
        return any(msgspec.structs.astuple(self))


def diff(a: Any, b: Any) -> Diff:
    """What happened from `a` to `b`. Tools are matched by name, and the order of an object's keys is ignored."""
    old, new = _by_name(a), _by_name(b)
    common = [name for name in new if name in old]
    changed, metadata = [], []
    for name in common:
        (before, old_notes), (after, new_notes) = _split(old[name]), _split(new[name])
        if changes := list(_changes(before, after, "")):
            changed.append(Changed(name, changes))
        if changes := list(_changes(old_notes, new_notes, "/providerOptions/mcp")):
            metadata.append(Changed(name, changes))
    return Diff(
        added=[name for name in new if name not in old],
        removed=[name for name in old if name not in new],
        changed=changed,
        reordered=_moved(common, {name: index for index, name in enumerate(old)}),
        metadata=metadata,
    )


def _by_name(declarations: Any) -> dict[str, Tool]:
    """Remote servers share a name, so they go by their label; any other repeat is numbered."""
    # Captured tools are compared as they are: capture keeps entries that `parse` would refuse.
    captured = isinstance(declarations, list | tuple) and all(isinstance(each, Tool) for each in declarations)
    tools, seen = {}, Counter[str]()
    for tool in declarations if captured else parse(declarations):
        args = tool.args if isinstance(tool.args, dict) else {}
        label = args.get("server_label") or args.get("mcp_server_name")
        name = f"{tool.qualified_name}:{label}" if label else tool.qualified_name
        seen[name] += 1
        tools[name if seen[name] == 1 else f"{name}#{seen[name]}"] = tool
    return tools


def _split(tool: Tool) -> tuple[Json, Json]:
    """The document less options that are only spelling (a null, Anthropic's `type`), and its MCP fields."""
    options = {
        owner: kept
        for owner, fields in (tool.provider_options or {}).items()
        if (kept := {key: value for key, value in fields.items() if value is not None and key != "type"})
    }
    notes = options.pop("mcp", {})
    return msgspec.to_builtins(msgspec.structs.replace(tool, provider_options=options or None)), notes


def _changes(old: Any, new: Any, path: str) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from _changes(value, new[key], pointer(path, key))
            else:
                yield Change(pointer(path, key), "removed", before=value)
        yield from (Change(pointer(path, key), "added", after=value) for key, value in new.items() if key not in old)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        inside = [
            change
            for index, pair in enumerate(zip(old, new, strict=True))
            for change in _changes(*pair, f"{path}/{index}")
        ]
        if inside:  # a list of names or values reads best whole
            yield from inside if isinstance(old[0], dict) else [Change(path, "changed", old, new)]
    elif old != new or isinstance(old, bool) != isinstance(new, bool):  # Python holds that True == 1
        yield Change(path, "changed", old, new)


def _moved(names: list[str], position: dict[str, int]) -> list[str]:
    """The names outside a longest run that kept its order."""
    ends: list[str] = []
    previous: dict[str, str | None] = {}
    for name in names:
        length = bisect.bisect(ends, position[name], key=position.__getitem__)
        previous[name] = ends[length - 1] if length else None
        ends[length : length + 1] = [name]
    stayed, last = set(), ends[-1] if ends else None
    while last is not None:
        stayed.add(last)
        last = previous[last]
    return [name for name in names if name not in stayed]
