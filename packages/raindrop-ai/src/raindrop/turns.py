"""One turn of a conversation: a trace and, with a write key, a Raindrop event."""

import uuid
import weakref
from collections.abc import Mapping
from datetime import datetime
from time import time_ns
from typing import Any, Self

from raindrop.context import overrides, scopes
from raindrop.context.blocks import Block, outside_unfinished_turn
from raindrop.context.overrides import Declarations
from raindrop.context.routing import Recorder
from raindrop.context.scopes import CURRENT, Scope
from raindrop.events import Events
from raindrop.guard import at_fork, contained
from raindrop.records import attributes as names
from raindrop.records import credentials
from raindrop.records.association import association
from raindrop.records.offer import Rank
from raindrop.spans import ManualSpan
from raindrop.tools.jsonio import present

MAX_OPEN = 10_000
"""Past this many unfinished interactions, the oldest one's span is ended."""

_open: dict[str, "Interaction"] = {}
at_fork(after_in_child=_open.clear)  # The parent process ends these, and the child must not.


class Interaction:
    """Made by `begin()`. Model calls belong to it until `finish()`, or the end of its `with` block."""

    def __init__(self, client: Events, recorder: Recorder, event_id: str | None = None) -> None:
        self.id = event_id or str(uuid.uuid4())
        self.finished = False
        self._client = client
        self._recorder = recorder
        self._scope = Scope("workflow", recorder=recorder, identity=association(event_id=self.id))
        self._blocks: list[Block] = []
        self._previous: weakref.ref[Scope] | None = None

    def start(
        self, *, user_id: str | None, event: str, convo_id: str | None, input: str | None, tools: Declarations | None
    ) -> None:
        # Turns begun one after another are separate traces, finished or not. Only a `with` block encloses.
        previous = scopes.current()
        outer = outside_unfinished_turn(previous)
        if previous and outer is not previous:
            self._previous = weakref.ref(previous)
        self._scope = Scope(
            "workflow",
            str(event),
            parent=outer,
            recorder=self._recorder,
            override=overrides.on_request(tools, Rank.SCOPE),
            identity=association(user_id=user_id, event=event, event_name=event, event_id=self.id, convo_id=convo_id),
        ).push()
        self._scope.awaits_finish = True
        _open[self.id] = self
        if len(_open) > MAX_OPEN:
            with contained("ending the oldest interaction"):
                _open[next(iter(_open))]._close()
        span = self._scope.own_span
        properties = {"trace_id": f"{span.trace_id:032x}"} if span else None
        self.update(user_id=user_id or "unknown", event=event, convo_id=convo_id, input=input, properties=properties)

    def update(self, **fields: Any) -> None:
        """Revise the event."""
        given = present(**fields)
        for name in given.keys() & {"input", "output"}:
            if isinstance(given[name], str):  # The program may pass on an error's message, which may quote a key.
                given[name] = credentials.remove(self._scope.credentials(), given[name])
        self._scope.record(names.ENTITY_INPUT, given.get("input"))
        if self._client.event_queue and (given or self.finished):
            with contained("sending an event"):
                self._client.track_ai_partial({**given, "event_id": self.id, "is_pending": not self.finished})

    def set_input(self, text: str) -> None:
        self.update(input=text)

    def set_model(self, model: str) -> None:
        self.update(model=model)

    def set_property(self, key: str, value: object) -> None:
        self.update(properties={key: value})

    def set_properties(self, props: Mapping[str, Any]) -> None:
        self.update(properties=dict(props))

    def add_attachments(self, attachments: list[Any]) -> None:
        self.update(attachments=attachments)

    def set_tools(self, tools: Declarations | None) -> None:
        """Record `tools` on this interaction's model calls from now on; `None` goes back to what they send."""
        self._scope.override = overrides.on_request(tools, Rank.SCOPE)

    def start_span(self, kind: str, name: str, version: int | None = None) -> ManualSpan:
        return ManualSpan(kind, name, version, parent=self._innermost())

    def track_tool(
        self,
        *,
        name: str,
        input: object = None,
        output: object = None,
        duration_ms: float | None = None,
        start_time: datetime | float | None = None,
        error: BaseException | str | None = None,
        properties: Mapping[str, Any] | None = None,
        version: int | None = None,
    ) -> None:
        """Record a tool call that is already over. `start_time` is a datetime, or epoch seconds or milliseconds."""
        with contained("track_tool"):
            length_ns = int((duration_ms or 0) * 1e6)
            start_ns = time_ns() - length_ns if start_time is None else _nanoseconds(start_time)
            scope = Scope(
                "tool",
                name,
                parent=self._innermost(),
                identity=association(**(properties or {})),
                input=None if input is None else {"args": [input]},
                attributes={"traceloop.entity.duration_ms": duration_ms, names.ENTITY_VERSION: version},
                start_ns=start_ns,
            )
            scope.close(output, error, start_ns + length_ns)

    def finish(self, *, output: str | None = None, **extra: Any) -> None:
        """End the turn. Calling this again revises the event."""
        self._finish({"output": output, **extra})

    def __enter__(self) -> Self:
        self._scope.awaits_finish = False
        block = Block(self._scope)
        self._blocks.append(block)
        block.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._blocks.pop().__exit__()
        if not self.finished and not self._blocks:
            failed = isinstance(error, Exception)
            self._finish({"properties": {names.ERROR_TYPE: type(error).__name__}} if failed else {}, error)
        self._restore_previous_turn()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _finish(self, fields: dict[str, Any], error: BaseException | None = None) -> None:
        self.finished = True
        self.update(**fields)
        self._close(fields.get("output"), error)
        self._restore_previous_turn()

    def _close(self, output: object = None, error: BaseException | None = None) -> None:
        if _open.get(self.id) is self:
            _open.pop(self.id, None)
        self._scope.close(output, error)

    def _restore_previous_turn(self) -> None:
        """The turn that was current when this one began is current again, if it is still open."""
        if self.finished and CURRENT.get() is self._scope and self._previous and (previous := self._previous()):
            CURRENT.set(previous)

    def _innermost(self) -> Scope:
        """The current scope if that is inside this turn, or else the turn's own."""
        scope = scopes.current()
        return scope if scope and self._scope in scope.chain() else self._scope


def find(event_id: str | None = None) -> Interaction | None:
    """The open interaction with this id or, without one, the current one."""
    scope = scopes.current()
    return _open.get(event_id or (scope.identity.get(names.EVENT_ID, "") if scope else ""))


def end_open(client: Events | None = None) -> None:
    """End the spans of the open interactions. Their events stay pending, since another process may finish them."""
    for turn in _open.copy().values():
        if client in (None, turn._client):
            turn._close()


def _nanoseconds(moment: datetime | float) -> int:
    if isinstance(moment, datetime):
        return int(moment.timestamp() * 1e9)
    in_milliseconds = moment >= 1e11  # As seconds, that would be past the year 5000.
    return int((moment / 1000 if in_milliseconds else moment) * 1e9)
