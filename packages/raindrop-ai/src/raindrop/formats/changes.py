"""Tools that a conversation adds and removes as it goes, and the part of it that the server holds."""

import hashlib
from bisect import bisect
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from raindrop.formats.memory import PARSED, Memory, weight
from raindrop.formats.model import LATEST, Request
from raindrop.tools.jsonio import dumps
from raindrop.tools.model import NO_TOOLS, Offered, Tool, ToolList, Unknown

Key = tuple[str | None, str | None]
"""What a change refers to: (namespace, name); (namespace, None) for all its members; (SERVER, an MCP server)."""

SERVER = "\0mcp"  # No namespace can have this name.


class Change(msgspec.Struct, frozen=True, array_like=True):
    """`define` adds tools or replaces their namesakes; `reveal` loads tools, or a key, that were deferred.

    `enable` and `disable` act on a key, `clear` disables everything, and `reset` undoes all earlier changes.
    """

    action: Literal["define", "reveal", "enable", "disable", "clear", "reset"]
    tools: Sequence[Tool] = ()
    key: Key = (None, None)


class ServerState(msgspec.Struct, frozen=True):
    """What the server knows after a turn."""

    tools: ToolList = NO_TOOLS  # This is set only for an API whose later turns do not send the list again.
    changes: tuple[Change, ...] = ()
    whole: bool = True  # This is false if the conversation began out of our sight.
    # In a conversation whose turns all share one id, this says when each change was sent.
    sent_ns: tuple[int, ...] = ()


_NEW_CONVERSATION = ServerState()
_UNSEEN_CONVERSATION = ServerState(whole=False)
_changed: Memory[ToolList] = Memory(16 << 20)


def key_of(tool: Tool) -> Key:
    if tool.id in ("mcp", "mcp_toolset", "mcp_server"):
        args = tool.args or {}
        return SERVER, args.get("server_label") or args.get("mcp_server_name") or tool.name
    return tool.namespace, tool.name


def apply(tools: Offered, changes: Sequence[Change]) -> Offered:
    """The list after the changes. The same inputs give the same object, whose encoding is then reused."""
    if not changes or isinstance(tools, Unknown):
        return tools
    key = tools.digest + hashlib.sha256(dumps(changes).encode()).hexdigest()
    if (found := _changed.get(key)) is None:
        found = ToolList(_fold(tools, changes))
        _changed.put(key, found, weight(found))
    return found


def _fold(base: ToolList, changes: Sequence[Change]) -> Iterable[Tool]:
    start = max((index for index, change in enumerate(changes) if change.action == "reset"), default=0)
    declared: dict[Key, list[Tool]] = {}
    for tool in base.tools:
        declared.setdefault(key_of(tool), []).append(tool)
    active = set(declared)
    loaded: set[Key] = set()
    for change in changes[start:]:
        for tool in change.tools:
            key = key_of(tool)
            if change.action == "reveal":
                # Tool search shows a plain function inside a namespace of its own name.
                if key not in declared and tool.namespace == tool.name and (None, tool.name) in declared:
                    key = None, tool.name
                loaded.add(key)
            if change.action == "define" or key not in declared:
                declared[key] = [tool]
                active.add(key)
        if change.action == "reveal":
            loaded.add(change.key)
        elif change.action == "clear":
            active = set()
        elif change.action in ("enable", "disable"):
            namespace, name = change.key
            keys = [change.key] if name else [key for key in declared if namespace and key[0] == namespace]
            if change.action == "enable":
                active.update(keys)
            else:
                active.difference_update(keys)
    return (
        msgspec.structs.replace(tool, defer_loading=False) if tool.defer_loading and key in loaded else tool
        for key, tools in declared.items()
        if key in active
        for tool in tools
    )


class History:
    """Conversations that a server holds, by the id under which the next request will name them."""

    def __init__(self) -> None:
        self._held: Memory[ServerState] = Memory(64 << 20)

    def before(self, previous: str | None, sent_ns: int = LATEST) -> ServerState:
        """What the server knew when a request that continues `previous` was sent."""
        if previous is None:
            return _NEW_CONVERSATION
        held = self._held.get(previous) or _UNSEEN_CONVERSATION
        if (count := bisect(held.sent_ns, sent_ns)) < len(held.sent_ns):  # A later turn was read before this one.
            return ServerState(held.tools, held.changes[:count], held.whole)
        return held

    def insert(self, key: str, changes: Sequence[Change], sent_ns: int) -> None:
        """Add a turn to a conversation that has one id, in the order of sending."""
        held = self.before(key)
        at = bisect(held.sent_ns, sent_ns)
        times = held.sent_ns[:at] + (sent_ns,) * len(changes) + held.sent_ns[at:]
        all_changes = held.changes[:at] + tuple(changes) + held.changes[at:]
        self.keep(key, ServerState(held.tools, all_changes, held.whole, times), ())

    def keep(self, key: str, before: ServerState, changes: Sequence[Change], tools: ToolList | None = None) -> None:
        """Note what the server knows after the turn `key`: what it knew before, with that turn's changes."""
        held = before
        if changes or (tools and tools != before.tools):
            held = ServerState(tools or before.tools, (*before.changes, *changes), before.whole)
        if held.changes:
            self._held.put(key, held, weight(held.tools) + PARSED * len(dumps(held.changes)), shared=held)
        else:
            self._held.put(key, held, weight(held.tools), shared=held.tools)


class Turn(msgspec.Struct):
    """One request in a conversation that the server may hold, and which sends its `tools` every time."""

    history: History
    previous: str | None
    tools: Offered
    changes: list[Change]
    source_if_unseen: str  # The list gets this source if the earlier turns were not seen.
    hidden: bool = False  # This is true if the request itself points at history that we cannot see.

    def offer(self, request: Request) -> ServerState:
        """Set the request's list. This is done again with the response, as the previous turn may only now be over."""
        before = self.history.before(self.previous, request.sent_ns)
        if self.hidden:
            before = msgspec.structs.replace(before, whole=False)
        request.tools = apply(self.tools, (*before.changes, *self.changes))
        request.carried = bool(before.changes)
        request.source = None if before.whole else self.source_if_unseen
        return before
