"""Compare two lists of tools, whatever shapes they are written in."""

import bisect
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from raindrop.tools import impact
from raindrop.tools.impact import IMPACTS, Impact
from raindrop.tools.jsonio import Json, dumps
from raindrop.tools.model import Tool
from raindrop.tools.parsing import parse
from raindrop.tools.schemas import pointer
from raindrop.tools.words import Run, compare_words

_SCHEMA, _METADATA = "/inputSchema", "/providerOptions/mcp"


class Change(msgspec.Struct, frozen=True, rename={"impact": "class"}):
    path: str  # a JSON Pointer into the canonical document
    kind: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None
    impact: Impact = "breaking"
    words: list[Run] | None = None  # where one text became another


class Changed(msgspec.Struct, frozen=True, rename={"impact": "class"}):
    name: str
    changes: list[Change]
    impact: Impact = "breaking"  # the worst of its changes


class Move(msgspec.Struct, frozen=True):
    name: str
    before: int  # its position, from 0
    after: int


class Diff(msgspec.Struct, frozen=True):
    """False when the lists are the same."""

    added: list[str]
    removed: list[str]
    changed: list[Changed]
    reordered: list[str]  # the fewest tools whose moving explains the new order
    metadata: list[Changed]  # changes in what the model is not shown, such as MCP's annotations and icons
    moves: list[Move] = []  # one for each of `reordered`
    key_order: list[str] = []  # their schemas' keys are in another order, which is no change but misses a prompt cache
    classes: dict[Impact, list[str]] = {}  # each tool that differs, under the worst of its changes

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.reordered or self.metadata)


def diff(a: Any, b: Any) -> Diff:
    """What happened from `a` to `b`. Tools are matched by name, and the order of an object's keys is ignored."""
    old, new = _by_name(a), _by_name(b)
    common = [name for name in new if name in old]
    changed, metadata, key_order = [], [], []
    for name in common:
        if old[name] is new[name] or old[name].to_json() == new[name].to_json():
            continue
        (before, old_notes), (after, new_notes) = _split(old[name]), _split(new[name])
        if changes := list(_changes(before, after, "")):
            changed.append(_judged(name, changes, _tool_impacts(changes, old[name], new[name])))
        elif dumps(old[name].input_schema) != dumps(new[name].input_schema):
            key_order.append(name)
        if changes := list(_changes(old_notes, new_notes, _METADATA)):
            metadata.append(_judged(name, changes, _metadata_impacts(changes, old_notes, new_notes)))
    was_at, is_at = ({name: index for index, name in enumerate(tools)} for tools in (old, new))
    moved = _moved(common, was_at)
    added, removed = [name for name in new if name not in old], [name for name in old if name not in new]

    impacts: dict[str, list[Impact]] = {name: ["breaking"] for name in removed}
    impacts |= {name: ["additive"] for name in added}
    for tool in changed + metadata:
        impacts.setdefault(tool.name, []).append(tool.impact)
    for name in moved:
        impacts.setdefault(name, []).append("cosmetic")
    classes = {each: [name for name in impacts if impact.worst(impacts[name]) == each] for each in IMPACTS}
    moves = [Move(name, was_at[name], is_at[name]) for name in moved]
    return Diff(added, removed, changed, moved, metadata, moves, key_order, classes)


def _judged(name: str, changes: list[Change], impacts: list[Impact]) -> Changed:
    judged = [msgspec.structs.replace(change, impact=each) for change, each in zip(changes, impacts, strict=True)]
    return Changed(name, judged, impact.worst(impacts))


def _tool_impacts(changes: list[Change], old: Tool, new: Tool) -> list[Impact]:
    # Having no schema is having no parameters. A captured tool may have anything for one.
    schemas = [{"type": "object"} if tool.input_schema is None else tool.input_schema for tool in (old, new)]
    schema = impact.SchemaChange(*schemas) if all(isinstance(each, dict) for each in schemas) else None
    impacts: list[Impact] = []
    for change in changes:
        if schema and f"{change.path}/".startswith(f"{_SCHEMA}/"):
            impacts.append(schema.impact("#" + change.path.removeprefix(_SCHEMA)))
        else:
            impacts.append("wording" if change.path == "/description" else "breaking")
    return impacts


def _metadata_impacts(changes: list[Change], old: Json, new: Json) -> list[Impact]:
    output = impact.of_output_schema(old.get("outputSchema"), new.get("outputSchema"))
    return [output if change.path.startswith(f"{_METADATA}/outputSchema") else "cosmetic" for change in changes]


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
    elif isinstance(old, str) and isinstance(new, str) and old != new:
        yield Change(path, "changed", old, new, words=compare_words(old, new))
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
