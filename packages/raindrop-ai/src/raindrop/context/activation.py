"""Keeping a frame current while some work runs, whether that is a call, a coroutine or a generator."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any

from opentelemetry import context, trace

from raindrop.context import deferred, frames
from raindrop.context.frames import CURRENT, Frame
from raindrop.context.span import Span
from raindrop.guard import contained

UNSET: Any = object()

End = Callable[[Any, BaseException | None], None]


class Activation:
    """Makes a frame current for a `with` block, and its span too on a provider that we share.

    Entered again, it resumes with whatever the block left current, as the next step of a generator must.
    """

    def __init__(self, frame: Frame, span: Span | None = None) -> None:
        self.frame = frame
        self._resume: Frame | None = frame
        live = next(iter(span.live.values()), None) if span else None
        self._context = trace.set_span_in_context(live) if live else None

    def __enter__(self) -> None:
        self._token = CURRENT.set(self._resume)
        if self._context is not None:
            self._attached = context.attach(self._context)

    def __exit__(self, *exception: object) -> None:
        self._resume = CURRENT.get()
        try:
            CURRENT.reset(self._token)
        except ValueError:  # the block is in a generator that another task is closing; detaching would log an error
            self.frame.open = False
            return
        if self._context is not None:
            self._context = context.get_current()
            context.detach(self._attached)


class Block(Activation):
    """A `with` block of the program's. Those in generators may end in any order."""

    def __exit__(self, *exception: object) -> None:
        frame, inner = self.frame, frames.current()
        super().__exit__()
        # An unfinished interaction ends its reach with the span that it began in, but outlives a mere block.
        contained_here = inner and inner.loose and frame.kind != "scope" and frame in inner.chain()
        if frame.open and inner is not frame and not contained_here:
            frame.open = False
            CURRENT.set(inner)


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
        deferred.expect()
        return _iterate(activation, end, result)
    if inspect.isasyncgen(result):
        deferred.expect()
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


# The frame is current while the generator runs, never while its consumer does.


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
        activation.frame.yielded(item)
        try:
            sent, resume = (yield item), steps.send
        except BaseException as error:
            sent, resume = error, steps.throw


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
        activation.frame.yielded(item)
        try:
            sent, resume = (yield item), steps.asend
        except BaseException as error:
            sent, resume = error, steps.athrow


def _first_step(steps: AsyncGenerator[Any, Any], sent: None) -> Any:
    """Start a generator out of the event loop's sight. The loop closes ours, which closes it; both at once fails."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda steps: None)
    try:
        return steps.asend(sent)
    finally:
        sys.set_asyncgen_hooks(*hooks)
