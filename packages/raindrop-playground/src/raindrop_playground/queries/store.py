"""`Store`: every query."""

import difflib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec.structs import asdict, replace

from raindrop.guard import contained
from raindrop.records.record import Sink, SpanRecord
from raindrop.tools.comparison import Diff, diff
from raindrop.tools.jsonio import encodable
from raindrop.tools.model import Tool
from raindrop_playground.queries import views
from raindrop_playground.queries.filters import Filter, cursor_at, nanoseconds, read_cursor
from raindrop_playground.queries.results import (
    Call,
    CallDetail,
    Judged,
    Page,
    Pruned,
    Reason,
    Trace,
    TraceDetail,
    Usage,
    Why,
)
from raindrop_playground.queries.usage import usage
from raindrop_playground.queries.verdicts import CALLED, VERDICTS, Situation
from raindrop_playground.store import BadQuery, NotFound, StoreError, locate
from raindrop_playground.store.engine import CallRow, Engine, Group, Selection, TraceRow
from raindrop_playground.store.schema import is_read_only
from raindrop_playground.store.spool import Spool
from raindrop_playground.store.sqlite import Sqlite

EVERYTHING = Filter()
MAX_REPLAYS = 100


def open_store(db: str | os.PathLike[str] | None = None) -> "Store":
    """A SQLite file or a `clickhouse://` URL; by default `RAINDROP_DB`, or else `.raindrop/traces.db`."""
    if isinstance(place := locate(db), Path):
        # A store that is locked or read-only can still be read.
        with contained("storing the spans of a killed process"), suppress(StoreError, OSError):
            Spool(place).recover()
        return Store(Sqlite(place))
    from raindrop_playground.store.clickhouse import connect

    return Store(connect(place))


class Store:
    """An id may be a unique prefix, or `last`. Any thread may call, and there is nothing to close."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.location = engine.location
        self.writable = isinstance(engine, Sqlite) and not is_read_only(engine.path)

    def calls(self, filter: Filter = EVERYTHING, limit: int = 50, cursor: str | None = None) -> Page[Call]:
        page = self._page(self._select(filter), limit, cursor)
        return Page([views.call(*pair) for pair in self._situate(page.items)], page.next)

    def every_call(self, filter: Filter = EVERYTHING) -> Iterator[Call]:
        """Oldest first, in memory that does not grow with their number."""
        selection = self._select(filter)
        situations = {group.offer: situation for group, situation in self._situate(self._engine.groups(selection))}
        for row in self._engine.every_call(selection):
            if row.offer not in situations:  # written since
                ((_, situations[row.offer]),) = self._situate([row])
            yield views.call(row, situations[row.offer])

    def count(self, filter: Filter = EVERYTHING) -> int:
        return sum(group.count for group in self._engine.groups(self._select(filter)))

    def call(self, id: str) -> CallDetail:
        row = self._find(id)
        previous = self._previous(row)
        this, *before = self._situate([row, previous] if previous else [row])
        replays = self.calls(Filter(replay_of=row.id), MAX_REPLAYS).items
        return views.call_detail(this, self._record(row), before[0] if before else None, replays)

    def record(self, id: str) -> SpanRecord:
        """A call's span, with its list and its body as they were written."""
        return self._record(self._find(id))

    def whole_traces(self, filter: Filter = EVERYTHING) -> Iterator[list[SpanRecord]]:
        """The spans of each trace that holds a call which passes the filter, as they were written. Oldest first."""
        for trace_id in dict.fromkeys(row.trace_id for row in self._engine.every_call(self._select(filter))):
            ids = [f"{span.span_id:016x}" for span in self._engine.spans(trace_id)]
            yield [record for id in ids for record in self._engine.spans(trace_id, id)]

    def tool_list(self, id: str) -> list[Tool]:
        ((row, situation),) = self._situate([self._find(id)])
        if situation.tools is None:
            raise BadQuery(f"the tools of call {row.id} are unknown ({situation.unknown})")
        return list(situation.tools.tools)

    def diff(self, a: str, b: str) -> Diff:
        return diff(self.tool_list(a), self.tool_list(b))

    def traces(self, filter: Filter = EVERYTHING, limit: int = 50, cursor: str | None = None) -> Page[Trace]:
        """With a filter, the traces that hold a call which passes it."""
        selection = self._select(filter)
        found = self._engine.traces(None if selection == Selection() else selection, read_cursor(cursor), _over(limit))
        page = _cut(found, limit)
        calls: defaultdict[str, list[CallRow]] = defaultdict(list)
        for row in reversed(self._engine.calls(Selection(traces=[row.id for row in page.items]), None)):
            calls[row.trace_id].append(row)
        return Page([views.trace(row, calls[row.id]) for row in page.items], page.next)

    def trace(self, id: str) -> TraceDetail:
        trace_id = self._find_trace(id)
        if not (records := self._engine.spans(trace_id)):
            raise NotFound(f"no trace {id} in {self.location}")
        return views.trace_detail(records, self._situate(self._engine.calls(Selection(traces=[trace_id]), None)))

    def why(
        self,
        tool: str,
        filter: Filter = EVERYTHING,
        verdict: str | None = None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Why:
        """Sort calls by what they prove about a tool. `verdict` narrows the page of calls, not the counts."""
        if verdict and verdict not in VERDICTS:
            raise BadQuery(f"{verdict!r} is not a verdict; they are {', '.join(VERDICTS)}")
        tool, selection = encodable(tool), replace(self._select(filter), replays=False)
        groups = self._situate(self._engine.groups(selection, tool))
        similar = []
        if not any(group.called or tool in situation.by_name for group, situation in groups):
            known = {each.qualified_name: name for _, it in groups for name, each in it.by_name.items()}
            if tool in known:  # a model's answer names a tool without its namespace
                return self.why(known[tool], filter, verdict, limit, cursor)
            similar = difflib.get_close_matches(tool, set(known.values()), cutoff=0.7)

        reasons = Counter[tuple[str, str]]()
        for group, situation in groups:
            reasons[CALLED] += group.called
            reasons[situation.judge(tool)] += group.count - group.called
        if verdict == "called":
            selection = replace(selection, called=[*selection.called, tool])
        elif verdict:
            offers = [group.key for group, situation in groups if situation.judge(tool)[0] == verdict]
            selection = replace(selection, passed_over=(tool, offers))
        page = self._page(selection, limit, cursor)
        calls = []
        for row, situation in self._situate(page.items):
            call = views.call(row, situation)
            found, reason = situation.judge(tool, call.called)
            calls.append(Judged(**asdict(call), verdict=found, reason=reason))
        order = list(VERDICTS)
        return Why(
            tool=tool,
            total=reasons.total(),
            counts={name: sum(count for (each, _), count in reasons.items() if each == name) for name in order},
            reasons=sorted(
                (Reason(*key, count) for key, count in reasons.items() if count),
                key=lambda each: (order.index(each.verdict), -each.count, each.reason),
            ),
            similar=similar,
            calls=calls,
            next=page.next,
        )

    def tools(self, filter: Filter = EVERYTHING) -> Usage:
        selection = replace(self._select(filter), replays=False)
        return usage(self._situate(self._engine.groups(selection)), self._engine.uses(selection))

    def marker(self) -> str:
        """Cheap to poll: it differs once anything has been written."""
        return self._engine.marker()

    def write(self, records: Iterable[SpanRecord]) -> None:
        """Commit spans before returning. A span that is there already is left as it is."""
        self._local().write(records)

    def sink(self) -> Sink:
        """A destination that writes in the background."""
        from raindrop_playground.store.sink import sink_for

        return sink_for(self._local().path)

    def prune(self, before: str | datetime, *, dry_run: bool = False) -> Pruned:
        """Delete the traces that ended before a time, or longer ago than an age such as `30d`."""
        return Pruned(*self._local().prune(nanoseconds(before), dry_run=dry_run))

    def _local(self) -> Sqlite:
        if not isinstance(self._engine, Sqlite):
            raise StoreError(f"{self.location} is read-only: the Collector writes it, and its TTL deletes from it")
        return self._engine

    def _select(self, filter: Filter) -> Selection:
        selection = filter.selection()
        if filter.trace:
            selection = replace(selection, traces=[self._find_trace(filter.trace)])
        if tool := filter.tool and encodable(filter.tool):
            groups = self._situate(self._engine.groups(selection))
            selection = replace(selection, concerning=(tool, [group.key for group, it in groups if tool in it.by_name]))
        return selection

    def _page(self, selection: Selection, limit: int, cursor: str | None) -> Page[CallRow]:
        return _cut(self._engine.calls(replace(selection, before=read_cursor(cursor)), _over(limit)), limit)

    def _situate[Offered: (CallRow, Group)](self, rows: Sequence[Offered]) -> list[tuple[Offered, Situation]]:
        lists = self._engine.lists({row.offer.digest: row.start_ns for row in rows if row.offer.digest})
        situations = {offer: Situation(offer, lists.get(offer.digest or "")) for offer in {row.offer for row in rows}}
        return [(row, situations[row.offer]) for row in rows]

    def _record(self, row: CallRow) -> SpanRecord:
        for record in self._engine.spans(row.trace_id, row.id):
            return record
        raise NotFound(f"call {row.id} has just been deleted")

    def _previous(self, row: CallRow) -> CallRow | None:
        """A replay's source; else the call before in the trace, or in the conversation, or in the run."""
        if row.replay_of is not None:
            places = [Selection(equal={"id": row.replay_of})]
        else:
            wider = {"conversation": row.conversation} if row.conversation else {"run": row.run} if row.run else None
            scopes = [{"trace_id": row.trace_id}, *([wider] if wider else [])]
            places = [Selection(equal=scope, replays=False, before=(row.start_ns, row.id)) for scope in scopes]
        return next((found for place in places for found in self._engine.calls(place, 1)), None)

    def _find(self, id: str) -> CallRow:
        """Programs that make up their own ids may repeat one in another trace; `TRACE:CALL` tells those apart."""
        selection = Selection()
        if id != "last":
            trace, _, prefix = id.lower().rpartition(":")
            found = self._engine.call_ids(prefix) if _is_hex(prefix) else []
            found = [(trace_id, call) for trace_id, call in found if trace_id.startswith(trace)]
            repeated = len({call for _, call in found}) < len(found)
            trace_id, call = self._only("call", id, {":".join(ids) if repeated else ids[1]: ids for ids in found})
            selection = Selection(equal={"trace_id": trace_id, "id": call})
        for row in self._engine.calls(selection, 1):
            return row
        raise NotFound(f"no calls in {self.location}")

    def _find_trace(self, id: str) -> str:
        if id == "last":
            found = [row.id for row in self._engine.traces(None, None, 1)]
        else:
            found = self._engine.trace_ids(id.lower()) if _is_hex(id.lower()) else []
        return self._only("trace", id, {each: each for each in found})

    def _only[T](self, noun: str, id: str, found: dict[str, T]) -> T:
        """`found` is keyed by what a user could write to mean each."""
        if not found:
            raise NotFound(f"no {noun} {id!r} in {self.location}")
        if len(found) > 1:
            raise BadQuery(f"{id!r} fits more than one {noun}: {', '.join([*found][:4])}{', …' * (len(found) > 4)}")
        return next(iter(found.values()))


def _is_hex(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]+", text))


def _over(limit: int) -> int:
    """One row more than a page shows whether another page follows."""
    if limit < 0:
        raise BadQuery(f"the limit cannot be negative: {limit}")
    return min(limit, 2**62) + 1


def _cut[Listed: (CallRow, TraceRow)](rows: list[Listed], limit: int) -> Page[Listed]:
    return Page(
        rows[:limit], cursor_at(rows[limit - 1].start_ns, rows[limit - 1].id) if 0 < limit < len(rows) else None
    )
