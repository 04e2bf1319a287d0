"""What an engine must answer, and the SQL that both engines share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.model import ToolList
from raindrop_playground.store import RUN_ID

Position = tuple[int, str]  # a start time and an id: the order of every listing

LABELS = {
    "provider": names.PROVIDER,
    "model": names.REQUEST_MODEL,
    "user": names.USER,
    "conversation": names.CONVERSATION,
    "event": names.EVENT,
    "run": RUN_ID,
    "replay_of": names.REPLAY_OF,
    "outcome": names.OUTCOME,
    "response_id": names.RESPONSE_ID,
}
"""The columns of a call that are copies of an attribute."""

ABOUT_OFFER = {
    "capture": names.TOOLS_CAPTURE,
    "source": names.TOOLS_SOURCE,
    "unknown": names.TOOLS_UNKNOWN,
    "withheld": names.WITHHELD,
    "choice": names.TOOL_CHOICE,
}


class Offer(msgspec.Struct, frozen=True):
    """All that a verdict depends on besides what was called, so that calls can be judged in groups."""

    digest: str | None  # None if the span has no list
    capture: str | None
    source: str | None
    unknown: str | None
    withheld: str | None
    choice: str | None
    answered: bool  # a whole answer came


class CallRow(msgspec.Struct, frozen=True):
    id: str
    trace_id: str
    start_ns: int
    end_ns: int
    error: str | None
    called: str | None  # a JSON array
    input_tokens: int | None
    output_tokens: int | None
    provider: str | None
    model: str | None
    user: str | None
    conversation: str | None
    event: str | None
    run: str | None
    replay_of: str | None
    outcome: str | None
    response_id: str | None
    offer: Offer


class Group(msgspec.Struct, frozen=True):
    """Calls with the same offer."""

    key: int  # the engine's own name for the offer
    count: int
    called: int  # how many of them called the tool that was asked about
    start_ns: int  # of one of them
    offer: Offer


class TraceRow(msgspec.Struct, frozen=True):
    id: str
    name: str
    start_ns: int
    end_ns: int
    spans: int
    failed: bool


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """Which calls. Every condition that is set must hold."""

    equal: Mapping[str, str] = {}  # by column
    since: int | None = None
    until: int | None = None
    replays: bool = True
    traces: Sequence[str] | None = None
    called: Sequence[str] = ()
    concerning: tuple[str, Sequence[int]] | None = None  # called this tool, or had one of these offers
    passed_over: tuple[str, Sequence[int]] | None = None  # had one of these offers, and did not call this tool
    before: Position | None = None


Parameters = dict[str, Any]
CALL_COLUMNS = ", ".join(CallRow.__struct_fields__[:-1])
OFFER_COLUMNS = ", ".join(Offer.__struct_fields__)


class Engine(ABC):
    """Each engine presents a relation `calls`, with the columns of `CallRow` and `Offer`, and the offer's key."""

    location: str

    def calls(self, selection: Selection, limit: int | None) -> list[CallRow]:
        """Newest first."""
        order = "start_ns DESC, id DESC" + ("" if limit is None else f" LIMIT {limit:d}")
        return list(self._call_rows(selection, order))

    def every_call(self, selection: Selection) -> Iterator[CallRow]:
        """Oldest first, as they are read."""
        return self._call_rows(selection, "start_ns, id")

    def _call_rows(self, selection: Selection, order: str) -> Iterator[CallRow]:
        values: Parameters = {}
        query = f"SELECT {CALL_COLUMNS}, {OFFER_COLUMNS} FROM {self._calls(selection, values)} ORDER BY {order}"
        split = -len(Offer.__struct_fields__)
        return (CallRow(*row[:split], Offer(*row[split:])) for row in self._rows(query, values))  # type: ignore[call-arg]

    def groups(self, selection: Selection, tool: str | None = None) -> list[Group]:
        values: Parameters = {}
        called = "0" if tool is None else f"sum({self._called(tool, values)})"
        rows = self._rows(
            f"SELECT offer, count(*), {called}, max(start_ns), {self._each_offer} "
            f"FROM {self._calls(selection, values)} GROUP BY offer",
            values,
        )
        return [Group(row[0], row[1], row[2], row[3], Offer(*row[4:])) for row in rows]

    def _where(self, selection: Selection, values: Parameters) -> str:
        def bind(value: str | int) -> str:
            return self._bind(value, values)

        terms = [f"{column} = {bind(value)}" for column, value in selection.equal.items()]
        if selection.since is not None:
            terms.append(f"start_ns >= {bind(selection.since)}")
        if selection.until is not None:
            terms.append(f"start_ns < {bind(selection.until)}")
        if not selection.replays:
            terms.append("replay_of IS NULL")
        if selection.traces is not None:
            terms.append(self._among("trace_id", selection.traces, values))
        terms += [self._called(tool, values) for tool in selection.called]
        if selection.concerning:
            tool, offers = selection.concerning
            terms.append(f"({self._among('offer', offers, values)} OR {self._called(tool, values)})")
        if selection.passed_over:
            tool, offers = selection.passed_over
            terms.append(f"{self._among('offer', offers, values)} AND NOT {self._called(tool, values)}")
        if selection.before:
            terms.append(self._before(selection.before, values))
        return " AND ".join(terms) or "1"

    def _before(self, position: Position | None, values: Parameters) -> str:
        if position is None:
            return "1"
        return f"(start_ns, id) < ({self._bind(position[0], values)}, {self._bind(position[1], values)})"

    @abstractmethod
    def uses(self, selection: Selection) -> Iterable[tuple[int, str, str, int]]:
        """Tool calls counted by offer key, name and `ToolCall.status`. A combination may come more than once."""

    @abstractmethod
    def lists(self, seen: Mapping[str, int]) -> dict[str, ToolList]:
        """The lists with these digests, less any that is cut. Each comes with the start of a call that had it."""

    @abstractmethod
    def traces(self, selection: Selection | None, before: Position | None, limit: int) -> list[TraceRow]:
        """Newest first: all traces, or those with a selected call."""

    @abstractmethod
    def spans(self, trace_id: str, span_id: str | None = None) -> list[SpanRecord]:
        """A trace's spans without lists and bodies, or one of them whole."""

    @abstractmethod
    def call_ids(self, prefix: str) -> list[tuple[str, str]]:
        """The trace id and id of a few calls whose ids begin so."""

    @abstractmethod
    def trace_ids(self, prefix: str) -> list[str]:
        """A few trace ids that begin so."""

    @abstractmethod
    def marker(self) -> str:
        """Cheap to get, and different after a write."""

    _each_offer = OFFER_COLUMNS  # those columns, in a query that groups by the offer's key

    @abstractmethod
    def _rows(self, query: str, values: Parameters) -> Iterator[Sequence[Any]]: ...

    @abstractmethod
    def _calls(self, selection: Selection, values: Parameters) -> str:
        """What follows FROM to give the selected calls."""

    @abstractmethod
    def _bind(self, value: str | int, values: Parameters) -> str:
        """Add a parameter, and return its placeholder."""

    @abstractmethod
    def _among(self, column: str, choices: Sequence[str] | Sequence[int], values: Parameters) -> str: ...

    @abstractmethod
    def _called(self, tool: str, values: Parameters) -> str: ...
