"""LangChain's open runs by id. Parents come from those ids, so they survive any hop between threads."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from raindrop.capture import frames
from raindrop.capture.bindings import Binding
from raindrop.capture.frames import CURRENT, Frame
from raindrop.capture.scopes import ModelFrame, Scope

NAME = "langchain"


class Lease(Frame):
    """Makes a frame current from a start hook, which runs in the caller's context, and later gives that back."""

    def __init__(self, frame: Frame) -> None:
        super().__init__("scope", frame)
        self._previous = frames.current()
        CURRENT.set(self)

    def release(self) -> None:
        self.open, self.parent = False, self._previous


@dataclass(slots=True)
class Run:
    scope: Scope
    bindings: tuple[Binding, ...]  # of the handlers that apply already
    tools: object  # its `raindrop_tools`, which LangChain hands down to every run inside
    is_node: bool = False
    lease: Lease | None = None
    model: ModelFrame | None = None
    messages: Any = None  # of a model call, as is the rest of its start event
    event: Any = None

    def release(self) -> None:
        if self.lease:
            self.lease.release()


by_id: dict[UUID | None, Run] = {}


def frame_inside(run: Run | None) -> Frame | None:
    """The frame of a run, or one that the program has opened inside it."""
    frame = frames.current()
    frame = frame.parent if isinstance(frame, Lease) else frame
    return frame if run is None or (frame and run.scope in frame.chain()) else run.scope


def enter(run_id: UUID | None) -> None:
    """Make a run current in a context that is thrown away afterwards."""
    if (run := by_id.get(run_id)) and frame_inside(run) is run.scope:
        run.scope.active().__enter__()
