"""The queue in front of a destination: bounded in bytes, and emptied by a background thread that retries."""

import _thread
import threading
from collections.abc import Callable, Iterable
from time import monotonic

from opentelemetry import context

from raindrop.export import queues
from raindrop.export.failures import Blocked, Refused, Retry, TooLarge
from raindrop.export.pacing import BatchSize, Outage
from raindrop.export.pending import Pending, Weight
from raindrop.guard import contained, log, report, warn_once
from raindrop.otel.private import uninstrumented_context

MAX_QUEUE_BYTES = 128 << 20
MAX_BATCH_BYTES = 3 << 20
_LARGE_ITEM_BYTES = 256 << 10
_IDLE_SECONDS = 5.0


class Batcher[T]:
    """Hands items to `deliver` in order, one batch at a time, `delay` seconds after the first or when a batch is full.

    Its thread ends when idle and starts again on demand, so `deliver` must not depend on which thread calls it.
    `deliver` steers the queue by raising the exceptions in `failures.py`.
    """

    def __init__(
        self,
        deliver: Callable[[list[T]], object],
        *,
        weigh: Callable[[T], Weight],
        name: str = "a destination",
        noun: str = "spans",
        delay: float = 0.5,
        max_bytes: int = MAX_QUEUE_BYTES,
        batch_bytes: int = MAX_BATCH_BYTES,
    ) -> None:
        self._deliver = deliver
        self._weigh = weigh
        self._name = name
        self._noun = noun
        self._delay = delay
        self._max_bytes = max_bytes
        self._batch_size = BatchSize(batch_bytes)
        self.reset()
        queues.register(self)

    def reset(self) -> None:
        """Start with nothing queued. This takes no lock, since after a fork its holder may be gone."""
        # The lock is reentrant, because a finaliser or a signal handler may emit at any point.
        self._changed = threading.Condition(threading.RLock())
        self._pending: Pending[T] = Pending()
        self._outage = Outage()
        self._due = 0.0  # This is when the oldest item has waited long enough for others to join its batch.
        self._awaited = 0  # Somebody is waiting until this many items have left.
        self._has_thread = False
        self._waited_in_vain = False
        self._times_blocked = 0
        self._lost = 0
        self._lost_at_last_flush = 0
        self._unreported_drops = 0

    def emit(self, item: T) -> None:
        if not any(map(self._admit, self._versions(item))):
            with self._changed:
                self._lost += 1
                self._unreported_drops += 1
        elif queues.urgency.wait_for_delivery and not self._waited_in_vain:
            # After one wait in vain, the program goes on without waiting until delivery resumes.
            self._waited_in_vain = not self._wait(queues.EXIT_SECONDS)

    def flush(self, timeout: float) -> bool:
        """True if all that was emitted is delivered within `timeout`, and nothing was lost since the last flush."""
        known_losses = self._lost_at_last_flush
        emptied = self._wait(timeout)
        self._report_drops()
        self._lost_at_last_flush = self._lost
        return emptied and self._lost == known_losses

    def hurry(self) -> int:
        """Send what is queued now, without waiting for it. Returns how many items were ever queued."""
        with self._changed:
            if self._awaited < self._pending.added:
                self._awaited = self._pending.added
                self._outage.next_attempt = 0
                self._changed.notify_all()
            return self._awaited

    def discard(self) -> None:
        """Forget what is queued, and what was lost."""
        self._remove_up_to(self._pending.added)
        self._lost_at_last_flush = self._lost
        self._unreported_drops = 0

    def stop_waiting(self) -> None:
        """Warn of what is still queued as the process ends, and make later calls of `emit` return at once."""
        if left := len(self._pending):
            self._waited_in_vain = True
            reason = self._outage.reason or "no answer yet"
            log.warning("raindrop: exiting with %d %s not delivered to %s: %s", left, self._noun, self._name, reason)

    def _versions(self, item: T) -> Iterable[T]:
        """The item, and then any lighter versions to try when there is no room for it."""
        return (item,)

    def _admit(self, item: T) -> bool:
        """Add an item to the queue. False if there is no room for it."""
        weight = self._weigh(item)
        # The last quarter is kept for small items, so that a few images cannot crowd out thousands of spans.
        room = self._max_bytes * 3 // 4 if weight[0] > _LARGE_ITEM_BYTES else self._max_bytes
        with self._changed:
            pending = self._pending
            was_empty = not pending
            was_full = self._batch_is_full()
            if not was_empty and pending.memory_bytes + pending.cost(weight) > room:
                return False
            pending.add(item, weight)
            if was_empty:
                self._due = monotonic() + self._delay
            if not self._has_thread:
                self._start_thread()
            elif was_empty or was_full != self._batch_is_full():
                self._changed.notify_all()
        return True

    def _batch_is_full(self) -> bool:
        return self._pending.wire_bytes >= self._batch_size.bytes

    def _start_thread(self) -> None:
        self._has_thread = True
        for hook in queues.on_use:
            hook()
        try:
            # A `threading.Thread` ends with a traceback if gevent patches the process, or forks it, while it runs.
            _thread.start_new_thread(self._work, (self._pending,))
        except RuntimeError:  # The process is out of threads, or is exiting. Whoever waits will do the work.
            self._has_thread = False

    def _wait(self, timeout: float) -> bool:
        """True if all that is queued now has left in time, whether delivered or lost."""
        deadline = monotonic() + timeout
        with self._changed:
            count = self.hurry()
            times_blocked = self._times_blocked
            while self._pending.removed < count and self._times_blocked == times_blocked:
                if (left := deadline - monotonic()) <= 0:
                    break
                if self._has_thread:
                    self._changed.wait(min(left, threading.TIMEOUT_MAX))
                elif (pause := self._seconds_to_next_attempt()) > 0:
                    self._changed.wait(min(left, pause))
                else:
                    self._attempt()
            return self._pending.removed >= count

    def _seconds_to_next_attempt(self) -> float:
        if self._outage.failures:
            return max(self._outage.next_attempt, self._outage.not_before) - monotonic()
        if self._is_awaited() or self._batch_is_full() or queues.urgency.send_at_once:
            return 0
        return self._due - monotonic()

    def _is_awaited(self) -> bool:
        return self._pending.removed < self._awaited

    def _work(self, pending: Pending[T]) -> None:
        changed = self._changed
        # Under gevent this thread is a greenlet, which lives on in a forked child. There it must stop.
        while pending is self._pending:
            with changed:
                if not pending:
                    changed.wait(_IDLE_SECONDS)
                    if not pending and pending is self._pending:
                        self._has_thread = False
                        return
                    continue
                if (pause := self._seconds_to_next_attempt()) > 0:
                    changed.wait(pause)
                    continue
            with contained("a queue's thread"):
                self._attempt()

    def _attempt(self) -> None:
        """Send the oldest batch once. Then remove it, or keep it and adjust the size of the next try."""
        with self._changed:
            pending = self._pending
            start = self._pending.removed
            batch, size = pending.oldest(self._batch_size.bytes)
        # No lock is held while we deliver or log, as either may run the program's code.
        failure = self._send(batch) if batch else None
        if pending is not self._pending or pending.removed != start:
            return  # The batch was discarded meanwhile.

        if isinstance(failure, Retry) and self._plan_retry(failure):
            self._batch_size.after_retry(size)
        elif isinstance(failure, TooLarge) and len(batch) > 1:
            self._batch_size.after_too_large(size)
        elif failure and not isinstance(failure, Retry | Refused) and len(batch) > 1:
            self._batch_size.halve(size)  # This closes in on the item at fault, and delivers the others.
        else:
            self._batch_size.grow()
            try:
                if failure:
                    self._lose(len(batch), failure)
                if len(batch) == len(pending):
                    self._report_drops()
            finally:  # The program's log handler may raise.
                self._remove_up_to(start + len(batch))

    def _send(self, batch: list[T]) -> BaseException | None:
        token = context.attach(uninstrumented_context())
        try:
            self._deliver(batch)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Even `pytest.fail` in a mock must not end the thread, and delivery with it.
            return error
        finally:
            context.detach(token)
        return None

    def _plan_retry(self, retry: Retry) -> bool:
        """Schedule the next attempt. False if it is time to give up."""
        with self._changed:
            outage = self._outage
            keep_trying = outage.note(retry, longest_pause=1 if self._is_awaited() else 5)
            if isinstance(retry, Blocked):
                self._times_blocked += 1
                self._changed.notify_all()
        if outage.failures == 5:
            warn_once(f"retry:{self._name}", "raindrop: %s: %s; still trying", self._name, retry)
        return keep_trying

    def _remove_up_to(self, count: int) -> None:
        with self._changed:
            self._pending.remove_up_to(count)
            self._outage = Outage()
            self._waited_in_vain = False
            self._due = monotonic() + self._delay
            self._changed.notify_all()

    def _lose(self, batch_length: int, failure: BaseException) -> None:
        count = (failure.count if isinstance(failure, Refused) else None) or batch_length
        with self._changed:
            self._lost += count
        if isinstance(failure, Retry | Refused):
            message = "raindrop: %s did not accept %d %s: %s"
            warn_once(f"refused:{self._name}:{failure}", message, self._name, count, self._noun, failure)
        else:
            report(f"delivery to {self._name}", failure)

    def _report_drops(self) -> None:
        with self._changed:
            count = self._unreported_drops
            self._unreported_drops = 0
        if count:
            message = "raindrop: dropped %d %s, as the queue for %s was full (%g MiB)"
            log.warning(message, count, self._noun, self._name, self._max_bytes / 2**20)
