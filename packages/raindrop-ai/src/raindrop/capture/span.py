"""An open span of ours. It costs an SDK span only where the application's provider is a destination."""

import os
import random
from time import time_ns
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from raindrop.capture.provider import SharedProvider
from raindrop.capture.record import SpanRecord
from raindrop.capture.routing import Route
from raindrop.guard import contained
from raindrop.tools.jsonio import encodable
from raindrop.tools.model import ToolList

if TYPE_CHECKING:
    from raindrop.capture.neighbours import Adoption

# Our own generator: the program may seed the global one, and drawing from it would change the program's numbers.
_ids = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)


class Span:
    __slots__ = (
        "adoptions",
        "attributes",
        "client",
        "live",
        "name",
        "parent_id",
        "route",
        "span_id",
        "start_ns",
        "trace_id",
    )

    def __init__(
        self,
        route: Route,
        name: str,
        parent: "Span | None",
        attributes: dict[str, Any],
        *,
        client: bool = False,
        start_ns: int | None = None,
    ) -> None:
        self.route, self.name, self.attributes, self.client = route, name, attributes, client
        self.start_ns = start_ns or time_ns()
        self.trace_id: int
        self.parent_id: int | None
        if parent is not None:
            self.trace_id, self.parent_id = parent.trace_id, parent.span_id
        else:
            outer = trace.get_current_span().get_span_context()
            self.trace_id, self.parent_id = outer.trace_id or _ids.getrandbits(128), outer.span_id or None
        self.span_id: int = _ids.getrandbits(64)

        self.live: dict[SharedProvider, trace.Span] = {}
        self.adoptions: list[Adoption] = []
        for provider in route.providers:
            with contained("the application's tracer provider"):
                if client and provider.neighbours and (adoption := provider.neighbours.adopt()):
                    self.adoptions.append(adoption)
                    continue
                above = parent.live.get(provider) if parent else None
                self.live[provider] = live = provider.start(name, above, client=client, start_ns=self.start_ns)
                ids = live.get_span_context()
                if len(self.live) == 1 and ids.is_valid and ids.span_id != self.parent_id:
                    self.span_id = ids.span_id
                    self.trace_id = self.trace_id if parent else ids.trace_id

    def end(
        self,
        *,
        tools: ToolList | None = None,
        body: bytes | None = None,
        error: str | None = None,
        end_ns: int | None = None,
    ) -> None:
        record = SpanRecord(
            name=encodable(self.name),
            trace_id=self.trace_id,
            span_id=self.span_id,
            parent_id=self.parent_id,
            start_ns=self.start_ns,
            end_ns=end_ns or time_ns(),
            attributes=self.attributes,
            tools=tools,
            body=body,
            client=self.client,
            error=error,
        )
        for edit in self.route.edits:
            record = edit(record)
        for sink in self.route.sinks:
            with contained("a destination"):
                sink.emit(record)
        for provider, live in self.live.items():
            with contained("the application's tracer provider"):
                provider.end(live, record)
        for adoption in self.adoptions:
            with contained("another instrumentation's span"):
                adoption.finish(record)
