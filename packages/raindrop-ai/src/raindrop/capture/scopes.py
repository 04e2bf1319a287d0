"""Frames with a span: runs, tasks and tools, and the frame around a framework's own model call."""

from collections.abc import Callable
from time import time_ns
from typing import Any, Self

from raindrop.calls.call import ModelCall
from raindrop.context import deferred, frames, overrides
from raindrop.context.activation import UNSET, Activation, End, follow
from raindrop.context.bindings import Binding, Reporter, Summary
from raindrop.context.frames import CURRENT, Frame, Kind
from raindrop.context.overrides import Declarations, Override, Rank
from raindrop.context.routing import Recorder, process, route_for
from raindrop.context.span import Span
from raindrop.formats.model import Request, Response
from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.records.privacy import CLOSED, Privacy
from raindrop.tools.jsonio import Json, dumps, encodable, loads, present

Outcome = tuple[object, BaseException | str | None]
"""The output of some work, and its failure."""

_NO_MESSAGES = Recorder(enabled=False, privacy=Privacy(messages=False))


def association(**values: object) -> Json:
    """The attributes that tie a span to a user, an event or a conversation."""
    return {
        names.ASSOCIATION + key: value if isinstance(value, bool | float) else _as_text(value)
        for key, value in values.items()
        if value is not None
    }


def _as_text(value: object) -> str | int:
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    with contained("a property"):
        return dumps(value) if isinstance(value, dict | list) else encodable(str(value))
    return ""


class Scope(Frame):
    """A frame with a span of its own, if it has a name and anybody records it. No method raises.

    Make it current with `push()`, from a framework's start hook; with `active()`, around a block; or with `run()`.
    """

    own_span: Span | None = None
    privacy = CLOSED
    reporter: Reporter | None = None

    def __init__(
        self,
        kind: Kind,
        name: str | None = None,
        *,
        integration: str = "",
        parent: Frame | None = UNSET,
        recorder: Recorder | None = None,
        override: Override | None = None,
        identity: Json | None = None,
        input: object = None,
        attributes: Json | None = None,
        start_ns: int | None = None,
    ) -> None:
        outer = frames.current() if parent is UNSET else parent
        super().__init__(kind, outer, recorder=recorder, override=override, identity=identity)
        self.attributes = present(**attributes) if attributes else {}
        self._unfinished = [True]
        if name is None:
            return
        with contained("starting a span"):
            if route := route_for(integration, self.owners):
                self.privacy, name = route.privacy.now(), encodable(name)
                self.attributes.update({names.SPAN_KIND: kind, names.ENTITY_NAME: name})
                if kind == "tool":
                    self.attributes.update({names.OPERATION: "execute_tool", "gen_ai.tool.name": name})
                self.span = self.own_span = Span(route, f"{name}.{kind}", self.span, self.attributes, start_ns=start_ns)
                self.record(names.ENTITY_INPUT, input)

    def record(self, attribute: str, value: object, *, text_as_is: bool = False) -> None:
        """Put content on the span, as JSON, if the gate allows."""
        if value is not None and self._unfinished and (text := self.privacy.value_json(value)) is not None:
            self.attributes[attribute] = encodable(loads(text)) if text_as_is and isinstance(value, str) else text

    def note(self, properties: Json) -> None:
        """Add to the properties of the event that this run sends, if it sends one."""
        if self.reporter and self.summary:
            self.summary.properties.update(properties)

    def push(self) -> Self:
        CURRENT.set(self)
        return self

    def close(self, output: object = None, error: BaseException | str | None = None, end_ns: int | None = None) -> None:
        """End the span and close the frame, from any task or thread."""
        self.open = False
        self.end(output, error, end_ns)

    def end(self, output: object = None, error: BaseException | str | None = None, end_ns: int | None = None) -> None:
        """End the span alone: tasks that were started inside the frame stay inside it."""
        if not (self.own_span or self.reporter):
            return
        self.record(names.ENTITY_OUTPUT, output)
        try:
            self._unfinished.pop()
        except IndexError:
            return
        deferred.run(self._record_end, output, error, end_ns or time_ns())

    def _record_end(self, output: object, error: BaseException | str | None, end_ns: int) -> None:
        failure = kind = None
        if isinstance(error, Exception | str):
            self.attributes[names.ERROR_TYPE] = kind = "error" if isinstance(error, str) else type(error).__name__
            failure = (self.quotable and self.privacy.error_text(error)) or kind
        elif error is not None and not isinstance(error, GeneratorExit):
            self.attributes[names.OUTCOME] = "cancelled"
        if self.own_span:
            self.attributes.update(self.identity)
            self.own_span.end(end_ns, failure)
        if self.reporter and self.summary:
            self.summary.error_type = kind
            structured = self.attributes.get(names.ENTITY_OUTPUT)  # an answer given through a tool has no text
            self.summary.output = output if isinstance(output, str) else self.summary.output or structured
            self.reporter.report(self.identity, self.summary, self.privacy if self.own_span else None)

    def active(self) -> Activation:
        """Be the current frame for a `with` block, without ending."""
        return Activation(self, self.own_span)

    def run(
        self, function: Callable[..., Any], args: Any, kwargs: Any, outcome: Callable[[Any], Outcome] | None = None
    ) -> Any:
        """Call a function in this scope, and end when its work does: a coroutine or generator is followed to its end.

        `outcome` reads the result, or a generator's last item, if that is not the output as it stands.
        """
        return follow(*self.work(outcome), function, args, kwargs)

    def work(self, outcome: Callable[[Any], Outcome] | None = None) -> tuple[Activation, End]:
        """What `follow` needs to do that."""

        def end(result: Any, error: BaseException | None) -> None:
            output = failure = None
            with contained("reading a result"):
                if result is not UNSET:
                    output, failure = outcome(result) if outcome else (result, None)
            self.end(output, failure or error)

        return self.active(), end


def open_run(
    integration: str,
    name: str | None,
    binding: Binding | None = None,
    *,
    tools: Declarations | None = None,
    input: object = None,
    user_id: str | None = None,
    convo_id: str | None = None,
    session_id: str | None = None,
    parent: Frame | None = UNSET,
) -> Scope:
    """An agent's run. `tools` is the override given for this run alone; the outermost run sends the event.

    Without a name it has no span, as suits a lone model call.
    """
    outer = frames.current() if parent is UNSET else parent
    inherited = outer.identity if outer else {}
    reporter = binding.reporter if binding and names.EVENT_ID not in inherited else None
    identity = {
        **association(convo_id=session_id),  # the framework's own notion, for want of a stated conversation
        **(reporter.identity() if reporter else {}),
        **association(user_id=user_id, convo_id=convo_id),
        **inherited,
    }
    run = Scope(
        "scope" if name is None else "agent",
        name,
        integration=integration,
        parent=outer,
        recorder=binding.recorder if binding else None,
        override=overrides.on_request(tools, Rank.CALL, integration) or (binding.override if binding else None),
        identity=identity,
        input=input,
        attributes={names.OPERATION: "invoke_agent", "gen_ai.agent.name": encodable(name or "")},
    )
    if reporter:
        run.reporter, run.summary = reporter, Summary(input=input if isinstance(input, str) else None)
    return run


def without_messages(outer: Frame | None, binding: Binding | None = None) -> Scope:
    """A scope that withholds messages and changes nothing else, for a run with this binding."""
    if not binding and not (outer and outer.owners):  # or it would take the calls from the spare
        outer = Frame("scope", outer, recorder=process.spare)
    return Scope("scope", parent=outer, recorder=_NO_MESSAGES)


def wanted(integration: str, binding: Binding | None = None) -> bool:
    """Whether anybody would record a run that started now. If not, a framework's seam only passes the call on."""
    frame = frames.current()
    return binding is not None or route_for(integration, frame.owners if frame else ()) is not None


class ModelFrame(Frame):
    """Around a framework's model call. If no seam sees a request inside it, the framework's own data makes the span."""

    def __init__(self, integration: str, parent: Frame | None = None) -> None:
        super().__init__("model", parent or frames.current())
        self._integration, self._start_ns = integration, time_ns()
        self.items: list[Any] = []  # of a stream that no seam saw
        self._end_ns: int | None = None

    def yielded(self, item: object) -> None:
        if not self.claimed:
            self.items.append(item)
            self._end_ns = time_ns()  # a framework may run the tools before it asks for the stream's end

    def close(
        self,
        describe: Callable[[], tuple[Request, Response]],
        *,
        provider: str = "",
        error: BaseException | None = None,
        cache_hit: bool = False,
    ) -> None:
        """`describe` is called only if it is needed."""
        with contained(f"a {self._integration} model call"):
            if not self.claimed and (route := route_for(self._integration, self.owners)):
                frames.claim(self)
                call = ModelCall(route, provider or self._integration, frame=self, start_ns=self._start_ns)
                response = Response(complete=False)
                with contained(f"reading a {self._integration} model call"):
                    call.request, response = describe()
                if cache_hit:
                    call.attributes[names.CACHE_HIT], response.usage = True, {}
                call.end(response, error=None if isinstance(error, GeneratorExit) else error, end_ns=self._end_ns)
        self.open = False
