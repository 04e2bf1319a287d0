"""The background queue of every destination: bounded by bytes, retrying, and safe across forks and exits."""

import atexit
import math
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any

from opentelemetry import context

from raindrop.guard import at_fork, contained, log, report, warn_once
from raindrop.records.record import SpanRecord
from raindrop.tools.model import ToolList

MAX_QUEUE_BYTES = 128 << 20
MAX_BATCH_BYTES = 3 << 20
EXIT_SECONDS = 10.0
_IDLE_SECONDS = 5.0
_LIST_COPIES = 6  # a list in memory, as parsed tools, documents and protobuf, over its size as JSON

loading = threading.RLock()
"""Held around imports on a queue's thread: a child forked in the middle of one would inherit half a module."""

before_exit: set[Callable[[], None]] = set()
"""Called before the last flush, also in a child of multiprocessing, which skips `atexit`."""


class Retry(Exception):
    """From `deliver`: try again, no sooner than `after` seconds, and give up after `patience` seconds of failures."""

    def __init__(self, reason: str, after: float = 0, patience: float = math.inf) -> None:
        super().__init__(reason)
        self.after, self.patience = after, patience


class Refused(Exception):
    """From `deliver`: the batch, or `count` of its items, will never be accepted."""

    def __init__(self, reason: str, count: int | None = None) -> None:
        super().__init__(reason)
        self.count = count


class TooLarge(Refused):
    """From `deliver`: send smaller batches."""


def weigh_span(record: SpanRecord) -> tuple[int, ToolList | None]:
    """An upper estimate of a span's own bytes, and the list that it may share with others."""
    size = 400 + 80 * len(record.attributes) + len(record.body or b"") + len(record.error or "")
    for value in record.attributes.values():
        if isinstance(value, str):
            size += len(value) if value.isascii() else 4 * len(value)
        elif isinstance(value, (list, tuple)):
            size += sum(map(sys.getsizeof, value))
    return size, record.tools


class Batcher[T]:
    """Hands items to `deliver` in order, one batch at a time, `delay` seconds after the first or when a batch is full.

    Its thread ends when idle and starts again on demand, so `deliver` must not depend on which thread calls it.
    """

    def __init__(
        self,
        deliver: Callable[[list[T]], object],
        *,
        name: str = "a destination",
        noun: str = "spans",
        weigh: Callable[[Any], tuple[int, ToolList | None]] = weigh_span,
        delay: float = 0.5,
        max_bytes: int = MAX_QUEUE_BYTES,
        batch_bytes: int = MAX_BATCH_BYTES,
    ) -> None:
        self._deliver, self._weigh, self._name, self._noun = deliver, weigh, name, noun
        self._delay, self._max_bytes, self._batch_bytes = delay, max_bytes, batch_bytes
        self._ceiling = self._window = batch_bytes  # what the destination seems to take, and what we try next
        self._reset()
        _live[id(self)] = self

    def _reset(self) -> None:
        self._lock = threading.RLock()  # reentrant: a finaliser or a signal handler may emit at any point
        self._changed = threading.Condition(self._lock)
        self._queue: deque[tuple[T, int, ToolList | None]] = deque()
        self._lists: dict[int, int] = {}  # how many queued items hold each list, by identity
        self._memory = self._unsent = 0  # bytes held, and bytes to send, which count a list every time
        self._accepted = self._settled = self._wanted = 0  # running counts; a flush waits for `_wanted`
        self._lost = self._lost_at_flush = self._overflow = 0
        self._failures, self._failing_since, self._reason = 0, 0.0, ""
        self._due = self._not_before = 0.0
        self._running = self._mortal = self._stalled = False

    def emit(self, item: T) -> None:
        size, tools = self._weigh(item)
        with self._lock:
            memory = size + (tools.size * _LIST_COPIES if tools and id(tools) not in self._lists else 0)
            if self._memory + memory > self._max_bytes and self._queue:
                self._lost += 1
                self._overflow += 1
                return
            if tools:
                self._lists[id(tools)] = self._lists.get(id(tools), 0) + 1
            first, was_full = not self._queue, self._unsent >= self._window
            self._queue.append((item, size, tools))
            self._accepted += 1
            self._memory += memory
            self._unsent += size + (tools.size if tools else 0)
            if first:
                self._due = monotonic() + self._delay
            if not self._running:
                self._start()
            elif first or (not was_full and self._unsent >= self._window):
                self._changed.notify_all()
        # No exit hook will run for this item. After one wait in vain, the program goes on until delivery resumes.
        if (self._mortal or _exiting) and not self._stalled:
            self._stalled = not self._wait(self._hurry(), monotonic() + EXIT_SECONDS)
        elif self._unsent > 2 * self._batch_bytes and not self._failures:
            # A busy caller that lets go of the GIL only for instants can starve our thread for seconds.
            sleep(0.0001)

    def flush(self, timeout: float) -> bool:
        """True if all that was emitted is delivered within `timeout`, and nothing was lost since the last flush."""
        known = self._lost_at_flush
        settled = self._wait(self._hurry(), monotonic() + timeout)
        self._report_overflow()
        self._lost_at_flush = self._lost
        return settled and self._lost == known

    def discard(self) -> None:
        """Forget what is queued, and what was lost."""
        self._settle(self._accepted)
        self._lost_at_flush, self._overflow = self._lost, 0

    def _start(self) -> None:
        self._running = True
        self._mortal = _watch_process()
        try:
            threading.Thread(target=self._work, name="raindrop-export", daemon=True).start()
        except RuntimeError:  # Python 3.12 starts no thread at exit; whoever waits does the work
            self._running = False

    def _hurry(self) -> int:
        with self._lock:
            if self._wanted < self._accepted:
                self._wanted = self._accepted
                self._due = 0
                self._changed.notify_all()
            return self._wanted

    def _wait(self, count: int, deadline: float) -> bool:
        with self._lock:
            while self._settled < count and (left := deadline - monotonic()) > 0:
                if self._running:
                    self._changed.wait(min(left, threading.TIMEOUT_MAX))
                elif (pause := self._pause()) > 0:
                    self._changed.wait(min(left, pause))
                else:
                    self._attempt()
            return self._settled >= count

    def _pause(self) -> float:
        """Seconds until the next attempt."""
        pressed = not self._failures and (self._unsent >= self._window or self._settled < self._wanted)
        return max(0 if pressed else self._due, self._not_before) - monotonic()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._changed.wait_for(lambda: self._queue, _IDLE_SECONDS):
                    self._running = False
                    return
                if (pause := self._pause()) > 0:
                    self._changed.wait(pause)
                    continue
            self._attempt()

    def _attempt(self) -> None:
        batch: list[T] = []
        with self._lock:
            first, total = self._settled, 0
            for index in range(len(self._queue)):  # not an iterator, which an emit from a finaliser would break
                item, size, tools = self._queue[index]
                size += tools.size if tools else 0
                if batch and total + size > self._window:
                    break
                batch.append(item)
                total += size
        # No lock is held while we deliver or log, as either may run the program's code.
        failure = self._send(batch) if batch else None
        if first != self._settled:  # discarded meanwhile
            return
        if isinstance(failure, Retry) and self._back_off(failure):
            self._window = max(total // 2, min(self._window, 64 << 10))  # a slow link may manage less in time
        elif isinstance(failure, TooLarge) and len(batch) > 1:
            self._ceiling = self._window = total // 2
        elif failure and not isinstance(failure, Retry | Refused) and len(batch) > 1:
            self._window = total // 2  # close in on the item at fault, and deliver the others
        else:
            if failure:
                self._lose(getattr(failure, "count", None) or len(batch), failure)
            self._ceiling = min(self._ceiling + self._ceiling // 64 + 1, self._batch_bytes)
            self._window = min(self._window * 2 + 1, self._ceiling)
            if len(batch) == len(self._queue):
                self._report_overflow()
            self._settle(first + len(batch))

    def _send(self, batch: list[T]) -> BaseException | None:
        token = context.attach(context.Context({context._SUPPRESS_INSTRUMENTATION_KEY: True}))
        try:
            self._deliver(batch)
        except Exception as error:
            return error
        finally:
            context.detach(token)
        return None

    def _back_off(self, retry: Retry) -> bool:
        """Plan the next attempt; false if it is time to give up."""
        now = monotonic()
        if not self._failures:
            self._failing_since = now
        self._failures += 1
        self._reason = str(retry)
        longest = 1 if self._settled < self._wanted else 5
        jitter = 1 - os.urandom(1)[0] / 1024
        self._due = now + min(0.1 * 2 ** min(self._failures, 6), longest) * jitter
        self._not_before = now + retry.after
        if self._failures == 5:
            warn_once(f"retry:{self._name}", "raindrop: %s: %s; still trying", self._name, retry)
        return now - self._failing_since < retry.patience

    def _settle(self, count: int) -> None:
        """Let go of the first `count` items ever accepted."""
        with self._lock:
            while self._settled < count:
                _, size, tools = self._queue.popleft()
                self._settled += 1
                self._memory -= size
                self._unsent -= size + (tools.size if tools else 0)
                if tools:
                    self._lists[id(tools)] -= 1
                    if not self._lists[id(tools)]:
                        del self._lists[id(tools)]
                        self._memory -= tools.size * _LIST_COPIES
            self._failures, self._reason, self._not_before, self._stalled = 0, "", 0, False
            self._due = monotonic() + self._delay
            self._changed.notify_all()

    def _lose(self, count: int, failure: BaseException) -> None:
        with self._lock:
            self._lost += count
        if isinstance(failure, Retry | Refused):
            message = "raindrop: %s did not accept %d %s: %s"
            warn_once(f"refused:{self._name}:{failure}", message, self._name, count, self._noun, failure)
        else:
            report(f"delivery to {self._name}", failure)

    def _report_overflow(self) -> None:
        with self._lock:
            count, self._overflow = self._overflow, 0
        if count:
            message = "raindrop: dropped %d %s, as the queue for %s was full (%g MiB)"
            log.warning(message, count, self._noun, self._name, self._max_bytes / 2**20)


_live: "weakref.WeakValueDictionary[int, Batcher[Any]]" = weakref.WeakValueDictionary()
_exiting = False
_watched = 0  # the process in which multiprocessing holds our exit hook


def _batchers() -> list[Batcher[Any]]:
    return [batcher for ref in _live.valuerefs() if (batcher := ref())]  # safe while other threads add to it


def flush_all(timeout: float) -> bool:
    """Flush every queue of the process, side by side."""
    deadline, batchers = monotonic() + timeout, _batchers()
    for batcher in batchers:
        batcher._hurry()
    delivered = [batcher.flush(deadline - monotonic()) for batcher in batchers]
    return all(delivered)


def discard_all() -> None:
    for batcher in _batchers():
        batcher.discard()


def _watch_process() -> bool:
    """Ask multiprocessing, in a child of it, for an exit hook. True in a Pool, which kills its workers instead."""
    global _watched
    if "multiprocessing.util" not in sys.modules:
        return False
    import multiprocessing.util

    if _watched != os.getpid() and multiprocessing.parent_process():
        _watched = os.getpid()
        multiprocessing.util.Finalize(None, _exit, exitpriority=-100)
    return "PoolWorker" in multiprocessing.current_process().name


def _exit() -> None:
    global _exiting
    if _exiting:
        return
    for hook in before_exit:
        with contained("exit"):
            hook()
    _exiting = True
    flush_all(EXIT_SECONDS)
    for batcher in _batchers():
        if left := len(batcher._queue):
            batcher._stalled = True
            message = "raindrop: exiting with %d %s not delivered to %s: %s"
            log.warning(message, left, batcher._noun, batcher._name, batcher._reason or "no answer yet")


def _after_fork() -> None:
    """What is queued is the parent's to deliver."""
    loading.release()
    for batcher in _batchers():
        batcher._reset()


atexit.register(_exit)
at_fork(before=loading.acquire, after_in_parent=loading.release, after_in_child=_after_fork)
