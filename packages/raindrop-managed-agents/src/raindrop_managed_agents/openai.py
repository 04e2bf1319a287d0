"""The events of OpenAI's agent sessions."""

from raindrop.capture.models import REDACTED, Request, Tool, dialect, parts
from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json
from raindrop_managed_agents.sessions import CHANGED, SUBAGENT, Session, text_of


class OpenAISession(Session):
    """Makes a model span for each turn, since OpenAI does not report the requests inside one."""

    maker = "openai"
    _delegated = False  # This is true once a sub-agent has had a turn in this run.

    def define(self, agent: Json) -> None:
        """If the tools change during a turn, its requests had different lists, so its list becomes unknown."""
        super().define(agent)
        for call, _ in self._calls.values():
            if call.request.source and call.request.tools != self.catalog:
                call.request = Request(tools=CHANGED, model=call.request.model)

    def offered(self, entries: list[Json]) -> list[Tool]:
        enabled = [each for each in entries if each.get("enabled") is not False and each.get("mode") != "disabled"]
        return dialect("openai-responses").read_tools(list(map(_without_secrets, enabled)))

    def read(self, kind: str, event: Json) -> None:
        step = kind.removeprefix("agent.session.")
        item = event.get("item") or {}
        turn_id = event.get("turn_id") or item.get("turn_id") or ""
        if agent := (event.get("session") or {}).get("agent"):
            self.define(agent)
        if step == "turn.created":
            subagent = bool(event["turn"].get("subagent_id"))
            self._delegated = subagent or (self._delegated and self.run is not None)
            self.start_call(turn_id, SUBAGENT if subagent else None)
        elif step == "turn.item.done":
            self._read_finished_item(turn_id, item)
        elif step == "turn.item.added" and item["type"] == "function_call_output" and self.run:
            self.run.end_tool(item["call_id"], item.get("output"), item.get("error"))
        elif step == "turn.item.added" and item.get("role") == "user" and not self._is_subagent(turn_id):
            self._record_prompt(text_of(item["content"]))
        elif step in ("turn.completed", "turn.failed", "turn.cancelled"):
            self._end_turn(turn_id, step, event)
        elif step == "error":
            self.failure = event["error"].get("message") or "error"
        elif step in ("failed", "expired"):
            self.failure = event["session"].get("error") or step
            self.end_run()

    def _is_subagent(self, turn_id: str) -> bool:
        return turn_id in self._calls and self._calls[turn_id][0].request.tools is SUBAGENT

    def _record_prompt(self, prompt: str) -> None:
        """Record the run's prompt, which may be reported after its turn has begun."""
        scope = self.running(prompt).scope
        if names.ENTITY_INPUT not in scope.attributes:
            scope.record(names.ENTITY_INPUT, prompt)
        if scope.reporter and scope.summary:
            scope.summary.input = scope.summary.input or prompt

    def _read_finished_item(self, turn_id: str, item: Json) -> None:
        if item["type"] == "message" and item.get("role") == "assistant":
            self.running()
            text = self.said(turn_id, item["content"])
            self.output = self.output if self._is_subagent(turn_id) else text
        elif item["type"].endswith(("_call", "command_execution")):
            call_id = item.get("call_id") or item["id"]
            arguments = next((item[key] for key in ("arguments", "command", "action", "content") if key in item), None)
            self.called(turn_id, call_id, item.get("name") or item["type"].removesuffix("_call"), arguments)
            if item["type"] != "function_call":  # A hosted tool has already run when its item is done.
                failure = str(item.get("error") or "error") if item.get("status") == "failed" else None
                self.running().end_tool(call_id, item.get("output"), failure)

    def _end_turn(self, turn_id: str, step: str, event: Json) -> None:
        turn = event["turn"]
        response = self.response(turn_id)
        # The event counts the root agent alone. A root turn's own count includes its sub-agents' turns.
        if turn.get("subagent_id"):
            counts = turn.get("usage")
        else:
            counts = event.get("usage") or (None if self._delegated else turn.get("usage"))
        response.usage = parts.openai_usage(counts or {}, "input_tokens", "output_tokens")
        response.complete = step == "turn.completed"
        error = turn.get("error") or {}
        if step == "turn.failed":
            response.error = error.get("code") or "error", error.get("message") or ""
        if not turn.get("subagent_id"):
            self.failure = response.error and (response.error[1] or "error")
        self.end_call(turn_id)
        if not self._calls:  # A sub-agent may outlast the turn that started it, and the next turn may be queued.
            self.end_run()


def _without_secrets(entry: Json) -> Json:
    """A tool without an MCP server's command line and metadata, which can hold a key under any name."""
    if args := (entry.get("transport") or {}).get("args"):
        entry = entry | {"transport": entry["transport"] | {"args": [REDACTED] * len(args)}}
    if metadata := entry.get("request_metadata"):
        entry = entry | {"request_metadata": dict.fromkeys(metadata, REDACTED)}
    return entry
