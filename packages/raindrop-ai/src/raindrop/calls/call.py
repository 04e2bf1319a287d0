"""One model call, from the body that is about to be sent to its span."""

__lazy_modules__ = ["raindrop.records.conventions"]

import copy
import functools
from collections.abc import Callable, Mapping
from time import time_ns
from typing import Any

from opentelemetry import context

from raindrop.calls import describing, endpoints
from raindrop.context import deferred, listings, scopes
from raindrop.context.bindings import Binding, Summary, bound
from raindrop.context.routing import Recorder, Route, process, route_for, with_owner
from raindrop.context.scopes import Scope
from raindrop.context.span import Span
from raindrop.formats.model import UNREADABLE, UNTYPED_ERROR, Format, Request, Response
from raindrop.guard import Once, contained, report
from raindrop.records import attributes as names
from raindrop.records import credentials
from raindrop.records.conventions import conventional
from raindrop.records.offer import describe_tools
from raindrop.tools.jsonio import Json, encodable
from raindrop.tools.model import NO_TOOLS, Offered, ToolList

type Payload = bytes | list[Json] | None
"""What arrived of a response: its bytes, or the events that an SDK has parsed."""

_NOT_SEEN = Request(tools=UNREADABLE)


def may_capture(client: object) -> bool:
    """The quick test that an idle seam makes before it looks at a request."""
    return process.listening or id(client) in bound or scopes.CURRENT.get() is not None


def begin_call(integration: str, client: object, wire_format: Format, provider: str) -> "ModelCall | None":
    """A call that `client` is making now; None if nobody captures it."""
    scope = scopes.current()
    binding = bound.get(id(client))
    if (route := route_for(integration, _owners(scope, binding))) is None:
        return None
    if scope:
        scope.claim(route)
    return ModelCall(route, provider, wire_format, scope, binding)


def _owners(scope: Scope | None, binding: Binding | None) -> tuple[Recorder, ...]:
    """The recorders of the scopes around a call, and then that of the wrapped client that makes it."""
    return with_owner(scope.owners if scope else (), binding.recorder if binding else None)


class ModelCall:
    """Give it a request, with `sending` or by setting `request`, and then `finish` or `end` it.

    No method raises, and only the first ending counts.
    """

    body: bytes | None = None
    request = _NOT_SEEN
    first_chunk_ns: int | None = None  # This is when a streamed response began to arrive.
    # These are the status and the headers of an httpx response.
    http_answer: tuple[int, Mapping[str, str]] | None = None
    # A seam may set this to add attributes of its own when the call ends.
    more_attributes: "Callable[[ModelCall, Response], Json] | None" = None
    # A seam sets this if the answer may come later. When it returns true, `finish` leaves the call open.
    hold: "Callable[[ModelCall, Response], bool] | None" = None
    keeps_body = True  # False if the body was put together from a session's frames, and so was never sent as it is.
    _keys: tuple[str, ...] = ()

    def __init__(
        self,
        route: Route,
        provider: str,
        wire_format: Format | None = None,
        scope: Scope | None = None,
        binding: Binding | None = None,
        start_ns: int | None = None,
    ) -> None:
        self.route = route
        self.format = wire_format
        self.start_ns = start_ns or time_ns()
        self.privacy = route.privacy.now()
        self.override = scopes.override_for(scope, binding)
        self._scope = scope
        self._within = context.get_current()
        self._ending = Once()
        self._binding = binding
        self._listings = listings.process.listings
        self._summary = scope.summary if scope else None
        self._identity = scope.identity if scope else {}
        # A wrapped client's call that is part of no run sends an event of its own.
        self._reporter = binding.reporter if binding and names.EVENT_ID not in self._identity else None
        if self._reporter:
            self._summary = Summary()
            self._identity = self._reporter.identity() | self._identity
        operation = wire_format.operation if wire_format else "chat"
        self.attributes: Json = {**self._identity, names.OPERATION: operation, names.PROVIDER: provider}
        if scope and scope.agent:
            self.attributes[names.AGENT_NAME] = scope.agent

    @functools.cached_property
    def span(self) -> Span:
        """The call's span.

        It starts on first use, once the request is known, so that a sampler sees model and server.
        """
        self._name_model(self.request.model)
        parent = self._scope.span if self._scope else None
        name = self._span_name()
        span = Span(self.route, name, parent, self.attributes, client=True, start_ns=self.start_ns, within=self._within)
        for adoption in span.adoptions:
            adoption.expect(lambda: self._describe_tools(Response()))
        return span

    @property
    def started(self) -> bool:
        return "span" in vars(self)

    def again(self) -> "ModelCall":
        """A copy of this call without a span, for an answer that comes after this call's span has been sent."""
        twin = copy.copy(self)
        vars(twin).pop("span", None)
        twin.attributes = dict(self.attributes)
        twin._ending = Once()
        return twin

    def sending(self, body: bytes, url: str = "", headers: Mapping[str, Any] | None = None) -> None:
        """An attempt is about to be sent. A retry calls this again, and the last one counts."""
        with contained("reading a request"):
            path = self.addressed(url, headers)
            self.body = body
            self.request = _NOT_SEEN
            if self.format:
                self.request = self.format.read_request(body, path, self.start_ns)
        with contained("starting a span"):
            # Reading the property starts the span.
            _ = self.span

    def addressed(self, url: str, headers: Mapping[str, Any] | None) -> str:
        """Note where the request goes, and with which credentials. Returns the URL's path."""
        self.keep_out(credentials.of_request(url, headers))
        self.attributes |= endpoints.describe(url, headers, self.attributes[names.PROVIDER])
        path: str = self.attributes[names.URL_PATH]
        return path

    def keep_out(self, keys: tuple[str, ...]) -> None:
        """Record these credentials nowhere: not on this span, and not on those around it."""
        self._keys += keys
        if self._scope:
            self._scope.keep_out(keys)

    def read(self, payload: Payload) -> Response:
        """Read what has arrived of the response."""
        with contained("reading a response"):
            if self.format and payload is not None:
                return self.format.read_response(self.request, payload)
        return Response(complete=False)

    def finish(
        self,
        payload: Payload = None,
        *,
        status: int | None = None,
        error: BaseException | None = None,
        end_ns: int | None = None,
        left: bool = False,
    ) -> None:
        """End with what arrived of the response, if anything, and what the caller was thrown, if anything.

        `left` says that the caller stopped reading, as some do once they have the answer.
        """
        if self._ending.claim():
            deferred.run(self._finish, payload, status, error, end_ns or time_ns(), left)

    def end(self, response: Response, *, error: BaseException | None = None, end_ns: int | None = None) -> None:
        """End with a response that is already read."""
        if self._ending.claim():
            deferred.run(self._record, response, error, end_ns or time_ns())

    def _finish(
        self, payload: Payload, status: int | None, error: BaseException | None, end_ns: int, left: bool
    ) -> None:
        response = self.read(payload)
        response.complete = response.complete or (left and response.answered)
        if self.hold:
            self._ending = Once()  # Whoever holds the call may end it at once, from another thread.
            if self.hold(self, response) or not self._ending.claim():
                return
        if status is not None and status >= 300:
            self.attributes[names.STATUS_CODE] = status
            error_type, message = response.error or (UNTYPED_ERROR, "")
            if error is None and error_type == UNTYPED_ERROR:
                response = Response(error=(str(status), message))
        self._record(response, error, end_ns)

    def _record(self, response: Response, error: BaseException | None, end_ns: int) -> None:
        span = self.span
        attributes = self.attributes
        tools = body = failure = None
        try:
            failure = self._record_outcome(response, error)
            about_tools, tools = self._describe_tools(response)
            attributes |= about_tools
            self._record_exchange(response)
            span.name = self._span_name()
            if (body := self._body_to_keep()) and self.route.body_everywhere:
                attributes[names.BODY] = body.decode(errors="replace")
        except Exception as ours:
            report("recording a call", ours)
        if self.route.conventions:
            with contained("writing conventions"):
                span.attributes = conventional(self.route.conventions, attributes, tools) | attributes
        span.end(end_ns, failure, tools, body, keys=self._keys)
        if self._summary:
            with contained("reporting a call"):
                self._report(self._summary, response)

    def _record_outcome(self, response: Response, error: BaseException | None) -> str | None:
        """Returns the description of the span's error status, if the call failed."""
        if not response.error and not isinstance(error, Exception):
            unfinished = response.outcome or ("cancelled" if error else "incomplete")
            self.attributes[names.OUTCOME] = "complete" if response.complete else unfinished
            return None
        error_type, message = response.error or ("", error)
        error_type = encodable(type(error).__name__ if isinstance(error, Exception) else error_type)
        self.attributes |= {names.OUTCOME: "failed", names.ERROR_TYPE: error_type}
        self.keep_out(credentials.of_error(error))
        # A provider's error may quote the body, and with it a tool's credential or a list that was replaced.
        if self.override or self._redacted_body() is not self.body:
            if self._scope:
                self._scope.forbid_quoting()
            return error_type
        return self.privacy.error_text(message, self._keys) or error_type

    def _describe_tools(self, response: Response) -> tuple[Json, ToolList | None]:
        request = self.request
        offered = response.tools or request.tools  # Only the response shows a stored prompt's tools.
        source = response.source if response.tools else request.source
        if in_prompt := self._tools_in_prompt(offered):
            offered, source = in_prompt
        if source:
            capture = "catalog"
        elif request.carried:
            capture = "carried"
        else:
            capture = "exact"
        attributes, tools = describe_tools(offered, capture, source, request.choice, self.override, self.privacy)
        if self._listings:
            with contained("referring to MCP listings"):
                owners = _owners(self._scope, self._binding)
                if ids := listings.refer(self._listings, owners, tools, overridden=bool(self.override)):
                    attributes[names.MCP_LISTINGS] = ids
        return attributes, tools

    def _tools_in_prompt(self, sent: Offered) -> tuple[Offered, str | None] | None:
        """The tools that a framework wrote into the prompt's text, with their source, if they replace the sent list."""
        scope = self._scope
        return scope.in_prompt() if scope and scope.in_prompt and (sent == NO_TOOLS or scope.sends_some_tools) else None

    def _record_exchange(self, response: Response) -> None:
        request = self.request
        privacy = self.privacy
        self._name_model(request.model or response.model)
        if self.format:
            self.attributes[names.FORMAT] = self.format.name
        if self.more_attributes:
            self.attributes |= self.more_attributes(self, response)
        if (self.override or not privacy.tools) and self._tools_in_prompt(request.tools):
            # The prompt quotes the tools that are to be withheld, and prose has no part that could be cut out.
            request.system = []
            request.messages = []
            self.attributes[names.WITHHELD] = "messages"
        self.attributes |= describing.describe(request, response, privacy)

    def _name_model(self, model: str | None) -> None:
        if model:
            self.attributes[names.REQUEST_MODEL] = encodable(model)

    def _span_name(self) -> str:
        operation = self.attributes[names.OPERATION]
        model = self.attributes.get(names.REQUEST_MODEL)
        return f"{operation} {model}" if model else operation

    def _body_to_keep(self) -> bytes | None:
        """The body holds all the content as it was, so it is kept only if nothing is withheld or edited."""
        privacy = self.privacy
        whole = privacy.tools and privacy.messages and not privacy.edits and not self.override
        return self._redacted_body() if whole and self.keeps_body and self.route.wants_body else None

    def _redacted_body(self) -> bytes | None:
        return self.format.redact(self.request, self.body) if self.format and self.body else self.body

    def _report(self, summary: Summary, response: Response) -> None:
        describing.summarise(summary, self.request, response, self.privacy)
        if self._reporter:
            summary.error_type = self.attributes.get(names.ERROR_TYPE)
            summary.remove(self._keys)
            self._reporter.report(self._identity, summary, self.privacy)
