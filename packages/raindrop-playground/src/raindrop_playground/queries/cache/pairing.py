"""Finds, for each call, the call whose cache it should have used."""

import functools
from collections.abc import Hashable, Iterable, Iterator

import msgspec
from msgspec import Struct

from raindrop.tools.jsonio import Json
from raindrop_playground.queries.cache.rules import DAY, Rules
from raindrop_playground.queries.verdicts import Situation
from raindrop_playground.store.engine import DAY_NS, Origin, Prompt
from raindrop_playground.store.prefixes import LONG, Caching

_MOST_IN_FLIGHT = 64  # the calls of one conversation that are looked through for one that had ended


class Cohort(Struct):
    """What the calls of a cohort have in common."""

    origin: Origin
    situation: Situation
    rules: Rules
    lane: Hashable  # the agent and the model
    choice: Json  # what of `tool_choice` a cache depends on


class Step(Struct):
    """One call."""

    prompt: Prompt
    cohort: Cohort

    @property
    def caching(self) -> Caching | None:
        return _decoded(self.prompt.caching) if self.prompt.caching else None

    @property
    def expires_ns(self) -> int:
        rules, caching = self.cohort.rules, self.caching or Caching()
        seconds = [rules.seconds, LONG if self.prompt.cache_write_1h_tokens else 0, DAY if caching.retained else 0]
        if rules.starts == "marked":
            seconds += caching.lifetimes
        if rules.responses_seconds and (self.prompt.response_id or "").startswith("resp_"):
            seconds.append(rules.responses_seconds)
        return self.prompt.start_ns + max(seconds) * 10**9


class Pair(Struct):
    before: Step
    after: Step
    continued: bool  # The later prompt holds all the messages of the earlier.
    warm: bool  # A call that was still in the cache had the later list, so some of the later prompt may be read.


def changed_pairs(steps: Iterable[Step]) -> Iterator[Pair]:
    """Of calls in the order of their starts: those whose tools or choice may differ from their previous call's."""
    recent = _Recent()
    for step in steps:
        if (found := recent.previous(step)) and _may_differ(found[0], step):
            before, continued = found
            if step.prompt.start_ns <= before.expires_ns:
                yield Pair(before, step, continued, recent.has_list_of(step))
        recent.add(step)


def _may_differ(before: Step, after: Step) -> bool:
    if not (before.cohort.situation.captured and after.cohort.situation.captured):
        return False
    return before.cohort.choice != after.cohort.choice or not has_same_tools(before, after)


def has_same_tools(before: Step, after: Step) -> bool:
    """The bodies decide, where both were kept: a tool that is added within the messages breaks no cache."""
    if before.prompt.wire_tools and after.prompt.wire_tools:
        return before.prompt.wire_tools == after.prompt.wire_tools
    return before.cohort.situation.tools == after.cohort.situation.tools


class _Recent:
    """The calls that may still be in a cache."""

    def __init__(self) -> None:
        self._by_history: dict[Hashable, Step] = {}
        self._by_conversation: dict[Hashable, list[Step]] = {}
        self._by_list: dict[Hashable, Step] = {}
        self._tidied_ns = 0

    def previous(self, step: Step) -> tuple[Step, bool] | None:
        """And whether the call continues it. The messages tell that even of conversations that have no id."""
        prompt, key = step.prompt, _conversation(step)
        if prompt.history is not None:
            # The same prompt again can use the cache only once the first has been answered.
            if (same := self._by_history.get((key, prompt.history))) and same.prompt.end_ns <= prompt.start_ns:
                return same, True
            if before := self._by_history.get((key, prompt.continues)):
                return before, True
        for before in reversed(self._by_conversation.get(key, ())):
            if before.prompt.end_ns <= prompt.start_ns:
                # Where no messages were recorded, only the id says that a conversation goes on.
                return before, prompt.history is None and prompt.conversation is not None
        return None

    def has_list_of(self, step: Step) -> bool:
        before = self._by_list.get(_list(step))
        return before is not None and step.prompt.start_ns <= before.expires_ns

    def add(self, step: Step) -> None:
        key = _conversation(step)
        if step.prompt.history is not None:
            self._by_history[key, step.prompt.history] = step
        self._by_list[_list(step)] = step
        latest = self._by_conversation.setdefault(key, [])
        latest.append(step)
        del latest[:-_MOST_IN_FLIGHT]
        if step.prompt.start_ns > self._tidied_ns + DAY_NS:
            self._forget_before(self._tidied_ns)
            self._tidied_ns = step.prompt.start_ns

    def _forget_before(self, start_ns: int) -> None:
        """No cache lasts longer than a day, so memory need not grow with the number of calls."""
        self._by_history = {key: it for key, it in self._by_history.items() if it.prompt.start_ns >= start_ns}
        self._by_list = {key: it for key, it in self._by_list.items() if it.prompt.start_ns >= start_ns}
        conversations = self._by_conversation.items()
        self._by_conversation = {key: it for key, it in conversations if it[-1].prompt.start_ns >= start_ns}


def _conversation(step: Step) -> Hashable:
    """Where neither the agent nor the conversation has a name, another system prompt means another agent."""
    prompt = step.prompt
    is_nameless = prompt.conversation is None and step.cohort.origin.agent is None
    return step.cohort.lane, prompt.conversation, prompt.instructions if is_nameless else None


def _list(step: Step) -> Hashable:
    return step.cohort.origin.model, step.cohort.situation.offer.digest


@functools.lru_cache(maxsize=1024)
def _decoded(caching: str) -> Caching:
    return msgspec.json.decode(caching, type=Caching)
