"""LangChain's open runs by id. Parents come from those ids, so they survive any hop between threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from raindrop.capture.scopes import Scope
from raindrop.context import frames
from raindrop.context.bindings import Binding
from raindrop.context.frames import Frame
from raindrop.tools.jsonio import Json

NAME = "langchain"
OVERRIDE = "raindrop_tools"  # in a run's metadata


@dataclass(slots=True)
class Run:
    scope: Scope
    bindings: tuple[Binding, ...]  # of the handlers that apply already
    tools: object  # its `raindrop_tools`, which LangChain hands down to every run inside
    is_node: bool = False
    lease: Frame | None = None  # keeps the scope current where the run has no context of its own

    def release(self) -> None:
        if self.lease:
            self.lease.open = False


by_id: dict[UUID | None, Run] = {}


def frame_inside(run: Run | None) -> Frame | None:
    """The frame of a run, or one that the program has opened inside it."""
    frame = frames.current()
    return frame if run is None or (frame and run.scope in frame.chain()) else run.scope


def place(above: Run | None, added: Sequence[Binding], metadata: Json) -> tuple[Frame | None, Any]:
    """The frame that a new run goes in, and its `raindrop_tools` unless it only inherits them.

    Of the handlers that are `added` on it, the last is the run's own. The others only get its spans.
    """
    outer, tools = frame_inside(above), metadata.get(OVERRIDE)
    for binding in added[:-1]:
        outer = Frame("scope", outer, recorder=binding.recorder)
    return outer, None if above and above.tools is tools else tools


def enter(run_id: UUID | None) -> None:
    """Make a run current in a context that is thrown away afterwards."""
    if (run := by_id.get(run_id)) and frame_inside(run) is run.scope:
        run.scope.active().__enter__()
