"""The frames that enclose a model call: one ContextVar, and what a call inherits from it.

A framework's end hook may run in any task or thread, so a frame is closed by a flag, not by resetting the variable.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Literal

from raindrop.context.bindings import Binding, Summary
from raindrop.context.overrides import Override, Rank
from raindrop.context.routing import Recorder
from raindrop.context.span import Span
from raindrop.tools.jsonio import Json
from raindrop.tools.model import Offered

Kind = Literal["scope", "workflow", "agent", "task", "tool", "model"]

InPrompt = Callable[[], tuple[Offered, str | None] | None]

CURRENT: ContextVar["Frame | None"] = ContextVar("raindrop.frame", default=None)


class Frame:
    open = True
    loose = False  # of an interaction that is current until it is finished, with no `with` block to end it
    quotable = True  # false once a call inside has failed with a message that may not be recorded
    claimed = False  # of a model frame: a seam saw its request
    in_prompt: InPrompt | None = None  # the tools that a framework writes into the prompt text, with their source
    owners: tuple[Recorder, ...] = ()
    span: Span | None = None  # the parent of spans that start inside
    summary: Summary | None = None

    def __init__(
        self,
        kind: Kind,
        parent: "Frame | None",
        *,
        recorder: Recorder | None = None,
        override: Override | None = None,
        identity: Json | None = None,
    ) -> None:
        self.kind, self.parent, self.recorder, self.override = kind, parent, recorder, override
        self.behind = parent  # what is current again once this is closed
        self.identity: Json = parent.identity if parent else {}  # shared, so replace it and never edit it
        if identity is not None:
            self.identity = self.identity | identity
        if parent:
            self.owners, self.span, self.summary = parent.owners, parent.span, parent.summary
            self.in_prompt = parent.in_prompt if kind in ("model", "scope") else None
        if recorder:
            self.owners = with_owner(self.owners, recorder)

    def borrow_context(self) -> None:
        """Be current until closed, from a hook that runs in the caller's context. The parent need not be current."""
        self.behind = current()
        CURRENT.set(self)

    def yielded(self, item: object) -> None:
        """A generator that runs in this frame has produced an item."""

    def chain(self) -> Iterator["Frame"]:
        """This frame and those around it that are still open, innermost first."""
        frame: Frame | None = self
        while frame is not None:
            if frame.open:
                yield frame
            frame = frame.parent


def current() -> Frame | None:
    frame = CURRENT.get()
    while frame is not None and not frame.open:
        frame = frame.behind
    return frame


def enclosing() -> Iterator[Frame]:
    """The open frames around this point, innermost first."""
    return frame.chain() if (frame := current()) else iter(())


class _Moved(Frame):
    """A block's frame under another parent. It is open for as long as the block is."""

    def __init__(self, block: Frame, parent: Frame | None) -> None:
        self._block = block
        super().__init__("scope", parent, recorder=block.recorder, override=block.override)

    open = property(lambda self: self._block.open, lambda self, value: None)


def beside_loose_turn(frame: Frame | None) -> Frame | None:
    """Where a new interaction goes: in the blocks around it, and never in an earlier one that was left unfinished."""
    if frame is None or not (frame.loose or (type(frame) is Frame and frame.kind == "scope")):
        return frame
    parent = next(frame.parent.chain(), None) if frame.parent else None
    if frame.loose:
        return parent
    outer = beside_loose_turn(parent)
    return frame if outer is parent else _Moved(frame, outer)


def with_owner(owners: tuple[Recorder, ...], recorder: Recorder | None) -> tuple[Recorder, ...]:
    return owners if recorder is None else (*(owner for owner in owners if owner is not recorder), recorder)


def override_for(frame: Frame | None, binding: Binding | None = None) -> Override | None:
    """The override nearest to a call that is made in `frame`, by a client with `binding`."""
    found, in_tool = None, False
    while frame is not None and found is None:
        if frame.open:
            if frame.override and not (in_tool and frame.override.rank > Rank.SCOPE):
                found = frame.override
            in_tool = in_tool or frame.kind == "tool"
        frame = frame.parent
    own = binding.override if binding else None
    return own if own and (found is None or own.rank >= found.rank) else found


def claim(frame: Frame | None) -> None:
    """Tell the framework's model frames that a seam has the request. All adjacent ones: a model may wrap another."""
    while frame is not None and (frame.kind in ("model", "scope") or not frame.open):
        frame.claimed, frame = True, frame.parent


def forbid_quoting(frame: Frame | None) -> None:
    """In this frame and all around it: one exception may end each of them, and may have closed some already."""
    while frame is not None:
        frame.quotable, frame = False, frame.parent
