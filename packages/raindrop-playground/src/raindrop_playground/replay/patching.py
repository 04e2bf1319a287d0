"""Applying an edit to a recorded body, so that whatever was not edited stays as it was sent.

The neutral form cannot hold everything (cache markers, citations, spelling), so the recorded body is never written
from it. The neutral form is written before and after the edit, and only their difference is applied.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

import msgspec

from raindrop.formats.model import Message
from raindrop.formats.writers.base import Writer
from raindrop.tools.dialects import Dialect
from raindrop.tools.jsonio import Json, dumps, loads
from raindrop.tools.model import Tool

Piece = tuple[int, str, Json]  # a part, with the number and role of its message
Slot = tuple[Any, Any, Tool]  # a list or object, the index or key of a tool in it, and the tool


def spelling(key: str, fields: Json) -> str | None:
    """How `fields` spells `key`: Gemini takes two cases, and OpenAI has two names for its token limit."""

    def plain(name: str) -> str:
        return name.replace("_completion_", "").replace("_", "").lower()

    return key if key in fields else next((name for name in fields if plain(name) == plain(key)), None)


def merge_fields(recorded: Json, before: Json, after: Json) -> Json:
    merged = dict(recorded)
    for key in before | after:
        name = spelling(key, recorded) or key
        if key not in after:
            merged.pop(name, None)
            if isinstance(before[key], dict) and isinstance(recorded.get(name), dict):
                merged |= {name: rest} if (rest := merge_fields(recorded[name], before[key], {})) else {}
        elif key not in before or before[key] != after[key]:
            merged[name] = _merge(recorded.get(name), before.get(key, {}), after[key])
    return merged


def _merge(recorded: Any, before: Any, after: Any) -> Any:
    if before == after:
        return recorded
    if all(isinstance(value, dict) for value in (recorded, before, after)):
        alike = before.get("type") == after.get("type")
        if alike and all(spelling(key, recorded) for key in before if before[key] != after.get(key)):
            return merge_fields(recorded, before, after)
    if all(isinstance(value, list) and _are_blocks(value) for value in (recorded, before, after)):
        return _merge_blocks(recorded, before, after)
    if isinstance(recorded, str) and isinstance(after, list) and _are_blocks(after) and len(after) == 1:
        return after[0].get("text", after)
    return after


def _are_blocks(items: list[Any]) -> bool:
    return all(item and isinstance(item, dict) for item in items)


def _merge_blocks(recorded: list[Json], before: list[Json], after: list[Json]) -> list[Any]:
    """Blocks that were recorded but never written, such as cache points, keep their places."""
    places: list[int] = []
    rest = iter(enumerate(recorded))
    for block in before:
        place = next((place for place, each in rest if _same_kind(each, block)), None)
        if place is None:
            return after
        places.append(place)
    extras = sorted(set(range(len(recorded))) - set(places), reverse=True)
    merged = []
    for old, block in zip(_origins(before, after, _same_kind), after, strict=True):
        while old is not None and extras and extras[-1] < places[old]:
            merged.append(recorded[extras.pop()])
        merged.append(block if old is None else _merge(recorded[places[old]], before[old], block))
    return merged + [recorded[place] for place in reversed(extras)]


def _same_kind(recorded: Json, written: Json) -> bool:
    if "type" in written and "text" not in written:
        return bool(recorded.get("type", "function") == written["type"])
    return spelling("text" if "text" in written else next(iter(written)), recorded) is not None


def _origins(before: list[Any], after: list[Any], alike: Callable[[Any, Any], bool]) -> list[int | None]:
    """For each item of `after`, the item of `before` that it is or is an edit of."""
    old, new = [freeze(item) for item in before], [freeze(item) for item in after]
    start = next(
        (i for i, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), min(len(old), len(new))
    )
    origins: list[int | None] = [*range(start)]
    for _, i, end, j, stop in SequenceMatcher(None, old[start:], new[start:]).get_opcodes():
        for step in range(stop - j):
            found = i + step < end and alike(before[start + i + step], after[start + j + step])
            origins.append(start + i + step if found else None)
    return origins


def freeze(value: Any, fields: Callable[[Any], Hashable] = frozenset) -> Hashable:
    """A value to compare by. As in a browser, 1.0 is 1; key order counts only if `fields` is `tuple`."""
    if isinstance(value, dict):
        return fields((key, freeze(item, fields)) for key, item in value.items())
    return tuple(freeze(item, fields) for item in value) if isinstance(value, list | tuple) else value


def same_in_order(a: Any, b: Any) -> bool:
    """Equal, and with keys in the same order, which a model sees. The slow comparison is the last resort."""
    return bool(a == b) and (dumps(a) == dumps(b) or freeze(a, tuple) == freeze(b, tuple))


def patch_history(
    entries: list[Json], sizes: list[int], before: list[Message], after: list[Message], writer: Writer
) -> list[Json] | None:
    """`sizes` is the number of neutral parts in each entry. None if they do not add up to `before`."""
    old, new = _pieces(before), _pieces(after)
    owners = [number for number, size in enumerate(sizes) for _ in range(size)]
    if len(owners) != len(old):
        return None
    origins = _origins(
        [p[1:] for p in old], [p[1:] for p in new], lambda a, b: (a[0], a[1]["type"]) == (b[0], b[1]["type"])
    )
    homes = [None if origin is None else owners[origin] for origin in origins]
    for order in (range(1, len(new)), range(len(new) - 2, -1, -1)):  # a new part joins the entry of its message
        for i in order:
            if homes[i] is None and new[i][0] == new[i - order.step][0]:
                homes[i] = homes[i - order.step]
    was = {home: [piece for _, piece in run] for home, run in groupby(zip(owners, old, strict=True), lambda x: x[0])}

    patched: list[Json] = []
    unread = [number for number, size in enumerate(sizes) if not size][::-1]
    for home, run in groupby(zip(homes, new, strict=True), lambda pair: pair[0]):
        pieces = [piece for _, piece in run]
        while unread and (unread[-1] < home if home is not None else unread[-1] > max(owners, default=-1)):
            patched.append(entries[unread.pop()])
        if home is None:
            patched += writer.history(_messages(pieces))
        elif [piece[1:] for piece in pieces] == [piece[1:] for piece in was[home]]:
            patched.append(entries[home])
        else:
            patched += _patch_entry(entries[home], _messages(was[home]), _messages(pieces), writer)
    patched += [entries[number] for number in reversed(unread)]
    return _join_turns(patched, {id(entry) for entry in entries}, writer.blocks_key)


def _patch_entry(entry: Json, before: list[Message], after: list[Message], writer: Writer) -> list[Json]:
    # The entry is matched against what is written from it, so blank text that it was sent with must be written too.
    has_blank = any(part["type"] == "text" and str(part.get("content")).isspace() for *_, part in _pieces(before))
    writer = replace(writer, keeps_blank_text=has_blank)  # the copy shares the list of losses
    old, new = (replace(writer, losses={}, joins=not isinstance(entry.get("content"), list)) for _ in range(2))
    was, now = old.history(before), new.history(after)
    # Parts that cannot be written stay in the recorded entry, which is right only if none of them was edited.
    unwritten = [_unwritten(messages, writer) for messages in (before, after)]
    if was == now and unwritten[0] == unwritten[1] and after[0]["role"] == "tool":
        # A result's tool was renamed. Writers leave that name out, but some clients send it.
        name = after[0]["parts"][0].get("name")
        return [entry | {"name": name} if name and "name" in entry else entry]
    mergeable = len(was) == len(now) == 1 and was != now and unwritten[0] == unwritten[1]
    if mergeable and (merged := _merge(entry, was[0], now[0])) is not now[0]:
        writer.losses |= {loss: None for loss in new.losses if loss not in old.losses}
        return [merged]
    writer.losses |= new.losses
    return now


def _unwritten(messages: list[Message], writer: Writer) -> list[Json]:
    quiet = replace(writer, losses={})
    return [part for _, role, part in _pieces(messages) if not quiet.history([{"role": role, "parts": [part]}])]


def _join_turns(entries: list[Json], recorded: set[int], key: str | None) -> list[Json]:
    """A new turn joins its neighbour of the same role, since turns must alternate."""
    joined: list[Json] = []
    for entry in entries:
        last = joined[-1] if joined else {}
        lists = key and isinstance(last.get(key), list) and isinstance(entry.get(key), list)
        if key and lists and last.get("role") == entry.get("role") and not {id(last), id(entry)} <= recorded:
            joined[-1] = last | {key: last[key] + entry[key]}
        else:
            joined.append(entry)
    return joined


def _pieces(messages: list[Message]) -> list[Piece]:
    return [(number, message["role"], part) for number, message in enumerate(messages) for part in message["parts"]]


def _messages(pieces: list[Piece]) -> list[Message]:
    runs = groupby(pieces, lambda piece: piece[:2])
    return [{"role": role, "parts": [piece[2] for piece in run]} for (_, role), run in runs]


def patch_tools(recorded: Any, wanted: list[Json], dialect: Dialect) -> list[Json]:
    """The recorded array with tools removed, replaced in their places and appended, so that cache markers stay.

    If the tools cannot be had that way, as when one moves to another namespace, the result is `wanted` as it is.
    """
    entries = loads(dumps([recorded] if isinstance(recorded, dict) else recorded or []))  # a copy, to edit in place
    slots, pending = list(_slots(entries, dialect)), deque(_slots(wanted, dialect))
    goal = [tool for *_, tool in pending]
    old_names, new_names = {tool.qualified_name for *_, tool in slots}, {tool.qualified_name for tool in goal}

    def is_renamed(old: Tool, new: Tool) -> bool:
        alike = len(goal) == len(slots) or msgspec.structs.replace(old, name=new.name) == new
        return alike and new.type == old.type and new.qualified_name not in old_names

    gone = []
    for holder, key, tool in slots:
        if not (pending and (tool.qualified_name in new_names or is_renamed(tool, pending[0][2]))):
            gone.append((holder, key))
            continue
        new_holder, new_key, new = pending.popleft()
        if dumps(new) == dumps(tool):
            continue
        if not (isinstance(holder[key], dict) and isinstance(new_holder[new_key], dict)):
            return wanted
        marker = {name: value for name, value in holder[key].items() if name == "cache_control"}
        holder[key] = new_holder[new_key] | marker
    for holder, key in reversed(gone):
        del holder[key]
    entries = [entry for entry in entries if entry and entry.get(_group_key(entry)) != []]
    for entry in dialect.write_tools([tool for *_, tool in pending]):
        group = next((each for each in reversed(entries) if _group_key(each)), None)
        if group and "functionDeclarations" in entry:
            group[_group_key(group)] += entry["functionDeclarations"]
        else:
            entries.append(entry)
    return entries if dialect.read_tools(entries) == goal else wanted


def _group_key(entry: Json) -> Any:
    """The key under which an entry holds several tools; None if the entry is one tool."""
    if entry.get("type") == "namespace":
        return "tools"
    return next((key for key in ("functionDeclarations", "function_declarations") if key in entry), None)


def _slots(entries: list[Json], dialect: Dialect) -> Iterator[Slot]:
    for index, entry in enumerate(entries):
        group = _group_key(entry)
        if dialect.provider == "google":
            for key, value in entry.items():
                tools = dialect.read_tools([{key: value}])
                yield from ((value, i, tool) if key == group else (entry, key, tool) for i, tool in enumerate(tools))
        else:
            tools = dialect.read_tools([entry])
            yield from ((entry[group], i, tool) if group else (entries, index, tool) for i, tool in enumerate(tools))
