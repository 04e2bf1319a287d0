"""Other instrumentations' model spans, on a provider that we share.

If a seam saw the request, their span gets our tool attributes and ours is not made, so that nothing counts twice.
If none did, the list is mirrored from their own attributes.
"""

import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any

from opentelemetry import context
from opentelemetry.sdk.trace import SpanProcessor

from raindrop.context import scopes
from raindrop.context.routing import route_for
from raindrop.guard import contained
from raindrop.otel import private
from raindrop.otel.provider import TRACER_NAME, SharedProvider, tool_attributes, write_whole
from raindrop.records import attributes as names
from raindrop.records import mirror
from raindrop.records.offer import describe_tools
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ToolList

# OpenLLMetry starts the span of a Responses call only after the call has returned.
_LATE_MODULE = "opentelemetry.instrumentation.openai.v1.responses_wrappers"
_LATE_SPAN = "openai.response"
_LATE_SECONDS = 2.0

_awaited: ContextVar["Adoption | None"] = ContextVar("raindrop.adoption", default=None)


class Adoption:
    """A model call for which another instrumentation made the span. We add the tools to that span, and make none."""

    def __init__(self, shared: SharedProvider) -> None:
        self.shared = shared
        self.within = context.get_current()
        self.record: SpanRecord | None = None
        self.since = 0.0
        self.released = False
        self._early: Callable[[], tuple[Json, ToolList | None]] | None = None

    def expect(self, describe: Callable[[], tuple[Json, ToolList | None]]) -> None:
        """Their span may end before our call does, when a stream is closed."""
        self._early = describe

    def finish(self, record: SpanRecord) -> None:
        self.since = time.monotonic()  # This comes first, since another thread reads it once it sees the record.
        self.record = record
        self._early = None

    def release(self) -> None:
        """Nobody has this call's span after all, so make ours."""
        if self.record and not self.released:
            self.released = True
            self.shared.emit(self.record, self.within)

    def attributes(self) -> Json:
        if self.record:
            return tool_attributes(self.record.attributes, self.record.tools)
        return tool_attributes(*self._early()) if self._early else {}


class Neighbours(private.SeesSpansEnding, SpanProcessor):
    """A span processor that adds the tools to the model spans of other instrumentations, our *neighbours*."""

    def __init__(self, shared: SharedProvider) -> None:
        self._shared = shared
        self._joined_ns = time.time_ns()
        self._held: dict[Adoption, None] = {}  # These calls wait for a span that starts late.

    def adopt(self, span: Any) -> Adoption | None:
        """Called as a model call starts inside `span`: is the call's span somebody else's?"""
        if self._held:
            self.release(older_than=_LATE_SECONDS)
        if self._is_neighbour(span) and mirror.is_model_span(span.attributes, starting=True):
            earlier: Adoption | None = getattr(span, "_raindrop_adoption", None)
            if earlier and not earlier.record:
                return None  # Their span is a stream's, and this call is being made between its chunks.
            if earlier:
                earlier.release()  # Their span covers an SDK's whole tool loop, and reports the last round.
            adoption = Adoption(self._shared)
            span._raindrop_adoption = adoption
            return adoption
        if _LATE_MODULE in sys.modules and _called_from(_LATE_MODULE):
            adoption = Adoption(self._shared)
            self._held[adoption] = None
            _awaited.set(adoption)
            return adoption
        return None

    def release(self, older_than: float = 0) -> None:
        """Make our own spans for the ended calls that still wait for somebody else's."""
        for adoption in list(self._held):
            if adoption.record and time.monotonic() - adoption.since >= older_than:
                self._held.pop(adoption, None)
                adoption.release()

    def on_start(self, span: Any, parent_context: object = None) -> None:
        if span.instrumentation_scope.name == TRACER_NAME:
            return
        span._raindrop_provider = self._shared
        if scope := scopes.current():  # It may be closed by the time that the span ends.
            span._raindrop_scope = (scope.owners, scopes.override_for(scope))
        adoption = _awaited.get()
        if adoption and adoption in self._held and span.name == _LATE_SPAN:
            self._held.pop(adoption, None)
            _awaited.set(None)
            span._raindrop_adoption = adoption

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True  # In older SDKs the base returns None, on which the provider skips the processors after us.

    def on_ending(self, span: Any) -> None:
        if span.instrumentation_scope.name != TRACER_NAME:
            with contained("mirroring"):
                self._add_tools(span)

    def _add_tools(self, span: Any) -> None:
        theirs = private.stored_attributes(span)
        if adoption := getattr(span, "_raindrop_adoption", None):
            ours = adoption.attributes()
        elif mirror.is_model_span(theirs):
            owners, override = getattr(span, "_raindrop_scope", ((), None))
            route = route_for("", owners)
            if route is None or self._shared not in route.providers or (names.TOOLS in theirs and not override):
                return
            offered = mirror.read_tools(theirs)
            choice = mirror.read_choice(theirs)
            ours = tool_attributes(*describe_tools(offered, "mirrored", None, choice, override, route.privacy.now()))
        else:
            return
        if ours.get(names.TOOLS_CAPTURE) == "override" or ours.get(names.TOOLS_UNKNOWN) == "override.invalid":
            for name in mirror.showing_tools(theirs):
                del theirs[name]  # This is the list that the override replaces.
        write_whole(span, ours)

    def _is_neighbour(self, span: Any) -> bool:
        """Whether it is somebody else's span, and we shall see it end."""
        if not span.is_recording() or private.attribute_limits(span) is None:
            return False
        if span.start_time < self._joined_ns:  # We did not see it start, as happens on a provider's first call.
            return span.resource is getattr(self._shared.provider, "resource", None)
        return getattr(span, "_raindrop_provider", None) is self._shared


def _called_from(module: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame is not None
