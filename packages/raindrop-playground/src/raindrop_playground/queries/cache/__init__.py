"""The calls that missed a provider's prompt cache because their tools changed."""

import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from msgspec.structs import asdict, replace

from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import dumps
from raindrop.tools.model import NO_TOOLS
from raindrop_playground.prices import Prices, total
from raindrop_playground.queries.cache import causes
from raindrop_playground.queries.cache.causes import ADVICE, Difference
from raindrop_playground.queries.cache.losses import Opening, extra_cost, lost_tokens, measure_opening
from raindrop_playground.queries.cache.pairing import Cohort, Pair, Step, changed_pairs, has_same_tools
from raindrop_playground.queries.cache.rules import rules_for
from raindrop_playground.queries.filters import moment
from raindrop_playground.queries.finding import Groups, situate
from raindrop_playground.queries.results import Break, BreakCause, CacheReport
from raindrop_playground.queries.upgrades import Progress
from raindrop_playground.queries.verdicts import Situation
from raindrop_playground.store import BadQuery
from raindrop_playground.store.engine import DAY_NS, Engine, Group, Selection

_SHARED = ("agent", "service", "environment", "provider", "model", "conversation")  # by a call and its previous call
_CALLS_BETWEEN_REPORTS = 10_000
_MOST_NAMED = 20  # tools or paths of one cause


def cache(
    engine: Engine, prices: Prices, selection: Selection, limit: int | None, progress: Progress | None
) -> CacheReport:
    if limit is not None and limit < 0:
        raise BadQuery(f"the limit cannot be negative: {limit}")
    selected = engine.groups(selection)
    around = _with_previous_calls(selection, selected)
    groups = situate(engine, selected if around == selection or not selected else engine.groups(around))
    # ClickHouse takes no other query while one is being read, so the pairs are all found first.
    pairs = list(changed_pairs(_steps(engine, around, groups, progress))) if selected else []
    judge = _Judge(engine, prices)
    breaks = [found for pair in _selected(engine, selection, around, pairs) if (found := judge.blame(pair))]
    breaks.sort(key=lambda each: (-(each.cost_usd or 0), -each.tokens, each.start))

    captured = {group.key for group, situation in groups if situation.captured}
    cost, unpriced = total(each.cost_usd for each in breaks)
    return CacheReport(
        calls=sum(group.count for group in selected),
        unknown_calls=sum(group.count for group in selected if group.key not in captured),
        total=len(breaks),
        tokens=sum(each.tokens for each in breaks),
        cost_usd=cost,
        unpriced_calls=unpriced,
        causes=_by_cause(breaks),
        breaks=breaks[:limit],
    )


def _with_previous_calls(selection: Selection, groups: list[Group]) -> Selection:
    """A call's previous call need not pass the filter: it may be of the release before, or a moment too early."""
    equal = {column: value for column, value in selection.equal.items() if column in _SHARED}
    since = None if selection.since is None else max(selection.since - DAY_NS, 0)
    around = Selection(equal=equal, since=since, until=selection.until)
    if groups and not _is_narrower(selection, around):
        return around
    return replace(around, until=max((group.start_ns for group in groups), default=0) + 1)


def _is_narrower(selection: Selection, around: Selection) -> bool:
    """By more than time."""
    return replace(selection, since=None, until=None) != replace(around, since=None, until=None)


def _selected(engine: Engine, selection: Selection, around: Selection, pairs: list[Pair]) -> list[Pair]:
    if pairs and _is_narrower(selection, around):
        passing = {(prompt.start_ns, prompt.id) for prompt in engine.prompts(selection)}
        return [pair for pair in pairs if (pair.after.prompt.start_ns, pair.after.prompt.id) in passing]
    return [pair for pair in pairs if pair.after.prompt.start_ns >= (selection.since or 0)]


def _steps(engine: Engine, selection: Selection, groups: Groups, progress: Progress | None) -> Iterator[Step]:
    cohorts = {group.key: _cohort(group, situation) for group, situation in groups}
    for count, prompt in enumerate(engine.prompts(selection), 1):
        # A call that failed before it was counted neither used a cache nor left one.
        if (cohort := cohorts.get(prompt.cohort)) and (cohort.situation.offer.answered or prompt.input_tokens):
            yield Step(prompt, cohort)
        if progress and count % _CALLS_BETWEEN_REPORTS == 0:
            progress(count)


def _cohort(group: Group, situation: Situation) -> Cohort:
    origin, rules = group.origin, rules_for(group.origin)
    choice = {"type": "auto", "parallel": True, **(situation.choice or {})} if rules.choice_breaks else {}
    return Cohort(origin, situation, rules, dumps([*origin.caller, origin.provider, origin.model]), choice)


class _Judge:
    """Reads a request only where its columns cannot tell, and once for each list or system prompt."""

    def __init__(self, engine: Engine, prices: Prices) -> None:
        self._engine, self._prices = engine, prices
        self._of_lists = functools.cache(causes.of_lists)
        self._of_bodies: dict[Hashable, Difference | None] = {}
        self._openings: dict[Hashable, Opening] = {}

    def blame(self, pair: Pair) -> Break | None:
        before, after = pair.before, pair.after
        difference = self._difference(before, after) or causes.of_choices(before.cohort.choice, after.cohort.choice)
        if not difference:
            return None
        tokens = lost_tokens(pair, self._opening, only_choice=difference.cause == "choice")
        if tokens is None:
            return None
        return Break(
            call=after.prompt.id,
            previous=before.prompt.id,
            trace_id=after.prompt.trace_id,
            start=moment(after.prompt.start_ns),
            agent=after.cohort.origin.agent,
            service=after.cohort.origin.service,
            environment=after.cohort.origin.environment,
            conversation=after.prompt.conversation,
            model=after.cohort.origin.model,
            **asdict(difference),
            evidence="likely" if after.prompt.cache_read_tokens is None else "confirmed",
            tokens=tokens,
            cost_usd=extra_cost(self._prices, after, tokens),
        )

    def _difference(self, before: Step, after: Step) -> Difference | None:
        if has_same_tools(before, after):
            return None
        if found := self._of_lists(before.cohort.situation.tools or NO_TOOLS, after.cohort.situation.tools or NO_TOOLS):
            return found
        key = before.prompt.wire_tools, after.prompt.wire_tools
        if all(key) and key not in self._of_bodies:
            old, new = self._record(before), self._record(after)
            self._of_bodies[key] = causes.of_bodies(old.body, new.body) if old and new else None
        return self._of_bodies.get(key)

    def _opening(self, step: Step) -> Opening:
        key = step.prompt.cohort, step.prompt.instructions
        if key not in self._openings:
            record = self._record(step)
            self._openings[key] = measure_opening(step, record.attributes if record else {})
        return self._openings[key]

    def _record(self, step: Step) -> SpanRecord | None:
        return next(iter(self._engine.spans(step.prompt.trace_id, step.prompt.id)), None)


def _by_cause(breaks: list[Break]) -> list[BreakCause]:
    grouped = defaultdict[str, list[Break]](list)
    for each in breaks:
        grouped[each.cause].append(each)
    found = [
        BreakCause(
            cause=cause,
            count=len(some),
            confirmed=sum(each.evidence == "confirmed" for each in some),
            tokens=sum(each.tokens for each in some),
            cost_usd=total(each.cost_usd for each in some)[0],
            tools=_commonest([name for each in some for name in each.tools]),
            paths=_commonest([path for each in some for path in each.paths]),
            advice=ADVICE[cause],
        )
        for cause, some in grouped.items()
    ]
    return sorted(found, key=lambda each: (-(each.cost_usd or 0), -each.tokens))


def _commonest(texts: list[str]) -> list[str]:
    return [text for text, _ in Counter(texts).most_common(_MOST_NAMED)]
