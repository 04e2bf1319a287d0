"""For integrations: model calls that no SDK's seam sees, described from a framework's own data."""

from collections.abc import Callable
from time import time_ns
from typing import Any

import msgspec

from raindrop.calls.call import ModelCall
from raindrop.context.overrides import read_tools
from raindrop.context.routing import Route, route_for
from raindrop.context.scopes import Scope, current
from raindrop.formats import get_format, parts
from raindrop.formats.model import Request, Response
from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.records.privacy import plain
from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json, encode, present
from raindrop.tools.model import REDACTED, Offered, Tool, ToolError, ToolList, Unknown

__all__ = [
    "REDACTED",
    "ModelCall",
    "ModelScope",
    "Offered",
    "Request",
    "Response",
    "Tool",
    "ToolError",
    "ToolList",
    "Unknown",
    "described",
    "dialect",
    "get_format",
    "parts",
    "read_tools",
]

type Describe = Callable[[], tuple[Request, Response]]


class ModelScope(Scope):
    """Around a framework's model call. If no seam sees a request inside it, the framework's own data makes the span."""

    def __init__(self, integration: str, parent: Scope | None = None) -> None:
        super().__init__("model", parent=parent or current())
        self._integration = integration
        self._start_ns = time_ns()
        self.items: list[Any] = []  # These are the items of a stream that no seam saw.
        self._end_ns: int | None = None

    def yielded(self, item: object) -> None:
        if not self.claimed_by:
            self.items.append(item)
            self._end_ns = time_ns()  # A framework may run the tools before it asks for the stream's end.

    def finish(
        self, describe: Describe, *, provider: str = "", error: BaseException | None = None, cache_hit: bool = False
    ) -> None:
        """Close the scope, with a span unless a seam has made one. `describe` is called only if it is needed."""
        if not self.claimed_by:
            self.record_call(describe, provider=provider, error=error, cache_hit=cache_hit)
        self.close()

    def record_call(
        self,
        describe: Describe,
        *,
        provider: str = "",
        error: BaseException | None = None,
        cache_hit: bool = False,
        served: Route | None = None,
    ) -> None:
        """Make one span. `served` is another scope's `claimed_by`, whose destinations have this call already."""
        with contained(f"a {self._integration} model call"):
            if (route := route_for(self._integration, self.owners)) is None:
                return
            if self.parent:
                self.parent.claim(route)
            route = route.without(served) if served else route
            call = ModelCall(route, provider or self._integration, scope=self, start_ns=self._start_ns)
            response = Response(complete=False)
            with contained(f"reading a {self._integration} model call"):
                call.request, response = describe()
            if cache_hit:
                call.attributes[names.CACHE_HIT] = True
                response.usage = {}
                response.billing = {}
            call.end(response, error=None if isinstance(error, GeneratorExit) else error, end_ns=self._end_ns)


def described(wire_format: str, model: object, body: Json, answer: Json | None) -> tuple[Request, Response]:
    """A call that no seam saw, from a framework's data in the shape of one of the wire formats."""
    reader = get_format(wire_format)
    request = reader.read_request(_encoded(body))
    request.model = None if model is None else str(model)
    if answer is None:
        return request, Response(complete=False)
    return request, reader.read_response(request, _encoded(answer))


def _encoded(value: Json) -> bytes:
    return encode(msgspec.to_builtins(present(**value), enc_hook=plain, str_keys=True))
