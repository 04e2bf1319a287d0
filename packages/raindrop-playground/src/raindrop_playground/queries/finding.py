"""From what a user writes to the rows that it means: ids, filters, names, and a call's previous call."""

import difflib
import re
from collections.abc import Sequence

from msgspec.structs import replace

from raindrop.tools.jsonio import encodable
from raindrop_playground.queries.filters import Filter, one_over, page_of, read_cursor
from raindrop_playground.queries.results import Page
from raindrop_playground.queries.verdicts import Situation
from raindrop_playground.store import BadQuery, NotFound
from raindrop_playground.store.engine import PURPOSES, TRAFFIC, CallRow, Engine, Group, Selection

type Situated = tuple[CallRow, Situation]
type Groups = list[tuple[Group, Situation]]

_AMBIGUOUS_SHOWN = 4


def select(engine: Engine, filter: Filter) -> Selection:
    selection = filter.selection()
    if filter.trace:
        selection = replace(selection, traces=[trace_id(engine, filter.trace, replays=filter.replays)])
    if not filter.tool:
        return selection
    tool = encodable(filter.tool)
    groups = situate(engine, engine.groups(selection, tool))
    holding = [group.key for group, situation in groups if tool in situation.by_name]
    if any(group.called and tool not in situation.by_name for group, situation in groups):
        return replace(selection, concerning=(tool, holding))
    return replace(selection, cohorts=holding)


def page(engine: Engine, selection: Selection, limit: int, cursor: str | None) -> Page[CallRow]:
    return page_of(engine.calls(replace(selection, before=read_cursor(cursor)), one_over(limit)), limit)


def situate[Offered: (CallRow, Group)](engine: Engine, rows: Sequence[Offered]) -> list[tuple[Offered, Situation]]:
    """Pairs each call or group with its `Situation`. A list is loaded once, however many rows have it."""
    oldest_first = sorted(rows, key=lambda row: row.start_ns)
    lists = engine.lists({row.offer.digest: row.start_ns for row in oldest_first if row.offer.digest})
    situations = {offer: Situation(offer, lists.get(offer.digest or "")) for offer in {row.offer for row in rows}}
    return [(row, situations[row.offer]) for row in rows]


def call(engine: Engine, id: str, *, replays: bool = False) -> CallRow:
    """Programs that make up their own ids may repeat one in another trace; `TRACE:CALL` tells those apart."""
    if id == "last":
        selection = Filter(replays=replays).selection()
    elif whole := re.fullmatch("([0-9a-f]{32}):([0-9a-f]{16})", id):
        selection = Selection(purposes=PURPOSES, traces=[whole[1]], equal={"id": whole[2]})
    else:
        trace, _, prefix = id.lower().rpartition(":")
        fitting = [ids for ids in (engine.call_ids(prefix) if _is_hex(prefix) else ()) if ids[0].startswith(trace)]
        repeated = len({span for _, span in fitting}) < len(fitting)
        trace, span = only(engine, "call", id, {":".join(ids) if repeated else ids[1]: ids for ids in fitting})
        selection = Selection(purposes=PURPOSES, traces=[trace], equal={"id": span})
    for row in engine.calls(selection, 1):
        return row
    raise NotFound(f"no calls in {engine.location}" if id == "last" else f"no call {id!r} in {engine.location}")


def trace_id(engine: Engine, id: str, *, replays: bool = False) -> str:
    """`last` is the trace of the last call. The id of a call means its trace."""
    if id == "last":
        selection = Filter(replays=replays).selection()
        found = [row.trace_id for row in engine.calls(selection, 1)]
        found = found or [row.id for row in engine.traces(selection, None, 1)]
    elif _is_hex(prefix := id.lower()):
        found = engine.trace_ids(prefix) or [trace for trace, _ in engine.call_ids(prefix)]
    else:
        found = []
    return only(engine, "trace", id, {each: each for each in found})


def previous(engine: Engine, row: CallRow) -> CallRow | None:
    """A replay's source. For any other call, the same agent's call before it in the nearest scope that has one."""
    if row.replay_of is not None:
        return next(iter(engine.calls(Selection(purposes=PURPOSES, equal={"id": row.replay_of}), 1)), None)
    origin = row.origin
    same = dict(zip(("agent", "service", "environment"), origin.caller, strict=True))
    earlier = Selection(equal=same, before=row.position)
    scopes = [replace(earlier, traces=[row.trace_id])]
    if row.conversation:
        scopes.append(replace(earlier, equal={**same, "conversation": row.conversation}))
    if row.run:
        scopes.append(replace(earlier, equal={**same, "run": row.run}))
    if origin.agent or origin.service:  # Without either, nothing says that two calls are one agent's.
        scopes.append(earlier)
    return next((found for scope in scopes for found in engine.calls(scope, 1)), None)


def previous_of_each(engine: Engine, rows: Sequence[CallRow]) -> dict[str, CallRow]:
    """By the id of each call that has one. `rows` are all the calls of a trace, oldest first."""
    found, latest = {}, dict[tuple[str | None, ...], CallRow]()
    for row in rows:
        in_trace = latest.get(row.origin.caller) if row.origin.purpose == TRAFFIC else None
        if before := in_trace or previous(engine, row):
            found[row.id] = before
        latest[row.origin.caller] = row
    return found


def tool_name(engine: Engine, name: str, groups: Groups) -> tuple[str, bool, list[str]]:
    """The name as answers spell it, whether any call held or called it, and if none did, the names like it.

    `groups` are some of the store's, counted for this name, and spare a look at all the others if they know it.
    """

    def knows(some: Groups) -> bool:
        return any(group.called or name in situation.by_name for group, situation in some)

    if knows(groups) or knows(groups := situate(engine, engine.groups(Selection(), name))):
        return name, True, []
    known = {tool.qualified_name: plain for _, situation in groups for plain, tool in situation.by_name.items()}
    if name in known:  # A model's answer names a tool without its namespace.
        return known[name], True, []
    return name, False, _similar(name, set(known.values()))


def _similar(name: str, known: set[str]) -> list[str]:
    """Slips of the finger, abbreviations such as `merge_pr`, and names that lack a prefix."""

    def likeness(other: str) -> float:
        ours, theirs = name.lower(), other.lower()
        matcher = difflib.SequenceMatcher(None, ours, theirs)
        letters = iter(theirs)
        abbreviates = len(ours) > 3 and (ours in theirs or (ours[:3] == theirs[:3] and all(c in letters for c in ours)))
        return matcher.ratio() + abbreviates

    scores = {other: likeness(other) for other in known}
    return sorted((other for other in known if scores[other] >= 0.7), key=lambda other: (-scores[other], other))[:3]


def only[T](engine: Engine, noun: str, id: str, found: dict[str, T]) -> T:
    """`found` is keyed by what a user could write to mean each."""
    if not found:
        raise NotFound(f"no {noun} {id!r} in {engine.location}")
    if len(found) > 1:
        shown = ", ".join([*found][:_AMBIGUOUS_SHOWN]) + (", …" if len(found) > _AMBIGUOUS_SHOWN else "")
        raise BadQuery(f"{id!r} fits more than one {noun}: {shown}")
    return next(iter(found.values()))


def _is_hex(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]+", text))
