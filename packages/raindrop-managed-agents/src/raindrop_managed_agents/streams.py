"""Listening in on what the SDKs return: sessions, and streams of their events."""

import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from raindrop.capture import scopes
from raindrop.capture.bindings import Binding
from raindrop.capture.scopes import end_safely
from raindrop.guard import contained
from raindrop.sdks import posts
from raindrop.tools.jsonio import Json, loads
from raindrop_managed_agents.anthropic import AnthropicSession, AnthropicThread
from raindrop_managed_agents.openai import OpenAISession
from raindrop_managed_agents.sessions import Session

MAX_SESSIONS = 1_000
MAX_CATALOG_BYTES = 8 << 20  # This is measured as JSON, over all sessions together.

_sessions: OrderedDict[tuple[str, str], Session] = OrderedDict()
_lock = threading.Lock()


def observe(maker: str, method: str, result: Any, key: str | None, binding: Binding | None) -> None:
    """Take note of a session or thread that the SDK returned, or listen in on a stream of its events."""
    if hasattr(result, "_iterator"):
        # The session's own stream tells of its primary thread, so follow only a thread that is known to be a child.
        if method != "thread" or (maker, key) in _sessions:
            listener = _Listener(maker, key, binding)
            events = result._iterator
            result._iterator = listener.afollow(events) if hasattr(events, "__aiter__") else listener.follow(events)
            result._raindrop_listener = listener
    elif data := _snapshot(result):
        if method != "thread":
            _session(maker, data["id"]).fetched(data)
        elif data.get("parent_thread_id"):
            _session(maker, data["id"], data["session_id"]).fetched(data)
    elif method == "update" and key:
        _session(maker, key).fetched({})


def _snapshot(result: Any) -> Json | None:
    """A returned session as data; None if its body is the program's to read, as under `with_streaming_response`."""
    if hasattr(result, "to_dict"):
        return _data(result)
    with suppress(AttributeError, ValueError):
        return dict(loads(posts.content_of(result.http_response) or b""))
    return None


class _Listener:
    def __init__(self, maker: str, session_id: str | None, binding: Binding | None) -> None:
        self._maker = maker
        self._id = session_id
        self._binding = binding
        self._scope = scopes.current()
        self._session: Session | None = None

    def follow(self, events: Iterator[Any]) -> Iterator[Any]:
        try:
            for event in events:
                self._hear(event)
                yield event
        finally:
            self.leave()

    async def afollow(self, events: Any) -> AsyncIterator[Any]:
        try:
            async for event in events:
                self._hear(event)
                yield event
        finally:
            self.leave()
            await events.aclose()

    def _hear(self, event: Any) -> None:
        if str(getattr(event, "type", "")).endswith("delta"):
            return
        with contained("reading a hosted agent's event"):
            data = _data(event)
            session = self._session
            if session is None:  # A stream that creates its session names it in the first event.
                session = _session(self._maker, self._id or data.get("session_id") or data["session"]["id"])
                with session.lock:
                    self._session = session
                    session.binding = self._binding
                    session.scope = self._scope
                    session.streams += 1
            if data["type"] == "session.thread_created":
                thread = _session(self._maker, data["session_thread_id"], session.id)
                thread.name = data.get("agent_name") or thread.name
            session.heard(data)

    def leave(self) -> None:
        session = self._session
        self._session = None
        if session:
            end_safely(session.unwatched)


def _session(maker: str, key: str, parent_id: str | None = None) -> Session:
    """Find or make a session, and forget the least recently used ones if there are too many.

    `key` is a session's id, or with `parent_id` the id of one of that session's child threads.
    """
    with _lock:
        if parent_id:
            kind: type[Session] = AnthropicThread
        elif maker == "anthropic":
            kind = AnthropicSession
        else:
            kind = OpenAISession
        session = _sessions.pop((maker, key), kind(parent_id or key))
        _sessions[maker, key] = session  # Putting it back at the end marks it as the most recently used.
        held = sum(each.catalog_bytes for each in _sessions.values())
        while len(_sessions) > MAX_SESSIONS or (held > MAX_CATALOG_BYTES and len(_sessions) > 1):
            held -= _sessions.popitem(last=False)[1].catalog_bytes
        return session


def _data(model: Any) -> Json:
    data: Json = model.to_dict(mode="json", warnings=False)
    return data
