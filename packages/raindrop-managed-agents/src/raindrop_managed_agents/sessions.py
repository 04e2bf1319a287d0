"""What is known of each hosted session, and the spans that its events give."""

import threading
from collections import OrderedDict
from time import time_ns

from raindrop.capture import attributes as names
from raindrop.capture import frames
from raindrop.capture.bindings import Binding
from raindrop.capture.call import ModelCall
from raindrop.capture.remote import RemoteRun
from raindrop.capture.scopes import open_run
from raindrop.formats.model import Request, Response
from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ToolList, Unknown

NAME = "managed-agents"
MAX_EVENT_IDS = 1_000


class Session:
    """A subclass reads one maker's events."""

    maker: str

    def __init__(self, session_id: str) -> None:
        self.id, self.name, self.model = session_id, "agent", None
        self.catalog: ToolList | None = None
        self.binding: Binding | None = None
        self.frame: frames.Frame | None = None
        self.streams = 0
        self.lock = threading.RLock()
        self.run: RemoteRun | None = None
        self.output: str | None = None
        self._calls: dict[str, tuple[ModelCall, Response]] = {}
        self._seen: OrderedDict[str, None] = OrderedDict()

    def define(self, agent: Json) -> None:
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
            self.run, self.output = RemoteRun(NAME, scope), None
        return self.run

    def start_call(self, key: str, *, subagent: bool = False) -> None:
        if call := self.running().start_call(self.maker):
            if self.catalog and not subagent:
                call.request = Request(tools=self.catalog, source="agent.config", model=self.model)
            else:
                call.request = Request(tools=Unknown("agent.subagent" if subagent else "agent.config_not_seen"))
            answer = {"role": "assistant", "parts": [], "finish_reason": ""}
            self._calls[key] = call, Response(messages=[answer], complete=False)

    def response(self, key: str) -> Response:
        return self._calls[key][1] if key in self._calls else Response(messages=[{"parts": []}])

    def said(self, key: str, content: list[Json]) -> None:
        self.output = "".join(block.get("text", "") for block in content)
        self.response(key).messages[0]["parts"].append({"type": "text", "content": self.output})

    def called(self, key: str, call_id: str, name: str, arguments: object) -> None:
        part = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
        self.response(key).messages[0]["parts"].append(part)
        self.running().start_tool(call_id, name, arguments)

    def end_call(self, key: str, end_ns: int | None = None) -> None:
        if pending := self._calls.pop(key, None):
            pending[0].end(pending[1], end_ns=end_ns)

    def end_run(self, failure: str | None = None) -> None:
        for key in list(self._calls):
            self.end_call(key)
        if self.run:
            self.run.end(self.output, failure)
            self.run = None

    def unwatched(self) -> None:
        with self.lock:
            self.streams -= 1
            if not self.streams:
                self.end_run()
                self.frame = None


class AnthropicSession(Session):
    """A model span for each request that the session reports. Its answer may be told before or after its end."""

    maker = "anthropic"
    _end_ns: int | None = None
    _failure: str | None = None

    def define(self, agent: Json) -> None:
        self.name, self.model = agent.get("name") or self.name, agent["model"]["id"]
        self.catalog = ToolList(dialect("anthropic").read_tools(agent["tools"]))

    def read(self, kind: str, event: Json) -> None:
        if kind == "session.updated" and event.get("agent"):
            self.define(event["agent"])
        elif kind == "user.message":
            self.running("".join(block.get("text", "") for block in event["content"]))
        elif kind == "span.model_request_start":
            self.end_call("")
            self.start_call("")
        elif kind == "span.model_request_end":
            usage, response = event["model_usage"], self.response("")
            cached, written = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
            response.usage = _usage(usage["input_tokens"] + cached + written, usage["output_tokens"], cached)
            response.complete, response.error = True, ("error", "") if event.get("is_error") else None
            self._end_ns = time_ns()
        elif kind == "agent.message":
            self.said("", event["content"])
        elif kind.endswith("tool_use") and not event.get("session_thread_id"):
            self.called("", event["id"], event["name"], event["input"])
        elif kind.endswith("tool_result") and self.run:
            call_id = next(value for key, value in event.items() if key.endswith("tool_use_id"))
            result = event.get("content")
            self.run.end_tool(call_id, result, str(result) if event.get("is_error") else None)
        elif kind == "session.error":
            self._failure = event["error"].get("message") or "error"
        elif kind in ("session.status_idle", "session.status_terminated"):
            reason = (event.get("stop_reason") or {}).get("type")
            self.end_call("")
            if reason != "requires_action":  # which waits for the result of one of the program's own tools
                self.end_run(None if reason == "end_turn" else self._failure)
                self._failure = None

    def end_call(self, key: str, end_ns: int | None = None) -> None:
        super().end_call(key, self._end_ns)
        self._end_ns = None


class OpenAISession(Session):
    """A model span for each turn: OpenAI does not report the requests inside one."""

    maker = "openai"

    def define(self, agent: Json) -> None:
        self.name, self.model = agent.get("name") or self.name, agent["model"]
        self.catalog = ToolList(dialect("openai-responses").read_tools(agent["tools"]))

    def read(self, kind: str, event: Json) -> None:
        step, turn_id = kind.removeprefix("agent.session."), event.get("turn_id") or ""
        if "session" in event:
            self.define(event["session"]["agent"])
        if step == "turn.created":
            self.start_call(turn_id, subagent=bool(event["turn"].get("subagent_id")))
        elif step == "turn.item.done":
            self._item(turn_id, event["item"])
        elif step == "turn.item.added" and event["item"]["type"] == "function_call_output" and self.run:
            self.run.end_tool(event["item"]["call_id"], event["item"].get("output"), event["item"].get("error"))
        elif step in ("turn.completed", "turn.failed", "turn.cancelled"):
            turn, response = event["turn"], self.response(turn_id)
            if usage := event.get("usage") or turn.get("usage"):
                cached = (usage.get("input_tokens_details") or {}).get("cached_tokens", 0)
                response.usage = _usage(usage["input_tokens"], usage["output_tokens"], cached)
            error = turn.get("error") or {}
            response.complete = step == "turn.completed"
            response.error = (error.get("code", "error"), error.get("message", "")) if step == "turn.failed" else None
            self.end_call(turn_id)
            if not turn.get("subagent_id"):
                self.end_run(response.error and (response.error[1] or "error"))

    def _item(self, turn_id: str, item: Json) -> None:
        if item["type"] == "message" and item.get("role") == "assistant":
            self.said(turn_id, item["content"])
        elif item["type"].endswith("_call"):
            call_id = item.get("call_id") or item["id"]
            self.called(turn_id, call_id, item.get("name") or item["type"].removesuffix("_call"), item.get("arguments"))
            if item["type"] != "function_call":  # a hosted tool has run by now
                failure = str(item.get("error") or "error") if item.get("status") == "failed" else None
                self.running().end_tool(call_id, item.get("output"), failure)


def _usage(read: int, written: int, cached: int) -> dict[str, int]:
    return {names.INPUT_TOKENS: read, names.OUTPUT_TOKENS: written, "gen_ai.usage.cache_read.input_tokens": cached}
