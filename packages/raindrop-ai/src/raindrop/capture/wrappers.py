"""wrapt wrappers for a framework's methods, so that its package only says what each call means."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import Context
from types import BuiltinMethodType
from typing import Any

import msgspec
import wrapt

from raindrop.capture.scopes import ModelFrame, Outcome, Scope, open_run, wanted
from raindrop.context import frames
from raindrop.context.activation import UNSET, Activation, End, follow
from raindrop.context.bindings import binding_for
from raindrop.formats import get_format
from raindrop.formats.model import Request, Response
from raindrop.guard import contained
from raindrop.patching import patch
from raindrop.plugins import Seam
from raindrop.records import attributes as names
from raindrop.records.privacy import plain
from raindrop.tools.jsonio import Json, encode, present

Wrapper = Callable[[Any, Any, Any, Any], Any]
Work = tuple[Activation, End]
"""What is current while a method works, and what is then told of its result or its error."""


class Invocation:
    """One call of a framework's method: `call.instance`, and `call["name"]` for an argument or None."""

    def __init__(self, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> None:
        self.instance, self.args, self.kwargs, self._wrapped = instance, args, kwargs, wrapped

    def __getitem__(self, name: str) -> Any:
        if name in self.kwargs or not self.args:
            return self.kwargs.get(name)
        function = inspect.unwrap(self._wrapped)
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount]
        positional = parameters[1:] if parameters[:1] in (("self",), ("cls",)) else parameters
        return dict(zip(positional, self.args, strict=False)).get(name)


def seams(wrapper: Wrapper, module: str, *names: str) -> list[Seam]:
    return [Seam(module, name, wrapper) for name in names]


def after(hook: Callable[[Invocation, Any], None]) -> Wrapper:
    """Shows `hook` each call that returns, with its result."""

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

    return followed(lambda call: scope.work(outcome) if (scope := opener(call)) else None)


def run_scope(integration: str, name: str, *targets: object, **details: Any) -> Scope | None:
    """`open_run` under the binding of the first target that is wrapped, if anybody would record the run."""
    binding = binding_for(integration, *targets)
    return open_run(integration, name, binding, **details) if wanted(integration, binding) else None


def tool_scope(integration: str, name: str, arguments: object, call_id: str | None = None) -> Scope | None:
    if not wanted(integration):
        return None
    return Scope("tool", name, integration=integration, input=arguments, attributes={names.TOOL_CALL_ID: call_id})


def modelled(
    integration: str,
    describe: Callable[[Invocation, list[Any]], tuple[Request, Response]],
    *,
    in_prompt: Callable[[Invocation], Any] | None = None,
    cache_hit: Callable[[Invocation], bool] = lambda call: False,
    unless: Callable[[Invocation], object] = lambda call: False,
) -> Wrapper:
    """Runs a method that calls a model in a model frame, `unless` it will call none this time.

    If no seam sees a request, `describe` is given its results: one, a stream's items, or none after a failure.
    """

    def begin(call: Invocation) -> Work | None:
        if not wanted(integration) or unless(call):
            return None
        frame = ModelFrame(integration)
        if in_prompt:
            frame.in_prompt = lambda: in_prompt(call)

        def end(result: Any, error: BaseException | None) -> None:
            results = frame.items or ([] if result is UNSET else [result])
            hit = not frame.claimed and error is None and cache_hit(call)
            frame.close(lambda: describe(call, results), error=error, cache_hit=hit)

        return Activation(frame), end

    return followed(begin)


def described(wire_format: str, model: object, body: Json, answer: Json | None) -> tuple[Request, Response]:
    """A call that no seam saw, from a framework's data in the shape of one of the wire formats."""
    reader = get_format(wire_format)
    request = reader.read_request(_encoded(body))
    request.model = None if model is None else str(model)
    if answer is None:
        return request, Response(complete=False)
    return request, reader.read_response(request, _encoded(answer))


def in_this_frame(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that a framework will call in a thread that has none of our context."""
    if (frame := frames.current()) is None:
        return function

    def inside(*args: Any, **kwargs: Any) -> Any:
        with Activation(frame):
            return function(*args, **kwargs)

    return inside


@functools.cache
def follow_thread_pools() -> None:
    """A pool's job runs in the frame that submitted it. No other context of the program's goes along."""

    def submit(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
        if args and not _has_context(args[0]):
            pickles = getattr(sys.modules.get("concurrent.futures.interpreter"), "InterpreterPoolExecutor", ())
            args = args if isinstance(pool, pickles) else (in_this_frame(args[0]), *args[1:])
        return wrapped(*args, **kwargs)

    wrapt.register_post_import_hook(
        lambda module: patch(module, "ThreadPoolExecutor.submit", submit), "concurrent.futures.thread"
    )


def _has_context(job: Any) -> bool:
    """Whether it is a `Context.run`, as from `asyncio.to_thread`, and so would not see a frame put around it."""
    function = job.func if type(job) is functools.partial else job
    return type(function) is BuiltinMethodType and type(function.__self__) is Context


def _encoded(value: Json) -> bytes:
    return encode(msgspec.to_builtins(present(**value), enc_hook=plain, str_keys=True))
