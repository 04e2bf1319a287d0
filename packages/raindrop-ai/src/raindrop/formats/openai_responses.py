"""The OpenAI Responses API."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypedDict, cast

import msgspec

from raindrop.formats import billing, parts, payloads
from raindrop.formats.changes import SERVER, Change, History, Key, Turn, apply
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import grow, string
from raindrop.formats.reader import Reader
from raindrop.tools.jsonio import Json, loads, objects
from raindrop.tools.model import ToolList, Unknown

NAME = "openai-responses"

_STORED_PROMPT = Unknown("openai.stored_prompt")
_DECLARING = ("additional_tools", "tool_search_output", "configuration_update")
# Items with such ids declare no tool.
_PLAIN_ITEM_IDS = ("msg_", "rs_", "fc_", "fco_", "ws_", "fs_", "ci_", "ig_", "ctc_")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_DELTAS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "content",
    "response.function_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
    "response.reasoning_summary_text.delta": "summary",
    "response.reasoning_text.delta": "content",
}

# The built-in tools that the client runs, unless an item says that the server did.
_CLIENT_CALLS = ("apply_patch_call", "computer_call", "local_shell_call", "shell_call", "tool_search_call")
_CLIENT_RESULTS = (
    "apply_patch_call_output",
    "computer_call_output",
    "local_shell_call_output",
    "shell_call_output",
    "tool_search_output",
)
_ARGUMENT_FIELDS = ("operation", "action", "actions")


class _Reply(TypedDict, total=False):
    id: Any
    model: Any
    status: Any
    output: Any
    usage: Any
    service_tier: Any
    error: Any
    incomplete_details: Any
    tools: msgspec.Raw  # The echo of the request's list is most of a reply and is seldom wanted, so it stays unparsed.


class _Ending(TypedDict):
    type: str
    response: _Reply


_decode_reply = cast(Callable[[bytes], Json], msgspec.json.Decoder(_Reply).decode)
_decode_ending: Callable[[memoryview], Any] = msgspec.json.Decoder(_Ending).decode


class OpenAIResponses(Reader):
    name = NAME
    dialect_name = "openai-responses"
    prompt_fields = ("input", "prompt", "previous_response_id", "conversation", "instructions")
    history = History()

    def read_other_tools(self, request: Request, fields: Json) -> None:
        items = objects(fields.get("input"))
        changes = self._read_changes(items)
        if changes:
            request.clean = False
        conversation = fields.get("conversation")
        conversation = conversation["id"] if isinstance(conversation, dict) else conversation
        previous = fields.get("previous_response_id") or conversation
        tools = _STORED_PROMPT if fields.get("prompt") else request.tools
        hidden = any(map(_may_hide_tools, items))
        turn = Turn(self.history, previous or None, tools, changes, "openai.request.tools", hidden)
        turn.offer(request)
        request.turn = turn, conversation

    def _read_changes(self, items: list[Json]) -> list[Change]:
        changes = []
        for item in items:
            kind = item.get("type")
            tools = item.get("tools")
            if kind not in _DECLARING or tools is None:
                continue
            if kind != "configuration_update":
                changes.append(Change("define" if kind == "additional_tools" else "reveal", self.read_tools(tools)))
                continue
            if tools.get("replace") is not None:
                changes.append(Change("clear"))
            for reference in tools.get("remove") or ():
                # An MCP server stays in the list when only one of its tools is removed.
                if not (reference["type"] == "mcp" and reference.get("name")):
                    changes.append(Change("disable", key=_key(reference)))
            for entry in _entries(tools):
                if "reference" in entry:
                    changes.append(Change("enable", key=_key(entry["reference"])))
                else:
                    changes.append(Change("define", self.read_tools([entry["definition"]])))
        return changes

    def redact_others(self, fields: Json) -> None:
        for item in objects(fields.get("input")):
            if item.get("type") == "configuration_update":
                for entry in _entries(item.get("tools") or {}):
                    if "reference" not in entry:
                        [entry["definition"]] = self.dialect.redact([entry["definition"]])
            elif item.get("type") in _DECLARING:
                self.redact_tools(item)

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        given = fields.get("input") or []
        items = [{"role": "user", "content": given}] if type(given) is str else given
        hosted = _hosted_shells(items)
        messages: list[Message] = []
        for item in items:
            on_server = _on_server(item, hosted)
            is_result = (item.get("type") or "").endswith(("_output", "_response"))
            role = item.get("role") or ("user" if is_result and not on_server else "assistant")
            parts.add_turn(messages, role, _read_item(item, on_server), merge=role == "assistant")
        return _read_content(fields.get("instructions")), messages

    def decode(self, payload: bytes | list[Json]) -> Json | list[Json]:
        """A whole stream's last event repeats everything, so the others need no parsing."""
        if isinstance(payload, bytes):
            with contextlib.suppress(ValueError, KeyError):
                if payload[:1] == b"{":
                    if "output" in (reply := _decode_reply(payload)):
                        return reply
                else:
                    last = _decode_ending(memoryview(payload)[payload.rindex(b"\ndata:") + 6 :])
                    if last["type"] in _ENDINGS and last["response"]["output"]:
                        return [last]
        return super().decode(payload)

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        items: dict[int, Json] = reply.setdefault("streamed", {})
        for event in events:
            kind = event.get("type")
            if kind in _DELTAS:
                grow(items[event["output_index"]], _DELTAS[kind], event["delta"])
            elif kind in ("response.output_item.added", "response.output_item.done"):
                items[event["output_index"]] = {**event["item"]}
            elif "response" in event:
                reply.update(event["response"], streamed=items)
                response.complete = kind in _ENDINGS
        reply["output"] = reply.get("output") or list(items.values())
        response.error = payloads.error_in(reply)

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.id = string(reply.get("id"))
        response.model = string(reply.get("model"))
        if reply.get("status") == "cancelled":
            response.complete = False
            response.outcome = "cancelled"
        elif reply.get("status") in ("queued", "in_progress"):
            response.complete = False
            if reply.get("background") or "streamed" not in reply:  # Any other response stops when its stream does.
                response.outcome = "submitted"
        if usage := reply.get("usage"):
            response.usage = parts.openai_usage(usage, "input_tokens", "output_tokens")
            response.billing = billing.of_openai(usage, reply.get("service_tier"))

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        # A compaction's output repeats the user's messages, which the model did not write.
        items = [item for item in reply.get("output") or () if item.get("role", "assistant") == "assistant"]
        hosted = _hosted_shells(items)
        # Only the server can have run a call whose result is in the same response.
        hosted |= {string(item.get("call_id")) for item in items if item.get("type") in _CLIENT_RESULTS}
        found = []
        for item in items:
            for part in _read_item(item, _on_server(item, hosted)):
                if part["type"] in ("tool_call", "server_tool_call") and not item.get("name"):
                    part["name"] = _as_declared(part["name"], request)
                found.append(part)
        reason = (reply.get("incomplete_details") or {}).get("reason")
        if not reason and response.complete and not response.error:
            reason = "tool_calls" if any(part["type"] == "tool_call" for part in found) else "stop"
        if found or reason:
            response.messages = [parts.answer(found, reason)]

    def remember(self, request: Request, response: Response, reply: Json) -> None:
        if request.turn is None:
            return
        turn, conversation = request.turn
        before = turn.offer(request)
        if not response.id:
            return
        changes = turn.changes + self._read_changes(objects(reply.get("output")))
        self.history.keep(response.id, before, changes)
        if conversation:
            self.history.insert(conversation, changes, request.sent_ns)
        if turn.tools is _STORED_PROMPT and (echo := reply.get("tools")) is not None:
            tools = self.read_tools(loads(echo) if isinstance(echo, msgspec.Raw) else echo)
            response.tools = apply(ToolList(tools), (*before.changes, *turn.changes))
            response.source = "openai.response.tools"


def _entries(update: Json) -> list[Json]:
    return [*(update.get("replace") or ()), *(update.get("add") or ())]


def _key(reference: Json) -> Key:
    kind = reference["type"]
    if kind == "namespace":
        return reference["name"], None
    if kind == "mcp":
        return SERVER, reference["server_label"]
    return reference.get("namespace"), reference.get("name") or kind


def _may_hide_tools(item: Json) -> bool:
    """Whether an item is a reference to a stored one that may declare tools."""
    is_reference = item.get("type") == "item_reference" or (
        "id" in item and not item.get("type") and "role" not in item
    )
    return is_reference and not str(item.get("id")).startswith(_PLAIN_ITEM_IDS)


def _as_declared(name: str, request: Request) -> str:
    """The declared name of a built-in tool: a `web_search_call` may be a call of `web_search_preview`."""
    tools = request.tools.tools if isinstance(request.tools, ToolList) else ()
    return next((tool.name for tool in tools if name and tool.id and tool.id.startswith(name)), name)


def _hosted_shells(items: list[Json]) -> set[str | None]:
    """The ids of the shell calls that run in a container of the provider's."""
    shells = [item for item in items if item.get("type") == "shell_call" and item.get("environment")]
    return {string(item.get("call_id")) for item in shells if item["environment"].get("type") != "local"}


def _on_server(item: Json, hosted: set[str | None]) -> bool:
    if item.get("type") in ("tool_search_call", "tool_search_output"):
        return item.get("execution") != "client"
    return bool(hosted) and (string(item.get("call_id")) or "") in hosted


def _client_call(call_id: Any, item: Json) -> Json:
    """A call of a built-in tool that the client runs.

    Its state holds the rest of the item, so that a replay can write it.
    """
    arguments = item.get("arguments") or {key: item[key] for key in _ARGUMENT_FIELDS if key in item}
    rest = {key: value for key, value in item.items() if key not in ("call_id", "arguments", *_ARGUMENT_FIELDS)}
    return parts.tool_call(call_id, item["type"].removesuffix("_call"), arguments, state={NAME: rest})


def _client_result(call_id: Any, item: Json) -> Json:
    """A tool search's result is declarations, which no message may hold, so it is recorded as empty."""
    output = item.get("output", "")
    if item["type"] == "computer_call_output" and isinstance(output, dict):
        output = [parts.media("image", uri=output.get("image_url"), file=output.get("file_id"))]
    rest = {key: value for key, value in item.items() if key not in ("call_id", "output", "tools")}
    return parts.tool_result(call_id, output, failed=item.get("status") == "failed", state={NAME: rest})


def _read_item(item: Json, on_server: bool) -> list[Json]:
    kind = item.get("type") or "message"
    call_id = item.get("call_id") or item.get("id")
    if kind == "message":
        return _read_content(item.get("content"))
    if kind == "function_call":
        state = parts.state(NAME, item, "id")
        namespace = string(item.get("namespace"))
        return [parts.tool_call(call_id, item.get("name"), item.get("arguments"), namespace=namespace, state=state)]
    if kind == "custom_tool_call":
        state = parts.state(NAME, item, "id", "type")
        namespace = string(item.get("namespace"))
        call = parts.tool_call(call_id, item.get("name"), None, namespace=namespace, state=state)
        return [{**call, "arguments": string(item.get("input")) or ""}]
    if kind in ("function_call_output", "custom_tool_call_output"):
        output = item.get("output")
        result = output if isinstance(output, dict) else parts.result_of(_read_content(output))
        return [parts.tool_result(call_id, result)]
    if kind in _CLIENT_CALLS and not on_server:
        return [_client_call(call_id, item)]
    if kind in _CLIENT_RESULTS and not on_server:
        return [_client_result(call_id, item)]
    if kind == "reasoning":
        thoughts = _read_content(item.get("summary")) or _read_content(item.get("content"))
        state = parts.state(NAME, item, "id", "encrypted_content")
        return parts.reasoning("\n\n".join(thought.get("content", "") for thought in thoughts), state)
    if kind in ("additional_tools", "configuration_update"):
        return []
    if kind.endswith("_call"):
        return [parts.server_call(call_id, item.get("name") or kind.removesuffix("_call"), parts.other(item))]
    if kind.endswith("_output"):
        return [parts.server_result(call_id, parts.other(item))]
    return [parts.other(item)]


def _read_content(content: Any) -> list[Json]:
    if type(content) is not list:
        return parts.text(content)
    found = []
    for block in content:
        kind = block.get("type")
        if "text" in block or kind == "refusal":
            found += parts.text(block.get("text") or block.get("refusal"))
        elif kind in ("input_image", "input_file"):
            modality = "image" if kind == "input_image" else None
            uri = block.get("image_url") or block.get("file_url")
            found.append(parts.media(modality, data=block.get("file_data"), uri=uri, file=block.get("file_id")))
        else:
            found.append(parts.other(block))
    return found


FORMAT = OpenAIResponses()
