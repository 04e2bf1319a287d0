"""The events of OpenAI's agent sessions."""

from raindrop.capture.models import REDACTED, Request, Tool, dialect, parts
from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json
from raindrop_managed_agents.sessions import CHANGED, SUBAGENT, Session, text_of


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
            self._asked(text_of(item["content"]))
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
        response.usage = parts.openai_usage(counts or {}, "input_tokens", "output_tokens")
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
