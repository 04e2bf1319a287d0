"""The other calls that a replay may need to know of."""

from collections.abc import Collection
from datetime import UTC, datetime

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop_playground.queries import Filter, Store
from raindrop_playground.queries.results import Call


class Recordings:
    """It remembers its answers, so make a new one for each piece of work."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._callers: dict[str, Filter] = {}
        self._called: dict[Filter, set[str]] = {}

    def answer(self, response_id: str, before: SpanRecord) -> SpanRecord | None:
        """The earlier call, to the same provider, whose response had this id."""
        until = datetime.fromtimestamp(before.start_ns / 1e9 + 0.001, UTC)
        provider = before.attributes.get(names.PROVIDER)
        found = self._store.calls(Filter(response_id=response_id, until=until, provider=provider, replays=True), 1)
        return next((self._store.record(f"{call.trace_id}:{call.id}") for call in found.items), None)

    def note(self, call: Call) -> None:
        """Keep whose call this is, which is slow to ask the store for each of many calls."""
        self._callers[f"{call.trace_id}:{call.id}"] = Filter(agent=call.agent, service=call.service)

    def ever_called(self, call: SpanRecord) -> Collection[str]:
        """The tools that any call of this call's agent called. If its agent is not known, those of its service."""
        id = f"{call.trace_id:032x}:{call.span_id:016x}"
        if id not in self._callers:
            self.note(self._store.call(id))
        if (caller := self._callers[id]) not in self._called:
            self._called[caller] = {tool.name for tool in self._store.tools(caller).tools if tool.called}
        return self._called[caller]
