"""The Gemini Interactions API."""

from collections.abc import Iterator
from typing import Any

from raindrop.formats import parts, payloads
from raindrop.formats.changes import Change, History, Turn, key_of
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import grow, string
from raindrop.formats.reader import Reader
from raindrop.tools.jsonio import Json, objects
from raindrop.tools.model import Unknown

NAME = "gemini-interactions"

_MEDIA = ("image", "audio", "video", "document")
_ROLES = {"system_input": "system", "user_input": "user", "text": "user", **dict.fromkeys(_MEDIA, "user")}


class GeminiInteractions(Reader):
    name = NAME
    operation = "generate_content"
    dialect_name = "gemini-interactions"
    prompt_fields = ("input", "previous_interaction_id")
    settings_within = "generation_config"
    history = History()

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        super().read_route(request, fields, path)
        request.model = request.model or string(fields.get("agent"))

    def read_other_tools(self, request: Request, fields: Json) -> None:
        changes = []
        for step in _system_steps(fields):
            request.clean = False
            removed, added = (self.read_tools(step.get(key) or []) for key in ("removed_tools", "added_tools"))
            changes += [Change("disable", key=key_of(tool)) for tool in removed]
            changes += [Change("define", added)] if added else []
        tools = request.tools
        if fields.get("agent"):  # An agent brings tools of its own.
            tools = Unknown("gemini.agent")
        elif fields.get("cached_content"):
            tools = Unknown("gemini.cached_content")
        previous = fields.get("previous_interaction_id") or None
        request.turn = Turn(self.history, previous, tools, changes, "gemini.request.tools")
        request.turn.offer(request)

    def redact_others(self, fields: Json) -> None:
        for step in _system_steps(fields):
            self.redact_tools(step, "added_tools")
            self.redact_tools(step, "removed_tools")

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        messages: list[Message] = []
        for step in _steps(fields.get("input")):
            role = step.get("role") or _ROLES.get(step.get("type"), "assistant")
            parts.add_turn(messages, role, _read_step(step), merge=step.get("type") != "user_input")
        return parts.text(fields.get("system_instruction")), messages

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        steps: dict[int, Json] = reply.setdefault("streamed", {})
        for event in events:
            kind = event.get("event_type")
            if kind == "step.delta":
                _add_delta(steps[event["index"]], event["delta"])
            elif kind == "step.start":
                steps[event["index"]] = {**event["step"]}
            elif "interaction" in event:
                reply.update(event["interaction"], streamed=steps)
                response.complete = kind == "interaction.completed"
            elif event.get("usage"):
                reply["usage"] = event["usage"]
        reply["steps"] = list(steps.values()) or reply.get("steps")

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.id = string(reply.get("id"))
        response.model = string(reply.get("model"))
        if reply.get("status") in ("queued", "in_progress"):
            response.complete = False
        elif reply.get("status") == "failed" and not response.error:
            errors = map(payloads.error_in, objects(reply.get("errors")) + objects(reply.get("steps")))
            response.error = next(filter(None, errors), ("failed", ""))
        if usage := reply.get("usage"):
            reasoning = usage.get("total_thought_tokens")
            response.usage = parts.usage(
                parts.total(usage.get("total_input_tokens"), usage.get("total_tool_use_tokens")),
                parts.total(usage.get("total_output_tokens"), reasoning),
                usage.get("total_cached_tokens"),
                reasoning=reasoning,
            )

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        if steps := reply.get("steps") or reply.get("outputs"):
            written = (step for step in steps if step["type"] not in ("user_input", "system_input", "function_result"))
            found = [part for step in written for part in _read_step(step)]
            response.messages = [parts.answer(found, reply.get("status") if response.complete else None)]

    def remember(self, request: Request, response: Response, reply: Json) -> None:
        if (turn := request.turn) is not None:
            before = turn.offer(request)
            if response.id:
                self.history.keep(response.id, before, turn.changes)


def _steps(given: Any) -> list[Any]:
    if type(given) is str:
        return [{"type": "text", "text": given}]
    if type(given) is list:
        return given
    return [given] if given else []


def _system_steps(fields: Json) -> list[Json]:
    return [step for step in objects(_steps(fields.get("input"))) if step.get("type") == "system_input"]


def _add_delta(step: Json, delta: Json) -> None:
    """What is streamed goes under keys of our own, since the step may have opened with content under the wire's."""
    kind = delta["type"]
    if kind == "arguments_delta":
        grow(step, "streamed_arguments", delta.get("arguments"))
    elif kind == "thought_summary":
        grow(step, "streamed_summary", delta["content"].get("text"))
    elif kind == "text" or kind in _MEDIA:
        added = step.setdefault("streamed_content", [])
        if kind == "text" and added and added[-1]["type"] == "text":
            grow(added[-1], "text", delta["text"])
        else:
            added.append({**delta})
    elif kind in ("thought_signature", step["type"]):
        step.update({key: value for key, value in delta.items() if key != "type"})


def _read_step(step: Json) -> list[Json]:
    """A step, or a piece of content."""
    kind = step.get("type")
    if kind == "text":
        return parts.text(step.get("text"))
    if kind in _MEDIA:
        return [parts.media(kind, step.get("mime_type"), data=step.get("data"), uri=step.get("uri"))]
    if kind in (None, "user_input", "system_input", "model_output"):
        return [
            part for each in _steps(step.get("content")) + step.get("streamed_content", []) for part in _read_step(each)
        ]
    if kind == "thought":
        summary = "".join(each.get("text", "") for each in step.get("summary") or ())
        return parts.reasoning(
            summary + (string(step.get("streamed_summary")) or ""), parts.state(NAME, step, "signature")
        )
    if kind == "function_call":
        given = string(step.get("streamed_arguments")) or step.get("arguments")
        return [parts.tool_call(step.get("id"), step.get("name"), given, state=parts.state(NAME, step, "signature"))]
    if kind == "function_result":
        result = step.get("result")
        if type(result) is list and all(each.get("type") in ("text", *_MEDIA) for each in objects(result) or [{}]):
            result = parts.result_of([part for each in result for part in _read_step(each)])
        return [parts.tool_result(step.get("call_id"), result, step.get("name"), failed=step.get("is_error"))]
    if step["type"].endswith("_call"):
        name = step.get("name") or step["type"].removesuffix("_call")
        return [parts.server_call(step.get("id"), name, parts.other(step))]
    if step["type"].endswith("_result"):
        wire = parts.other(step, "result") if kind == "tool_search_result" else parts.other(step)
        return [parts.server_result(step.get("call_id"), wire)]
    return [parts.other(step)]


FORMAT = GeminiInteractions()
