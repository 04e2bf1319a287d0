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
    tools: ToolList | None = None  # `ai.prompt.tools`, apart so that spans share one list
    body: bytes | None = None  # `raindrop.request.body`, for sinks with `keeps_body` alone
    client: bool = False  # the span's kind: CLIENT or INTERNAL
    error: str | None = None  # the description of an ERROR status, perhaps empty
    resource: dict[str, Any] = {}  # such as `service.version`; it overrides what a destination would detect


type Edit = Callable[[SpanRecord], SpanRecord]
"""A change to each span, made before any destination sees it."""


class Sink(Protocol):
    """A destination that takes finished spans."""

    keeps_body: bool

    def emit(self, record: SpanRecord) -> None:
        """Take a span without blocking the caller."""

    def flush(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds; true if all that was emitted has been delivered."""
