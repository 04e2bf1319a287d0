"""The other calls that a replay may need to know of, from a store or from a file that was exported."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Protocol

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop_playground.queries import Filter, Store


class Recordings(Protocol):
    def answer(self, response_id: str, before: SpanRecord) -> SpanRecord | None:
        """The earlier call, to the same provider, whose response had this id."""

    def ever_called(self, call: SpanRecord) -> Collection[str]:
        """The tools that any call of this call's agent called. If its agent is not known, those of every call."""


class InStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._called: dict[str | None, set[str]] = {}

    def answer(self, response_id: str, before: SpanRecord) -> SpanRecord | None:
        until = datetime.fromtimestamp(before.start_ns / 1e9 + 0.001, UTC)
        provider = before.attributes.get(names.PROVIDER)
        found = self._store.calls(Filter(response_id=response_id, until=until, provider=provider, replays=True), 1)
        return next((self._store.record(f"{call.trace_id}:{call.id}") for call in found.items), None)

    def ever_called(self, call: SpanRecord) -> Collection[str]:
        agent = None
        if agent not in self._called:
            self._called[agent] = {tool.name for tool in self._store.tools(Filter()).tools if tool.called}
        return self._called[agent]


class InMemory:
    def __init__(self, records: Iterable[SpanRecord]) -> None:
        self._answers: dict[tuple[str | None, str], SpanRecord] = {}
        self._called: defaultdict[str | None, set[str]] = defaultdict(set)
        for record in records:
            attributes = record.attributes
            if response_id := attributes.get(names.RESPONSE_ID):
                self._answers[attributes.get(names.PROVIDER), response_id] = record
            if names.REPLAY_OF not in attributes:
                for agent in {None, attributes.get(names.AGENT_NAME)}:
                    self._called[agent].update(attributes.get(names.TOOLS_CALLED, ()))

    def answer(self, response_id: str, before: SpanRecord) -> SpanRecord | None:
        return self._answers.get((before.attributes.get(names.PROVIDER), response_id))

    def ever_called(self, call: SpanRecord) -> Collection[str]:
        return self._called[call.attributes.get(names.AGENT_NAME)]
