"""Scopes: the runs, tasks, tools and `with` blocks that enclose a model call, and what the call inherits from them.

One context variable holds the innermost scope, and each scope points to the one around it. A framework's end hook may
run in any task or thread, so a scope is closed by a flag, and not by resetting the variable.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from time import time_ns
from typing import Any, Literal, Self

from opentelemetry import context

from raindrop.context import deferred
from raindrop.context.bindings import Binding, Reporter, Summary
from raindrop.context.following import UNSET, End, follow
from raindrop.context.routing import Recorder, Route, process, route_for, with_owner
from raindrop.context.span import Span
from raindrop.guard import Once, contained
from raindrop.records import attributes as names
from raindrop.records import credentials
from raindrop.records.offer import Override, Rank
from raindrop.records.privacy import CLOSED
from raindrop.tools.jsonio import Json, encodable, loads, present
from raindrop.tools.model import Offered

type Kind = Literal["workflow", "agent", "task", "tool", "model", "block", "plain"]
"""A `block` is a `with` block of the program's that has no span. A `plain` scope only carries settings."""

type InPrompt = Callable[[], tuple[Offered, str | None] | None]
"""Gives the tools that a framework writes into the prompt's text, and their source."""

type Outcome = tuple[object, BaseException | str | None]
"""The output of some work, and its failure."""

type Work = tuple[Activation, End]
"""What is current while a method works, and what is then told of its result or its error."""

CURRENT: ContextVar["Scope | None"] = ContextVar("raindrop.scope", default=None)

on_open: Callable[[], None] | None = None
"""This is called as each scope opens.

`client.py` sets it, since `carrying.py` imports this module and not the reverse.
"""

# A scope of these kinds is part of the model call around it, where any other kind begins work of its own.
_PART_OF_A_CALL = ("model", "block", "plain")
_MAX_CREDENTIALS = 8


class Scope:
    """Settings for the calls inside, and a span if the scope has a name and anybody records it. No method raises.

    Make it current with `push()`, from a framework's start hook; with `active()`, around a block; or with `run()`.
    """

    open = True  # A closed scope applies to nothing any more.
    ended = False  # An ended scope still applies to the tasks that were started inside it, but to no thread.
    awaits_finish = False  # True for an interaction that has no `with` block, and so is current until `finish()`.
    may_quote_errors = True  # False once a call inside has failed with a message that may not be recorded.
    # This is a failure noticed inside the scope. It is recorded if the scope ends with no error of its own.
    failure: BaseException | str | None = None
    # This is set, to its route, once a seam has seen a request inside this model scope.
    claimed_by: Route | None = None

    # These are inherited from the scope around this one.
    owners: tuple[Recorder, ...] = ()
    span: Span | None = None  # This is the parent of the spans that start inside.
    summary: Summary | None = None
    agent: str | None = None  # This names the agent whose own work this is.
    in_prompt: InPrompt | None = None
    sends_some_tools = False  # True if `in_prompt` is the whole list even where the request has a part of it.

    # The rest belong to this scope alone.
    own_span: Span | None = None
    privacy = CLOSED
    reporter: Reporter | None = None  # This is set on the outermost run of an integration, which sends an event.
    _credentials: tuple[str, ...] = ()

    def __init__(
        self,
        kind: Kind = "plain",
        name: str | None = None,
        *,
        integration: str = "",
        parent: "Scope | None" = UNSET,
        recorder: Recorder | None = None,
        override: Override | None = None,
        identity: Json | None = None,
        input: object = None,
        attributes: Json | None = None,
        start_ns: int | None = None,
    ) -> None:
        if on_open:
            on_open()
        if parent is UNSET:
            parent = current()
        self.kind = kind
        self.parent = parent
        self.recorder = recorder
        self.override = override
        self.previous = parent  # This becomes current again once this scope is closed.
        self.identity: Json = parent.identity if parent else {}  # It is shared, so replace it and never edit it.
        if identity:
            self.identity = self.identity | identity
        if parent:
            self.owners = parent.owners
            self.span = parent.span
            self.summary = parent.summary
            self.in_prompt = parent.in_prompt if kind in _PART_OF_A_CALL else None
            self.sends_some_tools = parent.sends_some_tools and kind in _PART_OF_A_CALL
            self.agent = None if kind == "tool" else parent.agent
        if kind == "agent" and name is not None:
            self.agent = encodable(name)
        self.owners = with_owner(self.owners, recorder)
        self.attributes = present(**attributes) if attributes else {}
        self._ending = Once()
        if name is not None:
            with contained("starting a span"):
                self._start_span(integration, encodable(name), start_ns)
                self.record(names.ENTITY_INPUT, input)

    def _start_span(self, integration: str, name: str, start_ns: int | None) -> None:
        if route := route_for(integration, self.owners):
            self.privacy = route.privacy.now()
            self.attributes |= {**self.identity, names.SPAN_KIND: self.kind, names.ENTITY_NAME: name}
            if self.kind == "tool":
                self.attributes |= {names.OPERATION: "execute_tool", "gen_ai.tool.name": name}
            self.own_span = Span(route, f"{name}.{self.kind}", self.span, self.attributes, start_ns=start_ns)
            self.span = self.own_span

    def push(self) -> Self:
        """Be current until closed."""
        CURRENT.set(self)
        return self

    def push_over_current(self) -> None:
        """Be current until closed, and then give way to what is current now, which need not be the parent."""
        self.previous = current()
        self.push()

    def active(self) -> "Activation":
        """Be current for a `with` block, without ending."""
        return Activation(self)

    def run(
        self, function: Callable[..., Any], args: Any, kwargs: Any, outcome: Callable[[Any], Outcome] | None = None
    ) -> Any:
        """Call a function in this scope, and end when its work does: a coroutine or generator is followed to its end.

        `outcome` reads the result, or a generator's last item, if that is not the output as it stands.
        """
        return follow(*self.work(outcome), function, args, kwargs)

    def work(self, outcome: Callable[[Any], Outcome] | None = None) -> Work:
        """What `run` hands to `follow`, for a wrapper that leaves the call itself to `wrappers.followed`."""

        def end(result: Any, error: BaseException | None) -> None:
            output = failure = None
            with contained("reading a result"):
                if result is not UNSET:
                    output, failure = outcome(result) if outcome else (result, None)
            self.end(output, failure or error)

        return self.active(), end

    def yielded(self, item: object) -> None:
        """Called with each item that a generator produces in this scope, for a subclass that wants them."""

    def record(self, attribute: str, value: object, *, text_as_is: bool = False) -> None:
        """Put content on the span, as JSON, if the privacy settings allow."""
        if value is not None and not self.ended and (text := self.privacy.value_json(value)) is not None:
            self.attributes[attribute] = encodable(loads(text)) if text_as_is and isinstance(value, str) else text

    def note(self, properties: Json) -> None:
        """Add to the properties of the event that this run sends, if it sends one."""
        if self.reporter and self.summary:
            self.summary.properties.update(properties)

    def close(self, output: object = None, error: BaseException | str | None = None, end_ns: int | None = None) -> None:
        """End the span and close the scope, from any task or thread."""
        self.open = False
        self.end(output, error, end_ns)

    def end(self, output: object = None, error: BaseException | str | None = None, end_ns: int | None = None) -> None:
        """End the span alone: tasks that were started inside the scope stay inside it."""
        self.record(names.ENTITY_OUTPUT, output)
        self.ended = True
        if (self.own_span or self.reporter) and self._ending.claim():
            deferred.run(self._record_end, output, self.failure if error is None else error, end_ns or time_ns())

    def _record_end(self, output: object, error: BaseException | str | None, end_ns: int) -> None:
        self.keep_out(credentials.of_error(error))
        keys = self.credentials()
        failure = error_type = None
        if isinstance(error, Exception | str):
            error_type = "error" if isinstance(error, str) else type(error).__name__
            self.attributes[names.ERROR_TYPE] = error_type
            failure = (self.may_quote_errors and self.privacy.error_text(error, keys)) or error_type
        elif error is not None and not isinstance(error, GeneratorExit):
            self.attributes[names.OUTCOME] = "cancelled"
        if self.own_span:
            self.attributes.update(self.identity)  # Properties may have been added since the start.
            self.own_span.end(end_ns, failure, keys=keys)
        if self.reporter and self.summary:
            self.summary.error_type = error_type
            structured = self.attributes.get(names.ENTITY_OUTPUT)  # An answer given through a tool has no text.
            self.summary.output = output if isinstance(output, str) else self.summary.output or structured
            self.summary.remove(keys)
            self.reporter.report(self.identity, self.summary, self.privacy if self.own_span else None)

    def chain(self) -> Iterator["Scope"]:
        """This scope and those around it that are still open, innermost first."""
        return (scope for scope in self._lineage() if scope.open)

    def _lineage(self) -> Iterator["Scope"]:
        """This scope and all those around it.

        Closed ones count too, since an exception may have closed some already.
        """
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def claim(self, route: Route) -> None:
        """Note that a seam has seen a request, so that the framework's model scope makes no second span for it.

        Every model scope up to the nearest run, task or tool is marked, since one model may wrap another.
        """
        for scope in self._lineage():
            if scope.open and scope.kind not in _PART_OF_A_CALL:
                return
            scope.claimed_by = route

    def forbid_quoting(self) -> None:
        """Record no error's message on this scope, or on any around it."""
        for scope in self._lineage():
            scope.may_quote_errors = False

    def keep_out(self, keys: tuple[str, ...]) -> None:
        """Record these credentials nowhere in this scope, nor in any around it."""
        if not keys:
            return
        for scope in self._lineage():
            newest_first = tuple(dict.fromkeys((*keys, *scope._credentials)))
            scope._credentials = newest_first[: len(keys) + _MAX_CREDENTIALS]

    def credentials(self) -> set[str]:
        """The keys of the calls inside this scope and beside it.

        The latter count since a tool may return the model's key.
        """
        return {key for scope in self._lineage() for key in scope._credentials}


class Activation:
    """Makes a scope current for a `with` block, and its span too on a provider that we share.

    Entered again, it resumes with whatever the block left current, as the next step of a generator must.
    """

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._resume: Scope | None = scope
        self._context = scope.own_span.as_context() if scope.own_span else None

    def __enter__(self) -> None:
        self._token = CURRENT.set(self._resume)
        if self._context is not None:
            self._attached = context.attach(self._context)

    def __exit__(self, *exception: object) -> None:
        self._resume = CURRENT.get()
        try:
            CURRENT.reset(self._token)
        except ValueError:  # The block is in a generator that another task is closing. Detaching would log an error.
            self.scope.open = False
            return
        if self._context is not None:
            self._context = context.get_current()
            context.detach(self._attached)

    def yielded(self, item: object) -> None:
        self.scope.yielded(item)


def current() -> Scope | None:
    """The innermost open scope."""
    scope = CURRENT.get()
    while scope is not None and not scope.open:
        scope = scope.previous
    return scope


def enclosing() -> Iterator[Scope]:
    """The open scopes around this point, innermost first."""
    return scope.chain() if (scope := current()) else iter(())


def override_for(scope: Scope | None, binding: Binding | None = None) -> Override | None:
    """The override nearest to a call that is made in `scope`, by a client with `binding`."""
    nearest = None
    in_tool = False
    around = scope.chain() if scope else ()
    for outer in around:
        # An agent's own override describes that agent's calls, and not those that its tools make.
        if outer.override and not (in_tool and outer.override.rank > Rank.SCOPE):
            nearest = outer.override
            break
        in_tool = in_tool or outer.kind == "tool"
    own = binding.override if binding else None
    return own if own and (nearest is None or own.rank >= nearest.rank) else nearest


def keeping_catch_all(outer: Scope | None) -> Scope | None:
    """The parent for a scope whose recorder sends nothing and only withholds content.

    The catch-all recorder skips calls that have an owner, so adding such a scope would silence it. If there is no other
    owner, the catch-all is therefore made one.
    """
    return outer if outer and outer.owners else Scope(parent=outer, recorder=process.catch_all)
