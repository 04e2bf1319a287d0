"""The events of Anthropic's sessions and their threads."""

from datetime import datetime
from time import time_ns

from raindrop.capture.models import Offered, Tool, ToolList, described, dialect
from raindrop.tools.jsonio import Json
from raindrop_managed_agents.sessions import CHANGED, SUBAGENT, Session, text_of


class AnthropicSession(Session):
    """Makes a model span for each request of the primary thread. Its answer may be reported before or after its end."""

    maker = "anthropic"
    _endings: tuple[str, ...] = ("session.status_idle", "session.status_terminated")
    _request = ""  # This is the id of the latest request.
    _changed_at: datetime | None = None

    def __init__(self, session_id: str) -> None:
        super().__init__(session_id)
        self._ended: dict[str, int] = {}

    def fetched(self, session: Json) -> None:
        """Also note when the tools changed, since a stream may hold unread requests made under the old ones."""
        with self.lock:
            before = self.catalog
            super().fetched(session)
            if isinstance(before, ToolList) and self.catalog != before:
                self._changed_at = _time(session.get("updated_at"))

    def offered(self, entries: list[Json]) -> list[Tool]:
        def enabled(entry: Json) -> bool:
            configs = [entry.get("default_config") or {}, *(entry.get("configs") or ())]
            return any(config.get("enabled") is not False for config in configs)

        return dialect("anthropic").read_tools(list(filter(enabled, entries)))

    def read(self, kind: str, event: Json) -> None:
        if kind == "session.updated" and event.get("agent") and not isinstance(self, AnthropicThread):
            self.define(event["agent"])
        elif kind == "user.message":
            self.running(text_of(event["content"]))
        elif kind == "span.model_request_start":
            for key in list(self._ended):
                self.end_call(key)
            self._request = event["id"]
            at = _time(event.get("processed_at"))
            self.start_call(self._request, CHANGED if at and self._changed_at and at < self._changed_at else None)
        elif kind == "span.model_request_end":
            self._request = event["model_request_start_id"]
            response = self.response(self._request)
            response.usage = _usage(event.get("model_usage") or {})
            response.complete = True
            response.error = ("error", "") if event.get("is_error") else None
            self._ended[self._request] = time_ns()
        elif kind == "agent.message":
            self.running()
            self.output = self.said(self._request, event["content"])
        elif kind.endswith("tool_use") and not event.get("session_thread_id"):
            self.called(self._request, event["id"], event["name"], event["input"])
        elif kind.endswith("tool_result") and self.run:
            call_id = next(value for key, value in event.items() if key.endswith("tool_use_id"))
            result = event.get("content")
            self.run.end_tool(call_id, result, str(result) if event.get("is_error") else None)
        elif kind == "session.error" and (event["error"].get("retry_status") or {}).get("type") != "retrying":
            self.failure = event["error"].get("message") or "error"
        elif kind in self._endings:
            reason = (event.get("stop_reason") or {}).get("type")
            self.failure = None if reason == "end_turn" else self.failure
            self.end_call(self._request)
            # With that reason, the session only waits for the result of one of the program's own tools.
            if reason != "requires_action":
                self.end_run()

    def end_call(self, key: str, end_ns: int | None = None) -> None:
        super().end_call(key, self._ended.pop(key, None))


class AnthropicThread(AnthropicSession):
    """A sub-agent has a stream and a definition of its own."""

    catalog: Offered = SUBAGENT
    _endings = ("session.thread_status_idle", "session.thread_status_terminated")


def _usage(usage: Json) -> dict[str, int]:
    """Read a session's token counts, which have the shape of a Messages response's."""
    return described("anthropic", None, {}, {"type": "message", "content": [], "usage": usage})[1].usage


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
