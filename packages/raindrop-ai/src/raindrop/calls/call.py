"""One model call, from the body that is about to be sent to its span."""

import functools
from time import time_ns
from typing import Any

from raindrop.context import deferred, frames
from raindrop.context.bindings import Binding, Summary, bound
from raindrop.context.frames import Frame
from raindrop.context.routing import Route, process, route_for
from raindrop.context.span import Span
from raindrop.formats import provider_for
from raindrop.formats.model import UNREADABLE, UNTYPED_ERROR, Format, Message, Request, Response
from raindrop.guard import contained, report
from raindrop.records import attributes as names
from raindrop.records.offer import describe_tools
from raindrop.tools.jsonio import Json, dumps, encodable
from raindrop.tools.model import NO_TOOLS, ToolList

Payload = bytes | list[Json] | None

_UNREAD = Request(tools=UNREADABLE)
_CALLS = ("tool_call", "server_tool_call")


def may_capture(client: object) -> bool:
    """The quick test that an idle seam makes before it looks at a request."""
    return process.listening or id(client) in bound or frames.CURRENT.get() is not None


def begin_call(integration: str, client: object, wire_format: Format, provider: str) -> "ModelCall | None":
    """Start the span of a call that `client` is making now; None if nobody captures it."""
    frame, binding = frames.current(), bound.get(id(client))
    owners = frames.with_owner(frame.owners if frame else (), binding.recorder if binding else None)
    if (route := route_for(integration, owners)) is None:
        return None
    frames.claim(frame)
    return ModelCall(route, provider, wire_format, frame, binding)


@functools.lru_cache(maxsize=256)
def _endpoint(path: str, host: str | None, port: int | None, provider: str) -> Json:
    provider = provider_for(host, port, provider) if host else provider
    found = {names.PROVIDER: provider, names.SERVER_ADDRESS: host, "server.port": port}
    return {names.URL_PATH: path, **{name: value for name, value in found.items() if value}}


class ModelCall:
    """No method raises, and only the first ending counts."""

    body: bytes | None = None
    _address: tuple[str, str | None, int | None] | None = None

    def __init__(
        self,
        route: Route,
        provider: str,
        wire_format: Format | None = None,
        frame: Frame | None = None,
        binding: Binding | None = None,
        start_ns: int | None = None,
    ) -> None:
        self.format, self.request, self.privacy = wire_format, _UNREAD, route.privacy.now()
        self.override = frames.override_for(frame, binding) if frame or binding else None
        self._unfinished = [True]  # popping it is atomic
        self._frame, self._reporter = frame, None
        self._summary, self._identity, parent = (
            (frame.summary, frame.identity, frame.span) if frame else (None, {}, None)
        )
        if binding and binding.reporter and names.EVENT_ID not in self._identity:
            self._reporter, self._summary = binding.reporter, Summary()
            self._identity = {**binding.reporter.identity(), **self._identity}

        operation = wire_format.operation if wire_format else "chat"
        self.attributes: Json = {**self._identity, names.OPERATION: operation, names.PROVIDER: provider}
        self.span = Span(route, operation, parent, self.attributes, client=True, start_ns=start_ns)
        for adoption in self.span.adoptions:
            adoption.expect(lambda: self._tools(self.read()))

    def sending(self, body: bytes, path: str = "", host: str | None = None, port: int | None = None) -> None:
        """The body of an attempt. A retry may call this again; the last one counts."""
        self.body, self._address, self.request = body, (path, host, port), _UNREAD

    def read(self, payload: Payload = None) -> Response:
        """Read the request, and what has arrived of the response, ahead of the call's end."""
        return self._read(payload)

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
        if self._claim_end():
            deferred.run(self._finish, payload, status, error, end_ns or time_ns(), left)

    def end(self, response: Response, *, error: BaseException | None = None, end_ns: int | None = None) -> None:
        """End with a response that is already read."""
        if self._claim_end():
            deferred.run(self._end, response, error, end_ns or time_ns())

    def _claim_end(self) -> bool:
        try:
            return self._unfinished.pop()
        except IndexError:
            return False

    def _read_request(self) -> None:
        try:
            if self.format and self._address and self.request is _UNREAD:
                self.request = self.format.read_request(self.body or b"", self._address[0], self.span.start_ns)
        except Exception as failure:
            report("reading a request", failure)

    def _read(self, payload: Payload) -> Response:
        self._read_request()
        try:
            if self.format and payload is not None:
                return self.format.read_response(self.request, payload)
        except Exception as failure:
            report("reading a response", failure)
        return Response(complete=False)

    def _finish(
        self, payload: Payload, status: int | None, error: BaseException | None, end_ns: int, left: bool
    ) -> None:
        response = self._read(payload)
        response.complete = response.complete or (left and response.answered)
        if status is not None and status >= 300:
            self.attributes["http.response.status_code"] = status
            kind, message = response.error or (UNTYPED_ERROR, "")
            if error is None and kind == UNTYPED_ERROR:
                response = Response(error=(str(status), message))
        self._record(response, error, end_ns)

    def _end(self, response: Response, error: BaseException | None, end_ns: int) -> None:
        self._read_request()
        self._record(response, error, end_ns)

    def _record(self, response: Response, error: BaseException | None, end_ns: int) -> None:
        attributes, privacy, route = self.attributes, self.privacy, self.span.route
        tools = body = failure = None
        try:
            if self._address:
                attributes |= _endpoint(*self._address, attributes[names.PROVIDER])
            if response.error or isinstance(error, Exception):
                failure = self._record_failure(response, error)
            else:
                attributes[names.OUTCOME] = "complete" if response.complete else "cancelled" if error else "incomplete"
            about_tools, tools = self._tools(response)
            attributes |= about_tools
            self._record_exchange(response)
            if route.wants_body and privacy.tools and privacy.messages and not privacy.edits and not self.override:
                body = self._redacted_body()
                if body and route.body_everywhere:
                    attributes[names.BODY] = body.decode(errors="replace")
        except Exception as ours:
            report("recording a call", ours)
        if route.conventions:
            with contained("writing conventions"):
                from raindrop.records.conventions import conventional

                self.span.attributes = {**conventional(route.conventions, attributes, tools), **attributes}
        self.span.end(end_ns, failure, tools, body)
        if self._summary:
            with contained("reporting a call"):
                self._summarise(self._summary, response)

    def _tools(self, response: Response) -> tuple[Json, ToolList | None]:
        request = self.request
        offered, source = (response.tools, response.source) if response.tools else (request.tools, request.source)
        if self._frame and self._frame.in_prompt and offered == NO_TOOLS:
            offered, source = self._frame.in_prompt() or (offered, source)
        capture = "catalog" if source else "carried" if request.carried else "exact"
        return describe_tools(offered, capture, source, request.choice, self.override, self.privacy)

    def _record_exchange(self, response: Response) -> None:
        attributes, request, privacy = self.attributes, self.request, self.privacy
        attributes |= request.parameters
        attributes |= response.usage
        if self.format:
            attributes[names.FORMAT] = self.format.name
        if model := request.model or response.model:
            attributes[names.REQUEST_MODEL] = model = encodable(model)
            self.span.name += " " + model
        if response.model:
            attributes[names.RESPONSE_MODEL] = encodable(response.model)
        if response.id:
            attributes[names.RESPONSE_ID] = encodable(response.id)
        if request.stream:
            attributes["gen_ai.request.stream"] = True
        if reasons := [encodable(str(why)) for answer in response.messages if (why := answer.get("finish_reason"))]:
            attributes[names.FINISH_REASONS] = tuple(reasons)
        if (privacy.tools or privacy.messages) and (called := called_tools(response.messages)):
            attributes[names.TOOLS_CALLED] = called
        if not (privacy.tools and privacy.messages):
            attributes[names.WITHHELD] = privacy.withheld
        if not privacy.messages:
            attributes.pop(names.STOP_SEQUENCES, None)
            return
        if (self.override or not privacy.tools) and self._prompt_declares_tools():
            request.system, request.messages = [], []  # prose has no part that could be cut out
            attributes.setdefault(names.WITHHELD, "messages")
        written = privacy.messages_json if privacy.edits else dumps
        for name, messages in (
            (names.SYSTEM, request.system),
            (names.INPUT_MESSAGES, request.messages),
            (names.OUTPUT_MESSAGES, response.messages),
        ):
            if messages and (text := written(messages)):
                attributes[name] = text

    def _prompt_declares_tools(self) -> bool:
        in_prompt = self._frame and self._frame.in_prompt
        return bool(in_prompt and self.request.tools == NO_TOOLS and in_prompt())

    def _redacted_body(self) -> bytes | None:
        return self.format.redact(self.request, self.body) if self.format and self.body else self.body

    def _record_failure(self, response: Response, error: BaseException | None) -> str:
        """Returns the description of the error status."""
        kind, message = response.error or ("", error)
        kind = encodable(type(error).__name__ if isinstance(error, Exception) else kind)
        self.attributes |= {names.OUTCOME: "failed", names.ERROR_TYPE: kind}
        # A provider's error may quote the request, and with it a credential or a list that was replaced.
        if self._redacted_body() is self.body and not self.override:
            return self.privacy.error_text(message) or kind
        frames.forbid_quoting(self._frame)
        return kind

    def _summarise(self, summary: Summary, response: Response) -> None:
        summary.model = response.model or self.request.model or summary.model
        summary.finish_reason = next(iter(self.attributes.get(names.FINISH_REASONS, ())), summary.finish_reason)
        for name, count in response.usage.items():
            summary.usage[name] = summary.usage.get(name, 0) + count
        if self.privacy.messages:
            asked = next((message for message in reversed(self.request.messages) if message["role"] == "user"), None)
            summary.input = summary.input or _text([asked] if asked else [])
            summary.output = _text(response.messages[:1]) or summary.output
        if self._reporter:
            summary.error_type = self.attributes.get(names.ERROR_TYPE)
            self._reporter.report(self._identity, summary, self.privacy)


def called_tools(answers: list[Message]) -> tuple[str, ...]:
    called = []
    for answer in answers:
        for part in answer["parts"]:
            if part["type"] in _CALLS and part.get("name"):
                called.append(encodable(part["name"]))
    return tuple(called)


def _text(messages: list[Message]) -> str | None:
    parts: list[Any] = [part for message in messages for part in message["parts"]]
    return "".join(part["content"] for part in parts if part["type"] == "text") or None
