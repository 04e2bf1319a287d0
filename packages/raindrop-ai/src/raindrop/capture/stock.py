"""What may wait on an application's provider that is made of the SDK's stock parts.

Any other part may look at the clock or the context, so it is called as the model call starts and ends.
"""

from types import FunctionType
from typing import Any

from opentelemetry.sdk.trace import SpanProcessor, SynchronousMultiSpanProcessor, Tracer, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from raindrop.capture import backlog, ids
from raindrop.patching import patch

_HOOKS = ("on_start", "_on_ending", "on_end")


class Stock:
    def __init__(self, tracer: Any, ours: SpanProcessor) -> None:
        """`tracer` is ours alone, and `ours` the processor that we added."""
        self._all: Any = None
        self._ours, self._starts_alike = ours, False
        self._seen: tuple[object, list[Any]] = None, []
        if type(tracer) is Tracer and type(tracer.id_generator) is RandomIdGenerator:
            tracer.id_generator = ids  # type: ignore[assignment]
            self._starts_alike = _is_stock(tracer.sampler) and _unpatched(tracer, Tracer, "start_span")
        if _unpatched(getattr(tracer, "span_processor", None), SynchronousMultiSpanProcessor, *_HOOKS):
            self._all = tracer.span_processor

    def may_start_late(self) -> bool:
        """Whether nothing can tell if a span is only started when it is over."""
        return self._starts_alike and bool(self._queues())

    def gathering(self) -> bool:
        """A span that would fill a batch does not wait."""
        for queue in (queues := self._queues()):
            if not 0 < len(queue._queue) < queue._max_export_batch_size - len(backlog.jobs) - 1:
                return False
        return bool(queues)

    def _queues(self) -> list[Any]:
        """Of the processors, if all are batch processors. The application may add one at any time."""
        processors = getattr(self._all, "_span_processors", ())
        if processors is not self._seen[0]:
            queues = [_queue_of(each) for each in processors if each is not self._ours]
            self._seen = processors, queues if all(queues) else []
        return self._seen[1]


def _is_stock(sampler: object) -> bool:
    inner = [each for each in getattr(sampler, "__dict__", {}).values() if hasattr(each, "should_sample")]
    return type(sampler).__module__ == sampling.__name__ and all(map(_is_stock, inner))


def _unpatched(part: object, kind: type, *methods: str) -> bool:
    """Traceloop, for one, sets hooks of its own on a stock processor."""
    functions = (getattr(getattr(part, name, None), "__func__", None) for name in methods)
    return type(part) is kind and all(
        type(each) is FunctionType and each.__globals__["__name__"].startswith("opentelemetry.sdk.")
        for each in functions
    )


def _queue_of(processor: Any) -> Any:
    """The queue of a stock batch processor that has room for a burst, made to clear the backlog before it exports."""
    try:
        queue = processor._batch_processor
        roomy = queue._queue.maxlen >= queue._max_export_batch_size + backlog.MAX_CALLS
        timed = queue._schedule_delay and queue._export
    except (AttributeError, TypeError):  # another processor, or another version's insides
        return None
    if not (roomy and timed and _unpatched(processor, BatchSpanProcessor, *_HOOKS)):
        return None
    for name in {"_export", "shutdown"} - vars(queue).keys():  # its timer and `force_flush` both call the first
        patch(queue, name, _after_backlog)
    return queue


def _after_backlog(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    backlog.clear()
    return wrapped(*args, **kwargs)
