"""LangChain's open runs by id. Parents come from those ids, so they survive any hop between threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from raindrop.capture import scopes
from raindrop.capture.bindings import Binding
from raindrop.capture.scopes import Scope
from raindrop.tools.jsonio import Json

NAME = "langchain"
OVERRIDE = "raindrop_tools"  # This is the key, in a run's metadata, of the user's override.


@dataclass(slots=True)
class Run:
    scope: Scope
    bindings: tuple[Binding, ...]  # These are the bindings of the handlers that apply already.
    tools: object  # This is its `raindrop_tools`, which LangChain hands down to every run inside.
    is_node: bool = False
    in_caller: Scope | None = None  # A retriever has no context of its own, so this keeps it current in its caller's.

    def leave_caller(self) -> None:
        if self.in_caller:
            self.in_caller.open = False


by_id: dict[UUID | None, Run] = {}


def scope_inside(run: Run | None) -> Scope | None:
    """The scope of a run, or one that the program has opened inside it."""
    scope = scopes.current()
    return scope if run is None or (scope and run.scope in scope.chain()) else run.scope


def parent_and_tools(above: Run | None, added: Sequence[Binding], metadata: Json) -> tuple[Scope | None, Any]:
    """The scope that a new run goes in, and its `raindrop_tools` unless it only inherits them.

    Of the handlers that are `added` on it, the last is the run's own. The others only get its spans.
    """
    outer = scope_inside(above)
    tools = metadata.get(OVERRIDE)
    for binding in added[:-1]:
        outer = Scope(parent=outer, recorder=binding.recorder)
    return outer, None if above and above.tools is tools else tools


def enter(run_id: UUID | None) -> None:
    """Make a run current in a context that is thrown away afterwards."""
    if (run := by_id.get(run_id)) and scope_inside(run) is run.scope:
        run.scope.active().__enter__()
