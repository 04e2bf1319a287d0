"""The order in which calls are considered for a trial. Any first few of them make a varied sample."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from msgspec.structs import replace

from raindrop_playground.queries import Filter, Store
from raindrop_playground.queries.results import Call

PAGE = 5000
_MOST_PAGES = 10  # A change that touches no call should not cost a look at a million.


def candidates(store: Store, filters: Sequence[Filter]) -> Iterator[Call]:
    """Calls with an expectation, and then the others, a page at a time from the newest. A call comes once."""
    seen = set()
    for group in ([replace(each, expected=True) for each in filters], [each for each in filters if not each.expected]):
        for pages in islice(zip_longest(*(_pages(store, each) for each in group), fillvalue=()), _MOST_PAGES):
            for call in varied(chain.from_iterable(pages)):
                if (call.trace_id, call.id) not in seen:
                    seen.add((call.trace_id, call.id))
                    yield call


def varied(calls: Iterable[Call]) -> Iterator[Call]:
    """Each agent takes a turn, and within an agent each decision, so that a rare one is not crowded out.

    Among equals a hash of the id decides. The same calls give the same order, and a new call disturbs it little.
    """
    shuffled = sorted(calls, key=lambda call: hashlib.sha256(call.id.encode()).digest())
    agents = _grouped(shuffled, lambda call: (call.agent, call.service))
    return _in_turn(_in_turn(_grouped(agent, lambda call: frozenset(call.called))) for agent in agents)


def _pages(store: Store, filter: Filter) -> Iterator[list[Call]]:
    page = store.calls(filter, PAGE)
    yield page.items
    while page.next:
        page = store.calls(filter, PAGE, page.next)
        yield page.items


def _grouped(calls: list[Call], key: Callable[[Call], Hashable]) -> Iterable[list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return groups.values()


def _in_turn(groups: Iterable[Iterable[Call]]) -> Iterator[Call]:
    waiting = [iter(group) for group in groups]
    while waiting:
        turn = [(call, group) for group in waiting if (call := next(group, None))]
        yield from (call for call, _ in turn)
        waiting = [group for _, group in turn]
