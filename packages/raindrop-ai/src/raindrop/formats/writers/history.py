"""Tool calls and their results, kept in pairs."""

import hashlib
import re
from collections.abc import Callable

from raindrop.formats.model import Message
from raindrop.tools.jsonio import Json

CALL, RESULT = "tool_call", "tool_call_response"


def edit_parts(messages: list[Message], edit: Callable[[Json], Json]) -> list[Message]:
    return [{**message, "parts": [edit(part) for part in message["parts"]]} for message in messages]


def claim(messages: list[Message], format_name: str) -> list[Message]:
    """Mark the files and hosted tools' work in messages that were read from a format: no other can take them."""

    def edit(part: Json) -> Json:
        portable = part["type"] in ("text", "reasoning", "blob", "uri", CALL, RESULT)
        return part if portable or "state" in part else {**part, "state": {format_name: {"own": True}}}

    return edit_parts(messages, edit)


def link(messages: list[Message], valid_id: str | None, *, remap: bool) -> list[Message]:
    """Give each result the id, name and state of its call.

    `valid_id` is the target's pattern, or None if it pairs by name. A missing id is made up. With `remap`, so is one
    that the target would refuse or that an earlier call has used.
    """
    waiting: dict[tuple[str, object], list[Json]] = {}
    used: set[str] = set()
    answered: set[int] = set()

    def edit(part: Json) -> Json:
        given = part.get("id") or None  # some servers give every call the id ""
        if part["type"] == CALL:
            call = dict(part)
            if valid_id and (not given or (remap and (given in used or not re.fullmatch(valid_id, given)))):
                call["id"] = "call_" + hashlib.sha256(f"{len(used)} {given!a}".encode()).hexdigest()[:24]
            used.add(call.get("id") or "")
            for key in (("id", given), ("name", part.get("name"))):
                waiting.setdefault(key, []).append(call)
            return call
        if part["type"] == RESULT:
            # Gemini's clients may give a result an id that its call lacks.
            by_id = given and ("id", given) in waiting
            calls = waiting.get(("id", given) if by_id or not part.get("name") else ("name", part["name"]), [])
            while calls:
                if id(call := calls.pop(0)) not in answered:
                    answered.add(id(call))
                    return {**part, **{key: call[key] for key in ("id", "name", "state") if call.get(key)}}
        return part

    return edit_parts(messages, edit)


def results_first(messages: list[Message]) -> list[Message]:
    """Most providers want results straight after their calls, ahead of anything else that the user said."""
    ordered: list[Message] = []
    others: list[Message] = []
    for message in messages:
        if message["role"] == "assistant":
            ordered += [*others, message]
            others = []
        else:
            (ordered if message["role"] == "tool" and ordered else others).append(message)
    return ordered + others


def unpaired(messages: list[Message], *, held: bool = False) -> list[str]:
    """Names each call without a result and each result without a call, unless the server holds earlier turns."""
    waiting: dict[str, str] = {}
    faults = []
    for message in link(messages, ".+", remap=False):
        for part in message["parts"]:
            key = part.get("id") or part.get("name") or "without an id"
            if part["type"] == CALL:
                waiting[key] = part["name"]
            elif part["type"] == RESULT and waiting.pop(key, None) is None and not held:
                faults.append(f"The tool result {key} answers no call.")
    return faults + [f"The call {key} to {name} has no result." for key, name in waiting.items()]
