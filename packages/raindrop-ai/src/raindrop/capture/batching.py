"""Whether an application's provider does nothing with a finished span but put it in a stock batch."""

from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.trace import SpanProcessor, SynchronousMultiSpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from raindrop.capture import backlog


class Batches:
    """Any other processor may look at the clock or the context, so it gets each span as the call ends."""

    def __init__(self, provider: object, ours: SpanProcessor) -> None:
        self._all: Any = getattr(provider, "_active_span_processor", None)
        self._ours = ours
        self._seen: tuple[object, list[Any]] = None, []

    def gathering(self) -> bool:
        if type(self._all) is not SynchronousMultiSpanProcessor:
            return False
        processors, queues = self._seen
        if processors is not self._all._span_processors:
            processors, queues = self._seen = self._look()
        for queue in queues:
            if not 0 < len(queue._queue) < queue._max_export_batch_size - len(backlog.jobs) - 1:
                return False
        return bool(queues)

    def _look(self) -> tuple[object, list[Any]]:
        processors = self._all._span_processors
        queues = [_stock_queue(each) for each in processors if each is not self._ours]
        return processors, queues if all(queues) else []


def _stock_queue(processor: object) -> Any:
    queue = getattr(processor, "_batch_processor", None)
    known = all(getattr(queue, name, None) for name in ("_export", "_schedule_delay", "_max_export_batch_size"))
    if type(processor) is not BatchSpanProcessor or not known or not hasattr(queue, "_queue"):
        return None
    for name in {"_export", "shutdown"} - vars(queue).keys():  # its timer and `force_flush` both call the first
        setattr(queue, name, _after_backlog(getattr(queue, name)))
    return queue


def _after_backlog(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        backlog.clear()
        return method(*args, **kwargs)

    return call
