"""Sending a trial's requests from several threads: within a budget, and patiently when the provider is busy."""

import random
import threading
import time

from raindrop.tools.jsonio import Json
from raindrop_playground.prices import Prices
from raindrop_playground.replay import Prepared, Run, send
from raindrop_playground.store import facts
from raindrop_playground.trials.results import Spend
from raindrop_playground.trials.spending import Ledger

ATTEMPTS = 6
FIRST_PAUSE = 0.5  # in seconds; each is twice the one before
_LONGEST_PAUSE = 60
_FAILURES_IN_A_ROW = 10


class Sender:
    def __init__(self, max_requests: int | None, prices: Prices) -> None:
        self.requests = 0  # begun, retries included
        self.stopped: str | None = None  # why no more is sent
        self._max_requests, self._prices = max_requests, prices
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._ledger = Ledger()
        self._in_flight: set[Run] = set()
        self._quiet_until = 0.0
        self._failures = 0
        self._reached = False  # some request has got as far as a provider

    @property
    def usage(self) -> list[Spend]:
        with self._lock:
            return self._ledger.usage

    def ask(self, request: Prepared) -> Run | None:
        """The last attempt, once it is done. None if the trial was stopped first."""
        not_before = 0.0
        for attempt in range(ATTEMPTS):
            if (run := self._attempt(request, not_before)) is None:
                return None
            if not self._is_passing(done := run.wait()):
                break
            # The jitter keeps requests that failed together from coming back together.
            pause = done["retry_after"] or FIRST_PAUSE * 2**attempt * random.uniform(0.75, 1.25)
            not_before = time.monotonic() + min(pause, _LONGEST_PAUSE)
            if done["status"] == 429:  # The limit is the account's, so the other threads wait too.
                self._quiet_until = max(self._quiet_until, not_before)
        assert run
        return run

    def note(self, error: str | None) -> None:
        """Told of each answer's error, if it is an outage. A wrong key or a dead server should not take all day."""
        with self._lock:
            self._failures = self._failures + 1 if error else 0
            if self._failures >= _FAILURES_IN_A_ROW:
                self._halt(f"{_FAILURES_IN_A_ROW} requests in a row failed")

    def stop(self, reason: str) -> None:
        """Closes the connections of the requests in flight too."""
        with self._lock:
            self._halt(reason)
            in_flight = list(self._in_flight)
        for run in in_flight:
            run.cancel()

    def _halt(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        self._stopping.set()

    def _attempt(self, request: Prepared, not_before: float) -> Run | None:
        while (left := max(not_before, self._quiet_until) - time.monotonic()) > 0 and not self._stopping.wait(left):
            pass
        with self._lock:
            if self.requests == self._max_requests:
                self._halt(f"the budget of {self.requests:,} requests ran out")
            if self.stopped:
                return None
            self.requests += 1
            self._in_flight.add(run := send(None, request))
        done = run.wait()
        row = run.record and facts.read(run.record).call
        cost = self._prices.of_call(row) if row else None
        with self._lock:
            self._in_flight.remove(run)
            self._ledger.add(request, done["usage"], cost)
            self._reached |= done["sent"]
        return None if done["outcome"] == "cancelled" else run

    def _is_passing(self, done: Json) -> bool:
        """Whether the failure may pass. A server that has never been reached is taken to be absent."""
        if done["outcome"] == "complete":
            return False
        if done["status"] is None:
            return self._reached
        return not 300 <= done["status"] < 500 or done["status"] in (408, 409, 429)
