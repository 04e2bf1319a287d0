"""What is known of each hosted session, and the spans that its events give."""

import threading
from collections import OrderedDict
from datetime import datetime
from time import time_ns

from raindrop.capture import attributes as names
from raindrop.capture import frames
from raindrop.capture.bindings import Binding
from raindrop.capture.call import ModelCall
from raindrop.capture.remote import RemoteRun
from raindrop.capture.scopes import open_run
from raindrop.formats.model import Request, Response
from raindrop.formats.parts import openai_usage, total, usage
from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json
from raindrop.tools.model import REDACTED, Offered, Tool, ToolList, Unknown

NAME = "managed-agents"
MAX_EVENT_IDS = 1_000
NOT_SEEN, CHANGED, SUBAGENT = map(Unknown, ("agent.config_not_seen", "agent.config_changed", "agent.subagent"))


class Session:
    """A subclass reads one maker's events."""

    maker: str
    catalog: Offered = NOT_SEEN

    def __init__(self, session_id: str) -> None:
        self.id, self.name, self.model = session_id, "agent", None
        self.binding: Binding | None = None
        self.frame: frames.Frame | None = None
        self.streams = 0
        self.lock = threading.RLock()
        self.run: RemoteRun | None = None
        self.output: str | None = None
        self.failure: str | None = None
        self._calls: dict[str, tuple[ModelCall, Response]] = {}
        self._seen: OrderedDict[str, None] = OrderedDict()

    def fetched(self, session: Json) -> None:
        with self.lock:
            self.define(session.get("agent") or {})

    def define(self, agent: Json) -> None:
        """A definition that cannot be read leaves the list unknown, never as it was."""
        self.catalog, self.name, model = NOT_SEEN, agent.get("name") or self.name, agent.get("model")
        self.model = model.get("id") if isinstance(model, dict) else model
        if isinstance(agent.get("tools"), list):
            self.catalog = ToolList(self.offered(agent["tools"]))

    def offered(self, entries: list[Json]) -> list[Tool]:
        raise NotImplementedError

    def read(self, kind: str, event: Json) -> None:
        raise NotImplementedError

    def heard(self, event: Json) -> None:
        """Two streams on one session, such as a tool runner's and the program's, tell of each event twice."""
        event_id = event.get("event_id") or event.get("id")
        with self.lock:
            if event_id not in self._seen:
                if event_id:
                    self._seen[event_id] = None
                if len(self._seen) > MAX_EVENT_IDS:
                    self._seen.popitem(last=False)
                self.read(event["type"], event)

    def running(self, prompt: object = None) -> RemoteRun:
        if self.run is None:
            scope = open_run(NAME, self.name, self.binding, input=prompt, session_id=self.id, parent=self.frame)
            self.run, self.output, self.failure = RemoteRun(NAME, scope), None, None
        return self.run

    def start_call(self, key: str, unknown: Unknown | None = None) -> None:
        if call := self.running().start_call(self.maker):
            tools, model = (unknown, None) if unknown else (self.catalog, self.model)
            call.request = Request(
                tools=tools, model=model, source=None if isinstance(tools, Unknown) else "agent.config"
            )
            answer = {"role": "assistant", "parts": [], "finish_reason": ""}
            self._calls[key] = call, Response(messages=[answer], complete=False)

    def response(self, key: str) -> Response:
        return self._calls[key][1] if key in self._calls else Response(messages=[{"parts": []}])

    def said(self, key: str, content: list[Json]) -> str:
        self.response(key).messages[0]["parts"].append({"type": "text", "content": (text := _text(content))})
        return text

    def called(self, key: str, call_id: str, name: str, arguments: object) -> None:
        part = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
        self.response(key).messages[0]["parts"].append(part)
        self.running().start_tool(call_id, name, arguments)

    def end_call(self, key: str, end_ns: int | None = None) -> None:
        if pending := self._calls.pop(key, None):
            pending[0].end(pending[1], end_ns=end_ns)

    def end_run(self) -> None:
        for key in list(self._calls):
            self.end_call(key)
        if self.run:
            self.run.end(self.output, self.failure)
            self.run = None

    def unwatched(self) -> None:
        with self.lock:
            self.streams -= 1
            if not self.streams:
                self.end_run()
                self.frame = None


class AnthropicSession(Session):
    """A model span for each request of the primary thread. Its answer may be told before or after its end."""

    maker = "anthropic"
    _endings: tuple[str, ...] = ("session.status_idle", "session.status_terminated")
    _request = ""  # the id of the latest
    _changed_at: datetime | None = None

    def __init__(self, session_id: str) -> None:
        super().__init__(session_id)
        self._ended: dict[str, int] = {}

    def fetched(self, session: Json) -> None:
        """A stream may still hold unread requests that were made under the definition before this one."""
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
            self.running(_text(event["content"]))
        elif kind == "span.model_request_start":
            for key in list(self._ended):
                self.end_call(key)
            self._request, at = event["id"], _time(event.get("processed_at"))
            self.start_call(self._request, CHANGED if at and self._changed_at and at < self._changed_at else None)
        elif kind == "span.model_request_end":
            self._request, counts = event["model_request_start_id"], event.get("model_usage") or {}
            cached, stored = counts.get("cache_read_input_tokens"), counts.get("cache_creation_input_tokens")
            sent, response = total(counts.get("input_tokens"), cached, stored), self.response(self._request)
            response.usage = usage(sent, counts.get("output_tokens"), cached, stored)
            response.complete, response.error = True, ("error", "") if event.get("is_error") else None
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
            if reason != "requires_action":  # which waits for the result of one of the program's own tools
                self.end_run()

    def end_call(self, key: str, end_ns: int | None = None) -> None:
        super().end_call(key, self._ended.pop(key, None))


class AnthropicThread(AnthropicSession):
    """A sub-agent has a stream and a definition of its own."""

    catalog: Offered = SUBAGENT
    _endings = ("session.thread_status_idle", "session.thread_status_terminated")


class OpenAISession(Session):
    """A model span for each turn: OpenAI does not report the requests inside one."""

    maker = "openai"
    _delegated = False  # a sub-agent has had a turn in this run

    def define(self, agent: Json) -> None:
        """New tools reach the next request of a turn that is under way, so that turn had no one list."""
        super().define(agent)
        for call, _ in self._calls.values():
            if call.request.source and call.request.tools != self.catalog:
                call.request = Request(tools=CHANGED, model=call.request.model)

    def offered(self, entries: list[Json]) -> list[Tool]:
        enabled = [each for each in entries if each.get("enabled") is not False and each.get("mode") != "disabled"]
        return dialect("openai-responses").read_tools(list(map(_without_secrets, enabled)))

    def read(self, kind: str, event: Json) -> None:
        step, item = kind.removeprefix("agent.session."), event.get("item") or {}
        turn_id = event.get("turn_id") or item.get("turn_id") or ""
        if agent := (event.get("session") or {}).get("agent"):
            self.define(agent)
        if step == "turn.created":
            subagent = bool(event["turn"].get("subagent_id"))
            self._delegated = subagent or (self._delegated and self.run is not None)
            self.start_call(turn_id, SUBAGENT if subagent else None)
        elif step == "turn.item.done":
            self._done(turn_id, item)
        elif step == "turn.item.added" and item["type"] == "function_call_output" and self.run:
            self.run.end_tool(item["call_id"], item.get("output"), item.get("error"))
        elif step == "turn.item.added" and item.get("role") == "user" and not self._is_subagent(turn_id):
            self._asked(_text(item["content"]))
        elif step in ("turn.completed", "turn.failed", "turn.cancelled"):
            self._end_turn(turn_id, step, event)
        elif step == "error":
            self.failure = event["error"].get("message") or "error"
        elif step in ("failed", "expired"):
            self.failure = event["session"].get("error") or step
            self.end_run()

    def _is_subagent(self, turn_id: str) -> bool:
        return turn_id in self._calls and self._calls[turn_id][0].request.tools is SUBAGENT

    def _asked(self, prompt: str) -> None:
        """The prompt may be told after its turn has begun."""
        scope = self.running(prompt).scope
        if names.ENTITY_INPUT not in scope.attributes:
            scope.record(names.ENTITY_INPUT, prompt)
        if scope.reporter and scope.summary:
            scope.summary.input = scope.summary.input or prompt

    def _done(self, turn_id: str, item: Json) -> None:
        if item["type"] == "message" and item.get("role") == "assistant":
            self.running()
            text = self.said(turn_id, item["content"])
            self.output = self.output if self._is_subagent(turn_id) else text
        elif item["type"].endswith(("_call", "command_execution")):
            call_id = item.get("call_id") or item["id"]
            arguments = next((item[key] for key in ("arguments", "command", "action", "content") if key in item), None)
            self.called(turn_id, call_id, item.get("name") or item["type"].removesuffix("_call"), arguments)
            if item["type"] != "function_call":  # a hosted tool has run by now
                failure = str(item.get("error") or "error") if item.get("status") == "failed" else None
                self.running().end_tool(call_id, item.get("output"), failure)

    def _end_turn(self, turn_id: str, step: str, event: Json) -> None:
        turn, response = event["turn"], self.response(turn_id)
        # The event counts the root agent alone. A root turn's own count includes its sub-agents' turns.
        if turn.get("subagent_id"):
            counts = turn.get("usage")
        else:
            counts = event.get("usage") or (None if self._delegated else turn.get("usage"))
        response.usage = openai_usage(counts or {}, "input_tokens", "output_tokens")
        response.complete, error = step == "turn.completed", turn.get("error") or {}
        if step == "turn.failed":
            response.error = error.get("code") or "error", error.get("message") or ""
        if not turn.get("subagent_id"):
            self.failure = response.error and (response.error[1] or "error")
        self.end_call(turn_id)
        if not self._calls:  # a sub-agent may outlast the turn that started it, and the next turn may be queued
            self.end_run()


def _without_secrets(entry: Json) -> Json:
    """An MCP server's command line and metadata can hold a key under any name."""
    if args := (entry.get("transport") or {}).get("args"):
        entry = entry | {"transport": entry["transport"] | {"args": [REDACTED] * len(args)}}
    if metadata := entry.get("request_metadata"):
        entry = entry | {"request_metadata": dict.fromkeys(metadata, REDACTED)}
    return entry


def _text(content: list[Json]) -> str:
    return "".join(block.get("text") or "" for block in content)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
