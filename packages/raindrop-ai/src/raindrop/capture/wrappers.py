"""For integrations: wrapt wrappers for a framework's methods, so that its package only says what each call means."""

import inspect
from collections.abc import Callable
from typing import Any

from raindrop.capture.bindings import binding_for
from raindrop.capture.models import ModelScope, Request, Response, described
from raindrop.capture.scopes import Outcome, Scope, open_run, wanted
from raindrop.context.carrying import in_this_scope as in_this_frame
from raindrop.context.following import UNSET, follow
from raindrop.context.scopes import Work
from raindrop.guard import contained
from raindrop.patching import Wrapper, patch, patch_overrides
from raindrop.plugins import Seam
from raindrop.records import attributes as names

__all__ = [
    "UNSET",
    "Invocation",
    "Work",
    "after",
    "described",
    "follow",
    "followed",
    "in_this_frame",
    "modelled",
    "patch",
    "patch_overrides",
    "run_scope",
    "scoped",
    "seams",
    "tool_scope",
]


class Invocation:
    """One call of a framework's method: `call.instance`, and `call["name"]` for an argument or None."""

    def __init__(self, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> None:
        self.instance = instance
        self.args = args
        self.kwargs = kwargs
        self._wrapped = wrapped

    def __getitem__(self, name: str) -> Any:
        if name in self.kwargs or not self.args:
            return self.kwargs.get(name)
        function = inspect.unwrap(self._wrapped)
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount]
        positional = parameters[1:] if parameters[:1] in (("self",), ("cls",)) else parameters
        return dict(zip(positional, self.args, strict=False)).get(name)


def seams(wrapper: Wrapper, module: str, *names: str) -> list[Seam]:
    """One wrapper on several functions of a module."""
    return [Seam(module, name, wrapper) for name in names]


def after(hook: Callable[[Invocation, Any], None]) -> Wrapper:
    """A wrapper that calls `hook` with each call that returns, and with its result."""

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        result = wrapped(*args, **kwargs)
        with contained(hook.__module__):
            hook(Invocation(wrapped, instance, args, kwargs), result)
        return result

    return wrapper


def followed(begin: Callable[[Invocation], Work | None]) -> Wrapper:
    """Follows a call, a coroutine or a generator to its end, if `begin` asks for that."""

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        work = None
        with contained("opening a scope"):
            work = begin(Invocation(wrapped, instance, args, kwargs))
        return wrapped(*args, **kwargs) if work is None else follow(*work, wrapped, args, kwargs)

    return wrapper


def scoped(opener: Callable[[Invocation], Scope | None], outcome: Callable[[Any], Outcome] | None = None) -> Wrapper:
    """Runs a method in the scope that `opener` gives, if it gives one, to the end of its work.

    `outcome` reads the output and any failure from the result, or from a generator's last item.
    """

    def begin(call: Invocation) -> Work | None:
        scope = opener(call)
        return scope.work(outcome) if scope else None

    return followed(begin)


def run_scope(integration: str, name: str, *targets: object, **details: Any) -> Scope | None:
    """`open_run` under the binding of the first target that is wrapped, if anybody would record the run."""
    binding = binding_for(integration, *targets)
    return open_run(integration, name, binding, **details) if wanted(integration, binding) else None


def tool_scope(integration: str, name: str, arguments: object, call_id: str | None = None) -> Scope | None:
    """The scope of one call of a tool, if anybody would record it."""
    if not wanted(integration):
        return None
    return Scope("tool", name, integration=integration, input=arguments, attributes={names.TOOL_CALL_ID: call_id})


def modelled(
    integration: str,
    describe: Callable[[Invocation, list[Any]], tuple[Request, Response]],
    *,
    in_prompt: Callable[[Invocation], Any] | None = None,
    agent: Callable[[Invocation], str] | None = None,
    cache_hit: Callable[[Invocation], bool] = lambda call: False,
    unless: Callable[[Invocation], object] = lambda call: False,
) -> Wrapper:
    """Runs a method that calls a model in a model scope, `unless` it will call none this time.

    If no seam sees a request, `describe` is given its results: one, a stream's items, or none after a failure.
    `agent` names the caller, where several agents share one run.
    """

    def begin(call: Invocation) -> Work | None:
        if not wanted(integration) or unless(call):
            return None
        scope = ModelScope(integration)
        if in_prompt:
            scope.in_prompt = lambda: in_prompt(call)
        if agent:
            scope.agent = agent(call)

        def end(result: Any, error: BaseException | None) -> None:
            results = scope.items or ([] if result is UNSET else [result])
            hit = not scope.claimed_by and error is None and cache_hit(call)
            scope.finish(lambda: describe(call, results), error=error, cache_hit=hit)

        return scope.active(), end

    return followed(begin)
