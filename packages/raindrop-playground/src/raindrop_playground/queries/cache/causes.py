"""What differs between the tools of two requests, and what to do about it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from raindrop.tools.comparison import diff
from raindrop.tools.jsonio import Json, dumps, loads, objects
from raindrop.tools.model import Tool, ToolList

ADVICE = {
    "added": "Give the whole list from the first call on. To bring a tool in later, declare it with defer_loading, "
    "or add it within the messages: tool_addition for Anthropic, additional_tools for OpenAI.",
    "removed": "Keep the list whole. To bar a tool, refuse its calls in your code; with OpenAI, use allowed_tools "
    "or a tool_choice of none, which keep the cache.",
    "edited": "Keep each definition the same from call to call. Move what varies, such as a time or a user's name, "
    "into the latest message, and sort any enum or required list that comes from a set.",
    "reordered": "Sort the tools by name before each call. A set has another order in each process, and MCP servers "
    "may answer in any order.",
    "key_order": "Build each definition with its keys in one order, such as by json.loads(json.dumps(tool, "
    "sort_keys=True)). A cache compares bytes, not meaning.",
    "choice": "Keep tool_choice the same through a conversation, and ask for a tool in the latest message instead. "
    "With Claude, another choice loses the cached messages.",
}

_MARKERS = ("cache_control", "cachePoint")


class Difference(Struct, frozen=True):
    cause: str  # one of ADVICE
    tools: list[str]  # those at fault
    paths: list[str] = []  # for each edit, the tool's name and a JSON Pointer into its document
    also: list[str] = []  # the other causes, which would have broken the cache by themselves


def of_lists(before: ToolList, after: ToolList) -> Difference | None:
    """By the recorded documents, which keep the order of a schema's keys, but not that of a declaration's own."""
    old, new = _in_prompt(before), _in_prompt(after)
    found = diff(old, new)
    at_fault = {
        "added": found.added,
        "removed": found.removed,
        "edited": [tool.name for tool in found.changed],
        "reordered": found.reordered,
        "key_order": found.key_order,
    }
    if causes := [cause for cause, tools in at_fault.items() if tools]:
        paths = [tool.name + change.path for tool in found.changed for change in tool.changes]
        return Difference(causes[0], at_fault[causes[0]], paths if causes[0] == "edited" else [], causes[1:])
    return None


def of_bodies(before: bytes | None, after: bytes | None) -> Difference | None:
    """For lists that mean the same. Spacing and cache markers are no part of a prompt, but the order of keys is."""
    old, new = list(_declarations(before)), list(_declarations(after))
    if len(old) != len(new):  # One of them relies on a list that the server holds.
        return None
    differing = [(one, other) for one, other in zip(old, new, strict=True) if dumps(one) != dumps(other)]
    if not differing:
        return None
    cause = "key_order" if all(one == other for one, other in differing) else "edited"
    return Difference(cause, [_name(other) for _, other in differing])


def of_choices(before: Json, after: Json) -> Difference | None:
    if before == after:
        return None
    forced = [choice["toolName"] for choice in (before, after) if isinstance(choice.get("toolName"), str)]
    return Difference("choice", list(dict.fromkeys(forced)))


def _in_prompt(tools: ToolList) -> list[Tool]:
    return [tool for tool in tools.tools if not tool.defer_loading]


def _declarations(body: bytes | None) -> Iterator[Json]:
    fields: Any = None
    with suppress(ValueError, RecursionError):
        fields = loads(body or b"")
    for holder in objects([fields, isinstance(fields, dict) and fields.get("toolConfig")]):
        for entry in objects(holder.get("tools") or holder.get("functions")):
            # Gemini gathers its functions in one entry.
            for each in objects(entry.get("functionDeclarations") or entry.get("function_declarations")) or [entry]:
                declaration = {key: value for key, value in each.items() if key not in _MARKERS}
                if declaration and not declaration.get("defer_loading"):
                    yield declaration


def _name(declaration: Json) -> str:
    named = (each.get("name") for each in objects([declaration, *declaration.values()]))
    return str(next(filter(None, named), declaration.get("type") or next(iter(declaration))))
