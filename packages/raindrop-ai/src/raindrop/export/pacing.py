"""How much a queue sends at once, and how long it waits after a failure."""

import os
from time import monotonic

from raindrop.export.failures import Retry

_SMALL_BATCH_BYTES = 64 << 10


class BatchSize:
    """Shrinks at once when a batch fails, and grows back as batches get through."""

    def __init__(self, most: int) -> None:
        self.bytes = most
        self._most = most
        self._ceiling = most  # This is the most that the destination seems to accept.

    def halve(self, failed: int) -> None:
        self.bytes = failed // 2

    def after_too_large(self, failed: int) -> None:
        self.bytes = self._ceiling = failed // 2

    def after_retry(self, failed: int) -> None:
        """A slow link may carry a smaller batch before the request times out."""
        self.bytes = max(failed // 2, min(self.bytes, _SMALL_BATCH_BYTES))

    def grow(self) -> None:
        """The ceiling rises slowly, so that few batches are refused while we find out whether the limit has moved."""
        self._ceiling = min(self._ceiling + self._ceiling // 64 + 1, self._most)
        self.bytes = min(self.bytes * 2 + 1, self._ceiling)


class Outage:
    """The failed attempts since a batch last got through."""

    def __init__(self) -> None:
        self.failures = 0
        self.reason = ""
        self.next_attempt = 0.0  # This is our own plan, which a flush may bring forward.
        self.not_before = 0.0  # This is the destination's `Retry-After`, which holds for a flush too.
        self._began = 0.0

    def note(self, retry: Retry, longest_pause: float) -> bool:
        """Plan the next attempt. False if it is time to give up on this batch."""
        now = monotonic()
        if not self.failures:
            self._began = now
        self.failures += 1
        self.reason = str(retry)
        # The `random` module is left alone, since the program may have seeded it.
        jitter = 1 - os.urandom(1)[0] / 1024
        self.next_attempt = now + min(0.1 * 2 ** min(self.failures, 6), longest_pause) * jitter
        self.not_before = now + retry.after
        return now - self._began < retry.patience
