"""Which of the breaking changes between two lists of tools the recorded calls would have hit."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import asdict, replace

from raindrop.records import attributes as names
from raindrop.tools.comparison import Diff, diff
from raindrop.tools.jsonio import dumps, loads
from raindrop.tools.model import Tool, ToolList
from raindrop_playground.queries import finding
from raindrop_playground.queries.listings import Listings
from raindrop_playground.queries.matching import Listing, match
from raindrop_playground.queries.results import Refusal, Unjudged, Upgrade
from raindrop_playground.queries.verdicts import Situation
from raindrop_playground.store import NotFound
from raindrop_playground.store.answers import UNRECORDED
from raindrop_playground.store.arguments import ToolCall, faults, parts_of, read_texts, tool_calls, was_edited
from raindrop_playground.store.engine import CallRow, Engine, Offer, Selection

type Progress = Callable[[int], None]
type _Meanings = dict[str, list[str]]  # from a name in a request to the old tools that it is, or may be

_CALLS_AT_ONCE = 500
_NOT_ARGUMENTS = "more than its arguments changed"
_NAMELESS = "answers do not call it by a name of its own"  # as with a server that the provider connects to
_NO_ANSWER = "their answers were not recorded"
_UNREADABLE = "the arguments were withheld or edited, or could not be checked"


def upgrade(
    engine: Engine, old: Sequence[Tool], new: Sequence[Tool], selection: Selection, progress: Progress | None
) -> Upgrade:
    groups = finding.situate(engine, engine.groups(selection))
    if not groups:
        raise NotFound(f"no call in {engine.location} matches, so there is no use to judge by")
    changes = diff(list(old), list(new))
    before, after = ({tool.qualified_name: tool for tool in tools} for tools in (old, new))
    listings, old_list = Listings(engine, (situation for _, situation in groups)), ToolList(old)
    situations = {group.offer: situation for group, situation in groups}
    meanings = {offer: _meanings(situation, old_list, listings) for offer, situation in situations.items()}

    offers = {group.key: group.offer for group, _ in groups}
    called, cohorts = Counter[str](), defaultdict[str, set[int]](set)
    for use in engine.uses(selection, [group for group, _ in groups]):
        if use.cohort in offers:  # If not, it was written after the groups were read.
            for name in meanings[offers[use.cohort]].get(use.name, ()):
                called[name] += use.count
                if name in changes.classes["breaking"] and name in after:
                    cohorts[use.name].add(use.cohort)

    unjudged = Counter({(name, _NOT_ARGUMENTS): called[name] for name in _beyond_arguments(changes)})
    total = sum(group.count for group, _ in groups)
    unjudged.update({(name, _NAMELESS): total for name in changes.classes["breaking"] if name not in before})
    at_risk = before.keys() & changes.classes["breaking"]
    for group, situation in groups:
        if group.offer.ending == UNRECORDED:
            held = _may_have_held(situation, meanings[group.offer])
            unjudged.update({(name, _NO_ANSWER): group.count for name in sorted(at_risk & held)})
    refused, checked, judge = [], 0, _Judge(before, after)
    for spelled, keys in cohorts.items():
        calling = replace(selection, called=(*selection.called, spelled), cohorts=sorted(keys))
        for row, made in _calls_to(engine, spelled, calling, situations):
            for name in after.keys() & meanings[row.offer][spelled]:
                found = judge.new_faults(name, made, situations[row.offer])
                if found is None:
                    unjudged[name, _UNREADABLE] += 1
                elif found:
                    refused.append(Refusal(row.id, name, found))
            checked += 1
            if progress:
                progress(checked)
    return Upgrade(
        **asdict(changes),
        calls=total,
        tool_calls=called.total(),
        removed_called={name: called[name] for name in changes.removed if called[name]},
        refused=refused,
        unjudged=[Unjudged(name, count, reason) for (name, reason), count in unjudged.items() if count],
    )


def _meanings(situation: Situation, old: ToolList, listings: Listings) -> _Meanings:
    """In doubt a call counts, since to miss one would pass an upgrade that breaks."""
    found = defaultdict[str, list[str]](list)
    for tool in old.tools:
        found[tool.name].append(tool.qualified_name)
    for each in match(situation.tools, (Listing("", None, old),)) if situation.tools else ():
        found.setdefault(each.offered.name, [source.tool.qualified_name for source in each.sources])
    # The call's own listings tell apart two servers that have one name for a tool.
    own_names = set(old.names)
    shared = {listing: len(own_names.intersection(listing.tools.names)) for listing in listings.of(situation)}
    for each in listings.matches(situation):
        if each.certain:
            (source,) = each.sources
            is_old = source.tool.name in own_names and shared[source.listing] == max(shared.values())
            found[each.offered.name] = [source.tool.name] if is_old else []
    return dict(found)


def _may_have_held(situation: Situation, meanings: _Meanings) -> set[str]:
    """The old tools that a request may have offered."""
    return {name for spelled, names in meanings.items() if not situation.lacks(spelled) for name in names}


def _beyond_arguments(changes: Diff) -> set[str]:
    """The tools with a breaking change that no argument can test, such as one in what they return."""
    return {
        tool.name
        for tool in changes.changed + changes.metadata
        if any(each.impact == "breaking" and not each.path.startswith("/inputSchema") for each in tool.changes)
    }


def _calls_to(
    engine: Engine, name: str, selection: Selection, situations: dict[Offer, Situation]
) -> Iterator[tuple[CallRow, ToolCall]]:
    """Arguments that are not what the model wrote are None."""
    for rows in itertools.batched(engine.every_call(selection), _CALLS_AT_ONCE, strict=False):
        spans = {(span.trace_id, span.span_id): span.attributes for span in engine.spans_of(rows)}
        for row in rows:
            attributes = spans.get((int(row.trace_id, 16), int(row.id, 16)), {})
            parts = [] if was_edited(attributes) else parts_of(attributes.get(names.OUTPUT_MESSAGES))
            # `edited` only spares the check against the schema of the time, which is seldom needed.
            made = tool_calls(read_texts(row.called), parts, row.offer, situations[row.offer].tools, edited=True)
            yield from ((row, each) for each in made if each.name == name)


class _Judge:
    def __init__(self, before: dict[str, Tool], after: dict[str, Tool]) -> None:
        self._before, self._after = before, after
        self._introduced = functools.lru_cache(maxsize=2**14)(self._introduced_faults)

    def new_faults(self, name: str, made: ToolCall, situation: Situation) -> list[str] | None:
        """What the new schema alone finds wrong with arguments that were valid at the time; None if nobody can tell."""
        if made.arguments is None:
            return None
        found = self._introduced(name, dumps(made.arguments))
        then = situation.by_name.get(made.name)
        if found and then and situation.capture != "override" and _faults(made.arguments, then):
            return []
        return found

    def _introduced_faults(self, name: str, text: str) -> list[str] | None:
        """A framework's strict mode lets through nulls that neither of the server's schemas takes."""
        arguments = loads(text)
        if not (found := _faults(arguments, self._after[name])):
            return found
        already = _faults(arguments, self._before[name]) or ()
        return [fault for fault in found if fault not in already]


def _faults(arguments: object, tool: Tool) -> list[str] | None:
    return faults(arguments, tool.input_schema if isinstance(tool.input_schema, dict) else {})
