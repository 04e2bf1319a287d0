"""Keeping a scope current while some work runs, whether that is a call, a coroutine or a generator."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Protocol

from raindrop.guard import contained

UNSET: Any = object()
"""Stands for an argument that was not given, or a result that never came, where None is a value like any other."""

type End = Callable[[Any, BaseException | None], None]
"""Is called with the result of some work, or `UNSET`, and with its error."""


class Activation(Protocol):
    """A context manager that is entered around each step of the work. `scopes.Activation` is one."""

    def __enter__(self) -> None: ...

    def __exit__(self, *exception: Any) -> None: ...

    def yielded(self, item: object) -> None: ...


def follow(activation: Activation, end: End, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call `function`, and then `end(result, error)` once its work is over. A generator's result is its last item."""
    try:
        with activation:
            result = function(*args, **kwargs)
    except BaseException as error:
        _end(end, UNSET, error)
        raise
    return _follow_result(activation, end, result)


def _follow_result(activation: Activation, end: End, result: Any) -> Any:
    if inspect.iscoroutine(result):
        return _await(activation, end, result)
    if inspect.isgenerator(result):
        return _iterate(activation, end, result)
    if inspect.isasyncgen(result):
        return _aiterate(activation, end, result)
    _end(end, result, None)
    return result


def _end(end: End, result: Any, error: BaseException | None) -> None:
    with contained("ending a scope"):
        end(result, error)


async def _await(activation: Activation, end: End, work: Coroutine[Any, Any, Any]) -> Any:
    try:
        with activation:
            result = await work
    except BaseException as error:
        _end(end, UNSET, error)
        raise
    return _follow_result(activation, end, result)


# The scope is current while the generator runs, never while its consumer does.


def _iterate(activation: Activation, end: End, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    item: Any = UNSET
    sent: Any = None
    resume: Callable[[Any], Any] = steps.send
    while True:
        try:
            with activation:
                item = resume(sent)
        except StopIteration as stop:
            _end(end, item, None)
            return stop.value
        except BaseException as error:
            _end(end, item, error)
            raise
        activation.yielded(item)
        try:
            sent = yield item
            resume = steps.send
        except BaseException as error:  # The consumer has thrown or closed, which the inner generator must see.
            sent = error
            resume = steps.throw


async def _aiterate(activation: Activation, end: End, steps: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
    item: Any = UNSET
    sent: Any = None
    resume: Callable[[Any], Any] = functools.partial(_first_step, steps)
    while True:
        try:
            with activation:
                item = await resume(sent)
        except StopAsyncIteration:
            _end(end, item, None)
            return
        except BaseException as error:
            _end(end, item, error)
            raise
        activation.yielded(item)
        try:
            sent = yield item
            resume = steps.asend
        except BaseException as error:
            sent = error
            resume = steps.athrow


def _first_step(steps: AsyncGenerator[Any, Any], sent: None) -> Any:
    """Start an async generator without the event loop's hooks, so that the loop does not close it at shutdown.

    The loop closes our outer generator, which closes this one. If the loop closed both at once, one would raise.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda steps: None)
    try:
        return steps.asend(sent)
    finally:
        sys.set_asyncgen_hooks(*hooks)
