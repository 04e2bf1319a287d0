"""A trial under way."""

import secrets
import threading
import time
from collections import Counter, deque
from datetime import UTC, datetime

import msgspec

from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import dumps
from raindrop_playground.queries import BadQuery, StoreError
from raindrop_playground.replay.patching import freeze
from raindrop_playground.store import TRIAL_ID
from raindrop_playground.store.results import parsed
from raindrop_playground.trials import method
from raindrop_playground.trials.cases import Case
from raindrop_playground.trials.evidence import Arm, Evidence
from raindrop_playground.trials.planning import Plan
from raindrop_playground.trials.results import RESULTS, Answer, Result, Stage, TrialCall
from raindrop_playground.trials.sending import Sender
from raindrop_playground.trials.spending import cost_of
from raindrop_playground.trials.verdicts import conclude

CONCURRENCY = 8

_SECONDS_BETWEEN_SAVES = 3
_ATTENTION = ("broken", "changed", "failed", "unfixed", "fixed", "noisy", "same")


class Trial:
    """It starts when it is made, on threads of its own. Any thread may watch it or stop it."""

    def __init__(self, plan: Plan, *, concurrency: int = CONCURRENCY, max_requests: int | None = None) -> None:
        if concurrency < 1 or (max_requests or 0) < 0:
            raise BadQuery("the concurrency must be at least 1, and the most requests at least 0")
        self.id = secrets.token_hex(8)
        self.stage: Stage | None = None
        self.answered = 0
        self.waiting = plan.estimate.requests  # requests that are known to be still to come, or are in flight
        self._estimate, self._store, self._concurrency = plan.estimate, plan.store if plan.cases else None, concurrency
        self._cases = {Evidence(case.recorded, case.expected): case for case in plan.cases}
        self._require_fixed, self._unchecked = plan.require_fixed, plan.unchecked
        self._sender = Sender(max_requests, plan.prices)
        self._lock = threading.Lock()  # over the evidence and the counts
        self._unsaved = deque[SpanRecord]()
        self._start, self._began = datetime.now(UTC), time.monotonic()
        self._seconds: float | None = None
        self._ended = threading.Event()
        threading.Thread(target=self._conduct, name="raindrop-trial", daemon=True).start()

    def wait(self, seconds: float | None = None) -> bool:
        """Whether it has ended."""
        return self._ended.wait(seconds)

    def stop(self) -> None:
        """Cuts off the requests in flight, and returns once what is known has been kept."""
        if self._seconds is None:
            self._sender.stop("the trial was stopped")
        self.wait()

    def result(self) -> Result:
        """What is known so far."""
        return self._result(running=not self._ended.is_set())

    def _conduct(self) -> None:
        try:
            method.conduct(list(self._cases), self._send)
        finally:
            self._seconds = time.monotonic() - self._began
            try:
                self._save()
            finally:
                self._ended.set()

    def _send(self, stage: Stage, requests: list[method.Request]) -> None:
        if not requests or self._sender.stopped:
            return
        self.stage = stage
        # The estimate has counted the screening, and the retests of calls whose expectation was unmet.
        self.waiting += sum(stage != "screen" and (stage != "retest" or call.met_as_recorded) for call, _ in requests)
        queue = deque(requests)
        # These threads are daemons, and a pool's are not: a program that ends must not go on spending.
        workers = [
            threading.Thread(target=self._work, args=(stage, queue), daemon=True)
            for _ in range(min(self._concurrency, len(requests)))
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(_SECONDS_BETWEEN_SAVES)
            while worker.is_alive():
                self._save()
                worker.join(_SECONDS_BETWEEN_SAVES)

    def _work(self, stage: Stage, queue: deque[method.Request]) -> None:
        try:
            while request := self._take(queue):
                self._ask(stage, *request)
        except Exception as error:
            self._sender.stop(f"it met an error of its own ({error!r})")
            raise

    def _take(self, queue: deque[method.Request]) -> method.Request | None:
        with self._lock:
            return queue.popleft() if queue and not self._sender.stopped else None

    def _ask(self, stage: Stage, evidence: Evidence, arm: Arm) -> None:
        case = self._cases[evidence]
        if (run := self._sender.ask(case.request(arm))) is None:
            return
        answer = case.answer(arm, stage, run.wait())
        self._sender.note(None if answer.refused else answer.error)
        if self._store and run.record:
            answer.id = f"{run.record.span_id:016x}"
            attributes = run.record.attributes | {TRIAL_ID: self.id}
            self._unsaved.append(msgspec.structs.replace(run.record, attributes=attributes))
        with self._lock:
            evidence.runs[arm].append(answer)
            self.answered, self.waiting = self.answered + 1, self.waiting - 1

    def _save(self) -> None:
        """It is saved as it goes, as if it had stopped there, so a killed process loses little that was paid for."""
        if self._store is None:
            return
        result = self._result(running=False)
        try:
            self._store.write([self._unsaved.popleft() for _ in range(len(self._unsaved))])
            self._store.keep_trial(self.id, self._start, dumps(result.summary), dumps(result.calls))
        except StoreError as error:
            self._store = None
            notes = [f"The trial is not kept: {error}", *self._estimate.notes]
            self._estimate = msgspec.structs.replace(self._estimate, notes=notes)

    def _result(self, *, running: bool) -> Result:
        with self._lock:
            # The copies can be judged at leisure, while more answers come in.
            cases = {evidence.copy(): case for evidence, case in self._cases.items()}
        judgement = method.judge(list(cases), require_fixed=self._require_fixed)
        conclusion = conclude(list(cases), judgement, self._sender.stopped, self._unchecked)
        calls = [_call(cases[evidence], evidence, finding) for evidence, finding in judgement.findings.items()]
        counts, usage = Counter(call.result for call in calls), self._sender.usage
        return Result(
            id=self.id,
            start=self._start,
            seconds=round(self._seconds or time.monotonic() - self._began, 3),
            running=running,
            kept=self._store is not None,
            **conclusion._asdict(),
            p=judgement.p,
            counts={result: counts[result] for result in RESULTS},
            unfinished=len(cases) - len(calls),
            stage=self.stage if running else None,
            requests=self._sender.requests,
            waiting=self.waiting if running else 0,
            usage=usage,
            cost_usd=cost_of(usage),
            estimate=self._estimate,
            calls=sorted(calls, key=lambda call: (_ATTENTION.index(call.result), not call.arguments_differ)),
        )


def _call(case: Case, evidence: Evidence, finding: method.Finding) -> TrialCall:
    changed = evidence.runs["changed"]
    return TrialCall(
        id=case.call.id,
        trace_id=case.call.trace_id,
        **finding._asdict(),
        arguments_differ=finding.result == "same" and _arguments(changed[0]) != _arguments(case.recorded),
        agent=case.call.agent,
        prompt=case.call.prompt,
        expected=case.call.expected,
        recorded=case.recorded,
        unchanged=evidence.runs["unchanged"],
        changed=changed,
    )


def _arguments(answer: Answer) -> Counter[object]:
    """In no order, of calls or of keys."""
    return Counter(freeze(parsed(call.arguments) or {}) for call in answer.tool_calls)
