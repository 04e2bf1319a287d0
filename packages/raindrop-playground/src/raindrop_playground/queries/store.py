"""`Store`: every query."""

__lazy_modules__ = [
    "raindrop_playground.queries.cache",
    "raindrop_playground.store.clickhouse",
    "raindrop_playground.store.clickhouse_url",
    "raindrop_playground.store.sink",
    "raindrop_playground.store.writing",
]

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.records.record import Sink, SpanRecord
from raindrop.tools.comparison import Diff, diff
from raindrop.tools.jsonio import encodable
from raindrop.tools.model import Tool
from raindrop_playground.prices import Prices
from raindrop_playground.queries import finding, servers, views
from raindrop_playground.queries.cache import cache
from raindrop_playground.queries.filters import Filter, nanoseconds, one_over, page_of, read_cursor
from raindrop_playground.queries.finding import Situated
from raindrop_playground.queries.history import history
from raindrop_playground.queries.results import (
    CacheReport,
    Call,
    CallDetail,
    History,
    ListInUse,
    Page,
    Pruned,
    ToolUse,
    Trace,
    TraceDetail,
    Upgrade,
    Usage,
    Why,
)
from raindrop_playground.queries.upgrades import Progress, upgrade
from raindrop_playground.queries.usage import usage
from raindrop_playground.queries.why import why
from raindrop_playground.store import RESULTS, BadQuery, NotFound, StoreError, locate, results
from raindrop_playground.store.clickhouse import ClickHouse
from raindrop_playground.store.clickhouse_url import connect
from raindrop_playground.store.engine import PURPOSES, TRAFFIC, CallRow, Engine, Selection
from raindrop_playground.store.schema import is_read_only
from raindrop_playground.store.sink import sink_for
from raindrop_playground.store.spool import Spool
from raindrop_playground.store.sqlite import Sqlite
from raindrop_playground.store.writing import Written

EVERYTHING = Filter()
MAX_REPLAYS = 1000


def open_store(db: str | os.PathLike[str] | None = None, *, prices: str | os.PathLike[str] | None = None) -> "Store":
    """A SQLite file or a `clickhouse://` URL; by default `RAINDROP_DB`, or else `.raindrop/traces.db`.

    `prices` is a file of your own prices; by default `RAINDROP_PRICES`.
    """
    if not isinstance(place := locate(db), Path):
        return Store(ClickHouse(*connect(place)), Prices(prices))
    engine = Sqlite(place)
    # A store that is locked or read-only can still be read, and any other fault shows in the first query.
    with contained("storing the spans of a killed process"), suppress(StoreError, OSError):
        engine.marker()  # This upgrades an old file, or waits for the process that is doing so.
        Spool(place).recover()
    return Store(engine, Prices(prices))


class Store:
    """An id may be a unique prefix, or `last`. Any thread may call, and there is nothing to close.

    `last` is the latest call that is no replay, unless a method is given `replays=True`.
    """

    def __init__(self, engine: Engine, prices: Prices | None = None) -> None:
        self._engine = engine
        self.prices = prices or Prices()
        self.location = engine.location
        self.writable = isinstance(engine, Sqlite) and not is_read_only(engine.path)

    def calls(self, filter: Filter = EVERYTHING, limit: int = 50, cursor: str | None = None) -> Page[Call]:
        page = finding.page(self._engine, self._select(filter), limit, cursor)
        return Page([views.call(self.prices, *each) for each in finding.situate(self._engine, page.items)], page.next)

    def every_call(self, filter: Filter = EVERYTHING) -> Iterator[Call]:
        """Oldest first, in memory that does not grow with their number."""
        return (views.call(self.prices, *each) for each in self._every_call(self._select(filter)))

    def count(self, filter: Filter = EVERYTHING) -> int:
        return sum(group.count for group in self._engine.groups(self._select(filter)))

    def call(self, id: str, *, replays: bool = False) -> CallDetail:
        row = finding.call(self._engine, id, replays=replays)
        previous = finding.previous(self._engine, row)
        this, *before = finding.situate(self._engine, [row, previous] if previous else [row])
        outcomes = self._engine.outcomes(row.trace_id, row.id).get(row.id, ())
        its_replays = self.calls(Filter(replay_of=row.id), MAX_REPLAYS).items
        record, offers = self._record(row), servers.offers(self._engine, this[1])
        return views.call_detail(self.prices, this, record, outcomes, next(iter(before), None), its_replays, offers)

    def record(self, id: str, *, replays: bool = False) -> SpanRecord:
        """A call's span, with its list and its body as they were written."""
        return self._record(finding.call(self._engine, id, replays=replays))

    def records(self, calls: Sequence[Call]) -> list[SpanRecord | None]:
        """`record` for many calls at once, which is quicker. None stands for one that has been deleted since."""
        found = self._engine.whole_spans([(call.trace_id, call.id) for call in calls]) if calls else []
        by_ids = {(f"{record.trace_id:032x}", f"{record.span_id:016x}"): record for record in found}
        return [by_ids.get((call.trace_id, call.id)) for call in calls]

    def whole_traces(self, filter: Filter = EVERYTHING) -> Iterator[list[SpanRecord]]:
        """The spans of each trace that holds a call which passes the filter, for an export. Oldest first.

        Then come the MCP listings that those traces refer to, each of which is a trace of one span.
        """
        referred: set[str] = set()
        for trace_id in dict.fromkeys(row.trace_id for row in self._engine.every_call(self._select(filter))):
            yield (records := self._with_results(trace_id))
            referred.update(id for it in records for id in str(it.attributes.get(names.MCP_LISTINGS, "")).split())
        yield from ([record] for record in (self._engine.listings(sorted(referred)) if referred else ()))

    def tool_list(self, id: str) -> list[Tool]:
        ((row, situation),) = finding.situate(self._engine, [finding.call(self._engine, id)])
        if situation.tools is None:
            raise BadQuery(f"the tools of call {row.id} are unknown ({situation.unknown})")
        return list(situation.tools.tools)

    def tool_lists(self, filter: Filter = EVERYTHING) -> list[ListInUse]:
        """Each distinct list that the calls had, the most used first."""
        selection = self._select(filter)
        groups = finding.situate(self._engine, self._engine.groups(selection))
        counts, latest = Counter[str](), {}
        for group, situation in sorted(groups, key=lambda pair: pair[0].start_ns):
            if situation.tools:
                counts[situation.tools.digest] += group.count
                latest[situation.tools.digest] = group, situation.tools
        found = []
        for digest, count in counts.most_common():
            group, tools = latest[digest]
            then = replace(selection, cohorts=[group.key], since=group.start_ns, until=group.start_ns + 1)
            for row in self._engine.calls(then, 1):
                found.append(
                    ListInUse(digest=digest, tools=[*tools.tools], calls=count, call=f"{row.trace_id}:{row.id}")
                )
        return found

    def definition(self, tool: str, filter: Filter = EVERYTHING) -> tuple[Call, Tool]:
        """The latest call that lists a tool, and the tool as it has it."""
        selection, tool = self._select(filter), encodable(tool)
        groups = finding.situate(self._engine, self._engine.groups(selection))
        holding = replace(selection, cohorts=[group.key for group, situation in groups if tool in situation.by_name])
        for row, situation in finding.situate(self._engine, self._engine.calls(holding, 1)):
            return views.call(self.prices, row, situation), situation.by_name[tool]
        raise NotFound(f"no recorded call lists a tool named {tool!r}")

    def tool_calls(self, tool: str, filter: Filter = EVERYTHING) -> Iterator[tuple[Call, ToolUse]]:
        """Each call to a tool, with its arguments and outcome, after the model call that made it. Oldest first."""
        selection, tool = self._select(filter), encodable(tool)
        # ClickHouse takes no other query while one is being read, so the calls are all read first.
        for row, situation in list(self._every_call(replace(selection, called=(*selection.called, tool)))):
            outcomes = self._engine.outcomes(row.trace_id, row.id).get(row.id, ())
            uses = views.tool_uses((row, situation), self._record(row, whole=False), outcomes)
            yield from ((views.call(self.prices, row, situation), use) for use in uses if use.name == tool)

    def diff(self, a: str, b: str) -> Diff:
        return diff(self.tool_list(a), self.tool_list(b))

    def upgrade(
        self, old: Sequence[Tool], new: Sequence[Tool], filter: Filter = EVERYTHING, progress: Progress | None = None
    ) -> Upgrade:
        """The diff of two lists, judged by use. `progress` is told how many tool calls have been checked."""
        return upgrade(self._engine, old, new, self._traffic(filter), progress)

    def traces(self, filter: Filter = EVERYTHING, limit: int = 50, cursor: str | None = None) -> Page[Trace]:
        """With a filter, the traces that hold a call which passes it."""
        page = page_of(self._engine.traces(self._select(filter), read_cursor(cursor), one_over(limit)), limit)
        calls = defaultdict[str, list[CallRow]](list)
        for row in self._engine.every_call(Selection(purposes=PURPOSES, traces=[row.id for row in page.items])):
            calls[row.trace_id].append(row)
        return Page([views.trace(self.prices, row, calls[row.id]) for row in page.items], page.next)

    def trace(self, id: str, *, replays: bool = False) -> TraceDetail:
        """The id of one of its calls will do too."""
        trace_id = finding.trace_id(self._engine, id, replays=replays)
        if not (records := self._engine.spans(trace_id, whole=False)):
            raise NotFound(f"no trace {id} in {self.location}")
        rows = list(self._engine.every_call(Selection(purposes=PURPOSES, traces=[trace_id])))
        before = finding.previous_of_each(self._engine, rows)
        situated = finding.situate(self._engine, [*rows, *before.values()])
        previous = dict(zip(before, situated[len(rows) :], strict=True))
        return views.trace_detail(
            self.prices, records, situated[: len(rows)], self._engine.outcomes(trace_id), previous
        )

    def why(
        self,
        tool: str,
        filter: Filter = EVERYTHING,
        verdict: str | None = None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Why:
        """Sort calls by what they prove about a tool. `verdict` narrows the page of calls, not the counts."""
        return why(self._engine, self.prices, encodable(tool), self._traffic(filter), verdict, limit, cursor)

    def tools(self, filter: Filter = EVERYTHING) -> Usage:
        return usage(self._engine, self.prices, self._traffic(filter))

    def cache(
        self, filter: Filter = EVERYTHING, limit: int | None = None, progress: Progress | None = None
    ) -> CacheReport:
        """The calls whose tools broke a prompt cache. `limit` narrows the list of breaks, not the sums."""
        return cache(self._engine, self.prices, self._traffic(filter), limit, progress)

    def history(self, tool: str | None = None, filter: Filter = EVERYTHING, limit: int = 10) -> History:
        """For each agent, the latest `limit` changes to its list, or to one tool in it."""
        return history(self._engine, encodable(tool) if tool else None, self._traffic(filter), limit)

    def expect(self, id: str, tools: Sequence[str] | None) -> Call:
        """Say which tools a call should have called: `[]` for none, and None to take back what was said."""
        if isinstance(tools, str) or not all(isinstance(name, str) and name for name in tools or ()):
            raise BadQuery(f"an expectation is a list of tools' names, not {tools!r}")
        local, row = self._local(), finding.call(self._engine, id)
        local.expect(row.trace_id, row.id, None if tools is None else list(dict.fromkeys(map(encodable, tools))))
        (changed,) = finding.situate(self._engine, [finding.call(self._engine, f"{row.trace_id}:{row.id}")])
        return views.call(self.prices, *changed)

    def keep_trial(self, id: str, start: datetime, summary: str, calls: str) -> None:
        """This and the next two deal in JSON text, which `raindrop_playground.trials` writes and reads."""
        self._local().keep_trial(id, nanoseconds(start), summary, calls)

    def trial_summaries(self, limit: int) -> list[str]:
        """Newest first."""
        return [summary for _, summary in self._trials("", limit)]

    def trial(self, id: str) -> tuple[str, str]:
        """Its summary and its calls."""
        fitting = self._trials("", 1) if id == "last" else self._trials(encodable(id.lower()), 20) if id else []
        whole = finding.only(self._engine, "trial", id, {each: each for each, _ in fitting})
        if found := self._local().trial(whole):
            return found
        raise NotFound(f"trial {whole} has just been deleted")

    def marker(self) -> str:
        """Cheap to poll: it differs once anything has been written."""
        return self._engine.marker()

    def write(self, records: Iterable[SpanRecord]) -> "Written":
        """Commit spans before returning. One that is there already is left as it is, and a bad one is refused alone."""
        return self._local().write(records)

    def sink(self) -> Sink:
        """A destination that writes in the background."""
        return sink_for(self._local().path)

    def prune(self, before: str | datetime, *, dry_run: bool = False) -> Pruned:
        """Delete the traces that ended before a time or an age such as `30d`, but for those with an expectation."""
        return Pruned(*self._local().prune(nanoseconds(before), dry_run=dry_run))

    def _with_results(self, trace_id: str) -> list[SpanRecord]:
        """A trace's spans. Each call gains its tools' results, since the request that carried one may be elsewhere."""
        records = self._engine.spans(trace_id)
        if any(names.TOOLS_CALLED in record.attributes for record in records):
            outcomes = self._engine.outcomes(trace_id)
            for record in records:
                if told := results.for_export(outcomes.get(f"{record.span_id:016x}", ())):
                    record.attributes[RESULTS] = told
        return records

    def _local(self) -> Sqlite:
        if not isinstance(self._engine, Sqlite):
            raise StoreError(f"{self.location} is read-only: the Collector writes it, and its TTL deletes from it")
        return self._engine

    def _trials(self, prefix: str, limit: int) -> list[tuple[str, str]]:
        return self._engine.trials(prefix, limit) if isinstance(self._engine, Sqlite) else []

    def _select(self, filter: Filter) -> Selection:
        return finding.select(self._engine, filter)

    def _traffic(self, filter: Filter) -> Selection:
        """Statistics are of real calls alone, whatever the filter says of replays."""
        return replace(self._select(filter), purposes=(TRAFFIC,))

    def _every_call(self, selection: Selection) -> Iterator[Situated]:
        groups = finding.situate(self._engine, self._engine.groups(selection))
        situations = {group.offer: situation for group, situation in groups}
        for row in self._engine.every_call(selection):
            if row.offer not in situations:  # It was written after the groups were read.
                ((_, situations[row.offer]),) = finding.situate(self._engine, [row])
            yield row, situations[row.offer]

    def _record(self, row: CallRow, *, whole: bool = True) -> SpanRecord:
        for record in self._engine.spans(row.trace_id, row.id, whole=whole):
            return record
        raise NotFound(f"call {row.id} has just been deleted")
