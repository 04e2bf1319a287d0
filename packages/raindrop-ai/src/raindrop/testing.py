"""Assert on the tools that your model calls were given.

with raindrop.testing.capture() as calls:
    run_agent("Refund order 7")
assert "refund" in calls[0].tool_names
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, overload

import msgspec

from raindrop import analytics, client, snapshots
from raindrop.calls import taps
from raindrop.context import bindings, deferred, listings, scopes
from raindrop.export import queues
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import loads
from raindrop.tools.model import Tool, ToolChoice


@dataclass(frozen=True)
class ToolCall:
    """One tool that the model called. Two are equal if their names and arguments are."""

    name: str
    arguments: Any  # They are parsed, unless the model's text is not JSON.
    id: str | None = field(default=None, compare=False)
    server: bool = field(default=False, compare=False)  # The provider ran it, and `arguments` is its own record.


@dataclass(frozen=True, repr=False)
class Call:
    """One model call."""

    record: SpanRecord

    @property
    def attributes(self) -> dict[str, Any]:
        tools = self.record.tools
        return {**self.record.attributes, **({} if tools is None else {names.TOOLS: tools.documents})}

    @property
    def tools(self) -> list[Tool] | None:
        """None if the list is unknown or withheld."""
        return None if self.record.tools is None else list(self.record.tools.tools)

    @property
    def tool_names(self) -> list[str] | None:
        """None if the list is unknown or withheld, so that `"refund" not in call.tool_names` cannot pass by mistake."""
        return None if self.record.tools is None else self.record.tools.names

    @property
    def called(self) -> list[str]:
        return list(self.record.attributes.get(names.TOOLS_CALLED, ()))

    @property
    def tool_calls(self) -> list[ToolCall] | None:
        """In the order called. None if the answer is withheld, so that `== []` cannot pass by mistake."""
        attributes = self.record.attributes
        if names.OUTPUT_MESSAGES not in attributes:
            return None if self.called or attributes.get(names.WITHHELD) == "all" else []
        calls = []
        for message in loads(attributes[names.OUTPUT_MESSAGES]):
            for part in message["parts"]:
                if part["type"] == "tool_call":
                    calls.append(ToolCall(part["name"], part["arguments"], part.get("id")))
                elif part["type"] == "server_tool_call":
                    calls.append(ToolCall(part["name"], part["server_tool_call"], part.get("id"), server=True))
        return calls

    @property
    def choice(self) -> ToolChoice | None:
        text = self.record.attributes.get(names.TOOL_CHOICE)
        return None if text is None else msgspec.convert(loads(text), ToolChoice)

    @property
    def agent(self) -> str | None:
        """The name of the agent that made it, if a framework's package or the program gave one."""
        return self.record.attributes.get(names.AGENT_NAME)

    @property
    def model(self) -> str | None:
        return self.record.attributes.get(names.REQUEST_MODEL)

    @property
    def source(self) -> str | None:
        return self.record.attributes.get(names.TOOLS_SOURCE)

    def __repr__(self) -> str:
        return f"Call(model={self.model!r}, tool_names={self.tool_names}, called={self.called})"


class Calls(Sequence[Call]):
    """The model calls that have ended so far, in that order."""

    keeps_body = True

    def __init__(self) -> None:
        self._records: list[SpanRecord] = []

    @property
    def spans(self) -> list[SpanRecord]:
        """Every span of ours: runs, tasks and tools too."""
        taps.end_finished_taps()
        deferred.drain(5)
        return list(self._records)

    def clear(self) -> None:
        self._records.clear()

    def emit(self, record: SpanRecord) -> None:
        self._records.append(record)

    def flush(self, timeout: float) -> bool:
        return True

    def _calls(self) -> list[Call]:
        # The order of arrival would not do, since a stream that is left to the garbage collector arrives late.
        ended = sorted(self.spans, key=lambda span: span.end_ns)
        return [Call(record) for record in ended if record.client]

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> list[Call]: ...
    def __getitem__(self, index: int | slice) -> Call | list[Call]:
        return self._calls()[index]

    def __iter__(self) -> Iterator[Call]:
        return iter(self._calls())

    def __len__(self) -> int:
        return len(self._calls())

    # A route keeps its destinations in a set, and `__eq__` below would otherwise remove the hash.
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._calls() == list(other)

    def __repr__(self) -> str:
        return repr(self._calls())


@contextmanager
def capture(*, capture_http: bool = False) -> Iterator[Calls]:
    """Collect the model calls that start in this block, in any thread. No `init` is needed.

    Hand-written POSTs count only with `capture_http`, since a test's request to its own app may look just like one.
    """
    calls = Calls()
    undo = client.listen(calls, capture_http=capture_http)
    try:
        yield calls
    finally:
        undo()


def assert_tools_snapshot(call: Call, path: str | os.PathLike[str], *, update: bool = False) -> None:
    """Fail, with the diff, unless the call's tools are those in the file. `update` writes the file instead."""
    __tracebackhide__ = True
    if call.tools is None:
        reason = call.record.attributes.get(names.TOOLS_UNKNOWN, "withheld")
        raise AssertionError(f"the call's tools are unknown ({reason}), so there is nothing to compare")
    snapshots.compare(call.tools, Path(path), update)


def reset() -> None:
    """Undo `init()` and every `setup()`, and end what a test left open. Wrapped objects stay wrapped."""
    client.end_everything()
    queues.discard_all()  # Otherwise a later flush would wait for a collector that is gone.
    analytics.set_default(None)
    bindings.everywhere.clear()
    listings.process.listings = ()
    scopes.CURRENT.set(None)
