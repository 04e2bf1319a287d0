"""A finished span, and what a destination must do with one."""

from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from raindrop.tools.model import ToolList


class SpanRecord(msgspec.Struct, kw_only=True):
    """Shared by every destination of the span: never edit one.

    Attribute values are text that encodes as UTF-8, booleans, numbers, or sequences of text.
    """

    name: str
    trace_id: int
    span_id: int
    parent_id: int | None = None
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    tools: ToolList | None = None  # This is `ai.prompt.tools`, kept apart so that spans can share one list.
    body: bytes | None = None  # This is `raindrop.request.body`, which only sinks with `keeps_body` get.
    client: bool = False  # This is true for a model call, whose kind is CLIENT. Any other span is INTERNAL.
    error: str | None = None  # This is the description of an ERROR status, and may be empty.
    # It holds attributes such as `service.version`, and overrides what a destination would detect.
    resource: dict[str, Any] = {}


type Edit = Callable[[SpanRecord], SpanRecord]
"""A change to each span, made before any destination sees it."""


class Sink(Protocol):
    """A destination that takes finished spans."""

    keeps_body: bool

    def emit(self, record: SpanRecord) -> None:
        """Take a span without blocking the caller."""

    def flush(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds; true if all that was emitted has been delivered."""
