"""Listening in on what the SDKs return: sessions, and streams of their events."""

import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from typing import Any

from raindrop.capture import deferred, frames
from raindrop.capture.bindings import Binding
from raindrop.guard import contained
from raindrop.tools.jsonio import Json
from raindrop_managed_agents.sessions import AnthropicSession, OpenAISession, Session

MAX_SESSIONS = 1_000

_sessions: OrderedDict[tuple[str, str], Session] = OrderedDict()
_lock = threading.Lock()


def observe(maker: str, result: Any, session_id: str | None, binding: Binding | None) -> None:
    """Take note of a session that the SDK returned, or listen in on a stream of its events."""
    if hasattr(result, "agent"):
        _session(maker, result.id).define(_data(result)["agent"])
    elif hasattr(result, "_iterator"):
        deferred.expect()
        listener, events = _Listener(maker, session_id, binding), result._iterator
        result._iterator = listener.afollow(events) if hasattr(events, "__aiter__") else listener.follow(events)


class _Listener:
    def __init__(self, maker: str, session_id: str | None, binding: Binding | None) -> None:
        self._maker, self._id, self._binding, self._frame = maker, session_id, binding, frames.current()
        self._session: Session | None = None

    def follow(self, events: Iterator[Any]) -> Iterator[Any]:
        try:
            for event in events:
                self._hear(event)
                yield event
        finally:
            self._leave()

    async def afollow(self, events: Any) -> AsyncIterator[Any]:
        try:
            async for event in events:
                self._hear(event)
                yield event
        finally:
            self._leave()
            await events.aclose()

    def _hear(self, event: Any) -> None:
        if str(getattr(event, "type", "")).endswith("delta"):
            return
        with contained("reading a hosted agent's event"):
            data = _data(event)
            if self._session is None:  # a stream that creates its session names it in the first event
                self._session = _session(self._maker, self._id or data.get("session_id") or data["session"]["id"])
                with self._session.lock:
                    self._session.binding, self._session.frame = self._binding, self._frame
                    self._session.streams += 1
            self._session.heard(data)

    def _leave(self) -> None:
        if self._session:
            deferred.run(self._session.unwatched)


def _session(maker: str, session_id: str) -> Session:
    with _lock:
        kind = AnthropicSession if maker == "anthropic" else OpenAISession
        session = _sessions[maker, session_id] = _sessions.pop((maker, session_id), kind(session_id))
        if len(_sessions) > MAX_SESSIONS:
            _sessions.popitem(last=False)
        return session


def _data(model: Any) -> Json:
    data: Json = model.to_dict(mode="json", warnings=False)
    return data
