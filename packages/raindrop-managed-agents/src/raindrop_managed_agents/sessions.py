"""What is known of each hosted session, and the spans that its events give."""

import threading
from collections import OrderedDict

from raindrop.capture.bindings import Binding
from raindrop.capture.models import ModelCall, Offered, Request, Response, Tool, ToolList, Unknown
from raindrop.capture.remote import RemoteRun
from raindrop.capture.scopes import Scope, open_run
from raindrop.tools.jsonio import Json

NAME = "managed-agents"
MAX_EVENT_IDS = 1_000
NOT_SEEN = Unknown("agent.config_not_seen")
CHANGED = Unknown("agent.config_changed")
SUBAGENT = Unknown("agent.subagent")


class Session:
    """What we know of one hosted session. A subclass reads the events of one provider, its `maker`."""

    maker: str
    catalog: Offered = NOT_SEEN

    def __init__(self, session_id: str) -> None:
        self.id = session_id
        self.name = "agent"
        self.model = None
        self.binding: Binding | None = None
        self.scope: Scope | None = None
        self.streams = 0
        self.lock = threading.RLock()
        self.run: RemoteRun | None = None
        self.output: str | None = None
        self.failure: str | None = None
        self._calls: dict[str, tuple[ModelCall, Response]] = {}
        self._seen: OrderedDict[str, None] = OrderedDict()

    @property
    def catalog_bytes(self) -> int:
        return self.catalog.size if isinstance(self.catalog, ToolList) else 0

    def fetched(self, session: Json) -> None:
        """Called with the session as the SDK has returned it."""
        with self.lock:
            self.define(session.get("agent") or {})

    def define(self, agent: Json) -> None:
        """Take in the agent's definition. One that cannot be read leaves the list unknown, and not as it was before."""
        self.catalog = NOT_SEEN
        self.name = agent.get("name") or self.name
        model = agent.get("model")
        self.model = model.get("id") if isinstance(model, dict) else model
        if isinstance(agent.get("tools"), list):
            self.catalog = ToolList(self.offered(agent["tools"]))

    def offered(self, entries: list[Json]) -> list[Tool]:
        """The tools among a definition's entries that are switched on."""
        raise NotImplementedError

    def read(self, kind: str, event: Json) -> None:
        raise NotImplementedError

    def heard(self, event: Json) -> None:
        """Read an event unless it has been seen, since a tool runner and the program may both stream a session."""
        event_id = event.get("event_id") or event.get("id")
        with self.lock:
            if event_id not in self._seen:
                if event_id:
                    self._seen[event_id] = None
                if len(self._seen) > MAX_EVENT_IDS:
                    self._seen.popitem(last=False)
                self.read(event["type"], event)

    def running(self, prompt: object = None) -> RemoteRun:
        """The run under way, which is begun now if there is none."""
        if self.run is None:
            scope = open_run(NAME, self.name, self.binding, input=prompt, session_id=self.id, parent=self.scope)
            self.run = RemoteRun(NAME, scope)
            self.output = None
            self.failure = None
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
        """The response being built for a call. If the call is not recorded, it is one that nobody will read."""
        return self._calls[key][1] if key in self._calls else Response(messages=[{"parts": []}])

    def said(self, key: str, content: list[Json]) -> str:
        """Add text to a call's answer, and return it."""
        text = text_of(content)
        self.response(key).messages[0]["parts"].append({"type": "text", "content": text})
        return text

    def called(self, key: str, call_id: str, name: str, arguments: object) -> None:
        """Add a tool call to a call's answer, and start the tool's span."""
        part = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
        self.response(key).messages[0]["parts"].append(part)
        self.running().start_tool(call_id, name, arguments)

    def end_call(self, key: str, end_ns: int | None = None) -> None:
        if pending := self._calls.pop(key, None):
            call, response = pending
            call.end(response, end_ns=end_ns)

    def end_run(self) -> None:
        for key in list(self._calls):
            self.end_call(key)
        if self.run:
            self.run.end(self.output, self.failure)
            self.run = None

    def unwatched(self) -> None:
        """Called as a stream ends. The run ends with the last one, since nothing more of it can be seen."""
        with self.lock:
            self.streams -= 1
            if not self.streams:
                self.end_run()
                self.scope = None


def text_of(content: list[Json]) -> str:
    return "".join(block.get("text") or "" for block in content)
