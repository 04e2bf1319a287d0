"""One run, as the bridge's events tell of it. They do not show each model request, so it has one model span."""

import itertools
import weakref
from collections import Counter
from typing import Any

from raindrop.capture.bindings import Binding
from raindrop.capture.models import Request, Response, parts
from raindrop.capture.remote import RemoteRun
from raindrop.capture.scopes import Scope, open_run
from raindrop.capture.wrappers import Work
from raindrop.guard import contained
from raindrop.tools.jsonio import Json, dumps, objects
from raindrop_cursor_sdk.agents import Definition

_CUSTOM_SERVER = "custom-user-tools"
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens")

running: weakref.WeakValueDictionary[Any, Scope] = weakref.WeakValueDictionary()
"""The scope of each agent's open run, by the agent's id."""


class Run(RemoteRun):
    def __init__(self, integration: str, agent: Definition, binding: Binding | None, sent: Json) -> None:
        self._agent_id, prompt = sent["agentId"], sent["message"].get("text")
        scope = open_run(integration, agent.name, binding, input=prompt, session_id=self._agent_id)
        running[self._agent_id] = scope
        super().__init__(integration, scope)
        self._call = self.start_call("cursor")
        if self._call:
            self._call.request = Request(tools=agent.tools, source=agent.source, model=agent.model, stream=True)
            self._call.request.messages = [{"role": "user", "parts": parts.text(prompt)}]
            if key := (sent.get("options") or {}).get("apiKey"):
                self._call.keep_out((key,))
        self._said: list[str | Json] = []  # Pieces of text and tool calls, in order.
        self._called: set[str] = set()
        self._usage: Counter[str] = Counter()
        self._status_message: str | None = None

    def work(self) -> Work:
        """For a wrapper that follows the stream of events."""
        activation = self.scope.active()
        activation.yielded = self._hear  # type: ignore[method-assign,assignment]
        return activation, lambda last, error: self._finish({}, error)

    def at_exit(self) -> None:
        self._finish({}, None)

    def _hear(self, event: Json) -> None:
        with contained("reading a Cursor event"):
            if envelope := event.get("sdkMessage"):
                inner = envelope.get("message")
                self._read(inner if isinstance(inner, dict) and "type" in inner else envelope)
            elif envelope := event.get("result"):
                inner = envelope.get("result")
                self._finish(envelope | inner if isinstance(inner, dict) else envelope, None)

    def _read(self, message: Json) -> None:
        match message.get("type"):
            case "assistant":
                blocks = objects(message["message"].get("content"))
                self._said += [block["text"] for block in blocks if block.get("text")]
            case "tool_call":
                self._read_tool_call(message)
            case "usage":
                self._usage.update(_counts(message.get("usage")))
            case "status":
                self._status_message = message.get("message")

    def _read_tool_call(self, message: Json) -> None:
        call_id, name, arguments = message.get("call_id") or message["callId"], message["name"], message.get("args")
        if name == "mcp" and isinstance(arguments, dict) and arguments.get("providerIdentifier") == _CUSTOM_SERVER:
            name, arguments = arguments.get("toolName") or name, arguments.get("args") or {}
        if call_id not in self._called:
            self._called.add(call_id)
            self._said.append(parts.tool_call(call_id, name, arguments))
            self.start_tool(call_id, name, arguments)
        if message.get("status") in ("completed", "error"):
            result = message.get("result")
            self.end_tool(call_id, result, dumps(result or "error") if _failed(message) else None)

    def _finish(self, result: Json, error: BaseException | None) -> None:
        """Without a result, the stream has failed or the program has left it."""
        if self.scope.ended:
            return
        if running.get(self._agent_id) is self.scope:
            del running[self._agent_id]
        status = str(result.get("status")).lower().rpartition("_")[2]  # It may be an enum's full name.
        response = Response(complete=status == "finished", outcome="cancelled" if status == "cancelled" else None)
        failure = None
        if status in ("error", "expired"):
            failure = result.get("errorMessage") or self._status_message or status
            response.error = result.get("errorCode") or status, failure
        if said := self._parts() or parts.text(result.get("result")):
            response.messages = [parts.answer(said, "stop" if response.complete else None)]
        counts = self._usage or _counts(result.get("usage"))
        response.usage = parts.usage(*(counts.get(name) for name in _COUNTS))
        response.id, response.model = result.get("runId"), (result.get("model") or {}).get("id")
        if self._call:
            self._call.end(response, error=None if isinstance(error, GeneratorExit) else error)
        self.end(result.get("result"), failure or error)

    def _parts(self) -> list[Json]:
        found: list[Any] = []
        for kind, group in itertools.groupby(self._said, type):
            pieces = list(group)
            found += parts.text("".join(map(str, pieces))) if kind is str else pieces
        return found


def _failed(message: Json) -> bool:
    """A custom tool that raises is reported as a success whose value is an error."""
    result = message.get("result")
    value = result.get("value") if isinstance(result, dict) else None
    return message["status"] == "error" or (isinstance(value, dict) and value.get("isError") is True)


def _counts(usage: Json | None) -> dict[str, int]:
    """Protobuf's JSON writes a large integer as text."""
    return {name: int(count) for name, count in (usage or {}).items() if name in _COUNTS}
