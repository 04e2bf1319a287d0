"""Choosing a trial's calls, and saying what it would send."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain

from msgspec.structs import replace

from raindrop.providers import owner
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import dumps
from raindrop.tools.model import ToolList
from raindrop_playground.otlp.files import import_traces
from raindrop_playground.otlp.spans import BadExport
from raindrop_playground.prices import Prices
from raindrop_playground.queries import BadQuery, Filter, Store
from raindrop_playground.queries.results import Call
from raindrop_playground.replay import Change, Prepared, Recordings, ReplayError
from raindrop_playground.replay.losses import listed
from raindrop_playground.store.estimates import BYTES_PER_TOKEN
from raindrop_playground.store.sqlite import InMemory
from raindrop_playground.trials import sampling
from raindrop_playground.trials.cases import Case, recorded_answer
from raindrop_playground.trials.evidence import Evidence
from raindrop_playground.trials.method import MOST_SUSPECTS, RUNS
from raindrop_playground.trials.results import Estimate
from raindrop_playground.trials.spending import Ledger, cost_of

LIMIT = 100
EVERYTHING = Filter()

_BATCH = 50  # calls that are loaded together
_MOST_NAMES = 20  # Beyond this, looking up each tool's calls costs more than it saves.
_PATIENCE = 20  # for each call that is wanted, how many may be loaded and passed over; the least is 2,000
_OF_THE_REQUEST = (
    "gen_ai.request.",
    names.PROVIDER,
    names.URL_PATH,
    names.SYSTEM,
    names.INPUT_MESSAGES,
    names.TOOL_CHOICE,
)

type Calls = Store | str | os.PathLike[str]
"""A store, or a file from `raindrop export`."""


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    estimate: Estimate
    store: Store | None  # where the trial is kept
    prices: Prices
    require_fixed: bool = False
    unchecked: int = 0  # calls whose expectation is required, but that were skipped or are past the limit


def plan(
    change: Change,
    calls: Calls,
    filter: Filter = EVERYTHING,
    limit: int = LIMIT,
    *,
    first: Sequence[Call] = (),
    require_fixed: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Plan:
    """Sends nothing. `first` are tried whatever the filter says. `progress` is told how many calls are chosen.

    With `require_fixed`, a call that still misses its expectation fails the trial. Calls with an expectation are then
    tried even if the change does not touch them, because a fix that was taken back leaves the request as recorded.
    """
    if limit < 1:
        raise BadQuery(f"the limit must be at least 1, not {limit}")
    store = calls if isinstance(calls, Store) else _load(calls)
    matched, chooser = store.count(filter), _Chooser(change, store, limit, require_fixed)
    firsts = {(call.trace_id, call.id) for call in first}
    narrow = matched > sampling.PAGE and not require_fixed
    others = sampling.candidates(store, _narrowed(filter, change) if narrow else [filter])
    ordered = chain(first, (call for call in others if (call.trace_id, call.id) not in firsts))
    for batch in batched(ordered, _BATCH, strict=False):
        chooser.consider(batch)
        if progress:
            progress(len(chooser.cases))
        if chooser.is_done():
            break
    keeper = store if store is calls and store.writable else None
    estimate = _estimate(change, chooser, matched, store.prices)
    required = store.count(replace(filter, expected=True)) if require_fixed else 0
    return Plan(chooser.cases, estimate, keeper, store.prices, require_fixed, max(required - chooser.checked, 0))


def _load(file: str | os.PathLike[str]) -> Store:
    """A case that went missing unnoticed would weaken the trial, so a file must be read whole."""
    store = Store(InMemory(os.fspath(file)))
    if problems := import_traces(store, file).problems:
        raise BadExport(problems[0])
    return store


def _narrowed(filter: Filter, change: Change) -> list[Filter]:
    """In a large store, the calls that had one rare tool are quicker to look up than to come across."""
    tools = change.only_tools
    if filter.tool or not tools or len(tools) > _MOST_NAMES:
        return [filter]
    return [replace(filter, tool=name) for name in sorted(tools)]


class _Chooser:
    def __init__(self, change: Change, store: Store, limit: int, require_fixed: bool) -> None:
        self._limit = limit
        self.cases: list[Case] = []
        self.untouched = self.duplicates = 0
        self.skipped = Counter[str]()
        self.loaded = 0
        self.checked = 0  # required calls that are among the cases, or are identical to one
        self._change, self._store, self._recordings = change, store, Recordings(store)
        self._require_fixed = require_fixed
        self._untouched_kinds: set[object] = set()
        self._requests: set[bytes] = set()
        self._lists: dict[ToolList | None, ToolList | None] = {}

    def consider(self, calls: Sequence[Call]) -> None:
        promising = [call for call in calls if self._is_required(call) or _kind(call) not in self._untouched_kinds]
        self.untouched += len(calls) - len(promising)
        for call, record in zip(promising, self._store.records(promising), strict=True):
            if record and len(self.cases) < self._limit:
                self._consider(call, record)

    def is_done(self) -> bool:
        if len(self.cases) == self._limit:
            return True
        # When a varied sample is all refused alike, as for a missing key, more calls would only keep the user waiting.
        if not self.cases and max(self.skipped.values(), default=0) >= LIMIT:
            return True
        return self.loaded - len(self.cases) >= _PATIENCE * max(self._limit, LIMIT)

    def _is_required(self, call: Call) -> bool:
        return self._require_fixed and call.expected is not None

    def _consider(self, call: Call, record: SpanRecord) -> None:
        change, required = self._change, self._is_required(call)
        record.tools = self._lists.setdefault(record.tools, record.tools)  # The cases share one copy of each list.
        self.loaded += 1
        self._recordings.note(call)
        try:
            # Calls with an expectation come first, so of identical requests it is such a one that is kept.
            if (request := _request_digest(record)) in self._requests:
                self.duplicates += 1
            elif arms := change.arms(record, self._recordings, even_if_same=required):
                self.cases.append(_usable(Case(call, arms, recorded_answer(record))))
                self._requests.add(request)
            else:
                self.untouched += 1
                if change.system is None and not (change.parameters or change.provider or change.repair):
                    self._untouched_kinds.add(_kind(call))  # Nothing else about a call bears on such a change.
        except ReplayError as error:
            self.skipped[str(error)] += 1
        else:
            self.checked += required


def _kind(call: Call) -> object:
    return call.digest, dumps(call.choice), call.model, call.agent, call.service


def _usable(case: Case) -> Case:
    if case.arms.refusals:
        raise ReplayError(case.arms.refusals[0])
    if case.recorded.error is not None and case.expected is None:
        raise ReplayError("The call has no recorded answer, so no decision to compare with. Give it an expectation.")
    return case


def _request_digest(record: SpanRecord) -> bytes:
    """A call with no body is known by its attributes."""
    asked = {name: value for name, value in record.attributes.items() if name.startswith(_OF_THE_REQUEST)}
    described = dumps([sorted(asked.items()), record.tools and record.tools.digest])
    return hashlib.sha256(described.encode() + (record.body or b"")).digest()


def _estimate(change: Change, chooser: _Chooser, matched: int, prices: Prices) -> Estimate:
    cases, ledger = chooser.cases, Ledger()
    steady = 0
    for case in cases:
        met = Evidence(case.recorded, case.expected).met_as_recorded
        steady += met
        unchanged, changed = RUNS["screen" if met else "retest"]
        for request in [case.arms.unchanged] * unchanged + [case.arms.changed] * changed:
            usage = _likely_usage(case, request)
            ledger.add(request, usage, _likely_cost(prices, case, request, usage))
    confirming = min(len(cases), MOST_SUSPECTS) * sum(RUNS["confirm"])
    return Estimate(
        change=change.describe(),
        calls=len(cases),
        expected=sum(case.expected is not None for case in cases),
        requests=ledger.requests,
        most_requests=steady + len(cases) * sum(RUNS["retest"]) + confirming,
        usage=ledger.usage,
        cost_usd=cost_of(ledger.usage),
        tokens_saved=round(sum(case.arms.changed.tokens_saved for case in cases) / (len(cases) or 1)),
        matched=matched,
        untouched=chooser.untouched,
        duplicates=chooser.duplicates,
        skipped=dict(chooser.skipped.most_common()),
        notes=[*_untried(change, cases), *_displaced(change, cases), *_notes(cases)],
    )


def _likely_usage(case: Case, request: Prepared) -> dict[str, int]:
    """The recorded counts, give or take what the change adds to the body."""
    size, recorded_size = (len(each.content or b"") / BYTES_PER_TOKEN for each in (request, case.arms.unchanged))
    input_tokens = round((case.call.input_tokens or recorded_size) + size - recorded_size)
    return {"input_tokens": max(input_tokens, 0), "output_tokens": case.call.output_tokens or 0}


def _likely_cost(prices: Prices, case: Case, request: Prepared, usage: dict[str, int]) -> float | None:
    provider, call = owner(request.provider).name, case.call
    if request.model == call.model and request.provider == case.arms.unchanged.provider:
        # The record knows more: whose server it is, and which model a deployment's name stands for.
        return prices.estimate(call.provider, [call.response_model, call.model], **usage)
    return prices.estimate(provider, [request.model], **usage)


def _untried(change: Change, cases: Sequence[Case]) -> Iterator[str]:
    """A misspelt name would otherwise pass for a harmless edit."""
    tools = (tool for case in cases for tool in chain(case.arms.unchanged.tools, case.arms.changed.tools))
    tried = {name for tool in tools for name in (tool.name, tool.qualified_name)} if change.named_tools else set()
    if cases and (untried := sorted(change.named_tools - tried)):
        yield f"No chosen call has these tools, so what the change does to them is not tried: {listed(untried)}."


def _displaced(change: Change, cases: Sequence[Case]) -> Iterator[str]:
    """One server's or one agent's list is easily given to calls that had other tools too."""
    if change.tools is None:
        return
    lost = set[str]()
    for case in cases:
        kept = case.arms.decision([tool.name for tool in case.arms.changed.tools])
        lost.update(name for name in case.recorded.called if name in (case.call.tools or ()) and name not in kept)
    if lost:
        yield (
            f"The new list replaces each call's whole list, and lacks tools that were called: {listed(sorted(lost))}. "
            "To keep them, choose one agent's calls, or edit the list in place of replacing it."
        )


def _notes(cases: Iterable[Case]) -> list[str]:
    """The commonest first."""
    counts = Counter(note for case in cases for note in case.arms.changed.losses + case.arms.changed.warnings)
    return [note for note, _ in counts.most_common()]
