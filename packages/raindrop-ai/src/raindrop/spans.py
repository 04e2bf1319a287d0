"""Spans and scopes that the user opens by hand: decorators, `with` blocks and manual spans."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Self, cast

import wrapt

from raindrop.context import overrides, scopes
from raindrop.context.blocks import Block
from raindrop.context.overrides import Declarations
from raindrop.context.scopes import Kind, Scope
from raindrop.patching import Patched
from raindrop.records import attributes as names
from raindrop.records.association import association
from raindrop.records.offer import Override, Rank
from raindrop.records.privacy import secret_positions
from raindrop.tools.model import REDACTED


def prompt_tools(tools: Declarations | None, *, source: str | None = None) -> AbstractContextManager[None]:
    """Record `tools` on the model calls in this block, in place of what they send. `None` changes nothing."""
    return _PromptTools(overrides.on_request(tools, Rank.SCOPE, source=source))


class _PromptTools(AbstractContextManager[None]):
    def __init__(self, override: Override | None) -> None:
        self._override = override
        self._blocks: dict[Scope | None, Block] = {}  # One object may be in use in several threads.

    def __enter__(self) -> None:
        scope = Scope("block", override=self._override)
        block = Block(scope)
        self._blocks[scope] = block
        block.__enter__()

    def __exit__(self, *exception: object) -> None:
        # A block in a generator may end while another scope is current.
        block = self._blocks.pop(scopes.current(), None) or self._blocks.popitem()[1]
        block.__exit__()


def set_span_properties(properties: Mapping[str, Any]) -> None:
    """Add association properties to the current span of ours and to those that start inside it from now on."""
    added = association(**{str(key): value for key, value in properties.items()})
    # The blocks between here and the nearest span get them too, since new spans inherit from those.
    for outer in scopes.enclosing():
        outer.identity = {**outer.identity, **added}
        if outer.own_span:
            return


def set_llm_span_io(input: object = None, output: object = None) -> None:
    """Put a prompt and an answer on the current span of ours, for a model call that no seam sees."""
    scope = next((outer for outer in scopes.enclosing() if outer.own_span), None)
    for prefix, role, value in (("gen_ai.prompt.0", "user", input), ("gen_ai.completion.0", "assistant", output)):
        if scope and value is not None and scope.privacy.messages:
            scope.attributes[f"{prefix}.role"] = role
            scope.record(f"{prefix}.content", value, text_as_is=True)


class ManualSpan:
    """A task or tool span. As a `with` or `async with` block it is current inside, and ends by itself."""

    def __init__(self, kind: str, name: str, version: int | None = None, **scope: Any) -> None:
        attributes = {names.ENTITY_VERSION: version}
        self._scope = Scope("tool" if kind == "tool" else "task", str(name), attributes=attributes, **scope)
        span = self._scope.own_span
        self.trace_id = f"{span.trace_id:032x}" if span else None
        self.span_id = f"{span.span_id:016x}" if span else None
        self.event_id: str | None = self._scope.identity.get(names.EVENT_ID)

    def record_input(self, value: object) -> None:
        self._scope.record(names.ENTITY_INPUT, {"args": [value]})

    def record_output(self, value: object) -> None:
        self._scope.record(names.ENTITY_OUTPUT, value)

    def set_properties(self, properties: Mapping[str, Any]) -> None:
        with self._scope.active():
            set_span_properties(properties)

    def end(self, error: BaseException | str | None = None) -> None:
        self._scope.end(error=error)

    def __enter__(self) -> Self:
        self._block = Block(self._scope)
        self._block.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._block.__exit__()
        self.end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def interaction[F: Callable[..., Any]](
    name: str | None = None,
    version: int | None = None,
    method_name: str | None = None,
    tools: Declarations | None = None,
) -> Callable[[F], F]:
    """Make each call of a function one trace. `tools` overrides the lists recorded inside it."""
    return _decorator("workflow", name, version, method_name, overrides.at_setup(tools, Rank.SCOPE))


def task[F: Callable[..., Any]](
    name: str | None = None, version: int | None = None, method_name: str | None = None, tlp_span_kind: object = None
) -> Callable[[F], F]:
    """Give each call of a function a span, with its arguments and its result."""
    return _decorator("task", name, version, method_name)


def tool[F: Callable[..., Any]](
    name: str | None = None, version: int | None = None, method_name: str | None = None
) -> Callable[[F], F]:
    """Give each call of a tool a span. An agent's own override does not reach the model calls inside."""
    return _decorator("tool", name, version, method_name)


def _decorator(
    kind: Kind, name: Any, version: int | None, method_name: str | None, override: Override | None = None
) -> Callable[[Any], Any]:
    if callable(name):  # It is being used without parentheses.
        return cast(Callable[[Any], Any], _decorator(kind, None, None, None)(name))

    def decorate(target: Any) -> Any:
        label = str(name or getattr(target, "__name__", type(target).__name__))
        secrets = secret_positions(getattr(target, method_name) if method_name else target)

        def traced(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
            def call() -> Any:
                shown = [REDACTED if position in secrets else each for position, each in enumerate(args)]
                given = {"args": shown, "kwargs": kwargs}
                attributes = {names.ENTITY_VERSION: version}
                scope = Scope(kind, label, override=override, input=given, attributes=attributes)
                return scope.run(wrapped, args, kwargs)

            return _when_awaited(call) if inspect.iscoroutinefunction(wrapped) else call()

        if method_name:
            wrapt.wrap_object(target, method_name, Patched, (traced,))
            return target
        return Patched(target, traced)

    return decorate


async def _when_awaited(call: Callable[[], Any]) -> Any:
    """Put off a coroutine function's span until it is awaited, which is when its work starts."""
    return await call()
