"""The rules of Claude's models and of Anthropic's API, at Anthropic, on Bedrock and on Vertex AI."""

import re
from typing import Any, NamedTuple

from raindrop.tools.jsonio import Json
from raindrop_playground.replay.patching import same_in_order
from raindrop_playground.replay.rules.outgoing import Outgoing, inside, objects

_VERSION = "2026-10-21"  # of the API; it has no sampling parameters
_OLD_VERSION = "2023-06-01"
_SAMPLING = ("temperature", "top_p", "top_k")
# The beta that a field of the body, or a type of block or tool, needs.
_BETAS = {
    "thread": "message-threads-2026-08-12",
    "mcp_servers": "mcp-client-2025-04-04",
    "mcp_toolset": "mcp-client-2025-11-20",
    "context_management": "context-management-2025-06-27",
    "compaction": "compact-2026-09-04",
    "tool_addition": "mid-conversation-tool-changes-2026-07-01",
    "tool_removal": "mid-conversation-tool-changes-2026-07-01",
    "tool_definition": "inline-tools-2026-09-15",
    "block_binding": "thinking-binding-controls-2026-08-01",
    "advisor_20260301": "advisor-tool-2026-03-01",
    "code_execution_20250522": "code-execution-2025-05-22",
    "computer_20241022": "computer-use-2024-10-22",
    "computer_20250124": "computer-use-2025-01-24",
    "computer_20251124": "computer-use-2025-11-24",
}


class _Model(NamedTuple):
    """A rule holds from some release on, so that a model newer than this file gets the latest rules."""

    family: str
    release: tuple[int, int]

    @property
    def binds_thinking(self) -> bool:
        return self.release >= {"fable": (5, 1), "mythos": (5, 2)}.get(self.family, (5, 5))

    @property
    def refuses_forcing(self) -> bool:
        return self.family != "haiku" and self.release >= ((5, 1) if self.family in ("fable", "mythos") else (5, 5))


def _model(request: Outgoing) -> _Model | None:
    """None if the name is not Claude's, or does not say which Claude it is, as a Bedrock profile's need not."""
    found = re.search(r"claude-(?:([a-z]+)-)?(\d)(?:[-.](\d)(?!\d))?", request.model.lower())
    return _Model(found[1] or "", (int(found[2]), int(found[3] or 0))) if found else None


def _is_messages(request: Outgoing) -> bool:
    return request.format == "anthropic" or (request.format == "bedrock-invoke" and "anthropic_version" in request.body)


def _own_fields(request: Outgoing) -> Json:
    """Where Claude's own settings are: Converse keeps them apart from those that all its models share."""
    return (
        inside(request.body, "additionalModelRequestFields") if request.format == "bedrock-converse" else request.body
    )


def _version(request: Outgoing) -> str:
    """The version of the API that the request goes out under."""
    recorded = request.recorded or {}
    named = [recorded.get("anthropic_version"), *request.recorded_headers.get("anthropic-version", ())]
    if version := next(filter(None, named), None):
        return str(version) if re.fullmatch(r"[\d-]+", str(version)) else _OLD_VERSION  # as "vertex-2023-10-16" is
    # Older records have no headers, and only the old version took these parameters.
    return _OLD_VERSION if recorded.keys() & _SAMPLING else _VERSION


def fit_settings(request: Outgoing) -> None:
    model, own = _model(request), _own_fields(request)
    converse = request.format == "bedrock-converse"
    if not (_is_messages(request) or (converse and model)):
        return
    shared = inside(request.body, "inferenceConfig") if converse else request.body
    top_p = "topP" if converse else "top_p"

    def leave_out(names: tuple[str, ...], why: str) -> None:
        for holder in (shared, own):
            request.leave_out(holder, names, why)

    if model and model.release >= (4, 7):
        leave_out(_SAMPLING, f"{request.model} takes no sampling parameters")
        if inside(own, "thinking").get("type") == "enabled" and "thinking" not in request.pinned:
            own["thinking"] = {key: value for key, value in own["thinking"].items() if key != "budget_tokens"}
            own["thinking"]["type"] = "adaptive"
            request.losses.append(f"Thinking is adaptive: {request.model} takes no budget for it.")
    elif not converse and _version(request) >= _VERSION:
        leave_out(_SAMPLING, f"version {_version(request)} of Anthropic's API takes no sampling parameters")
    if inside(own, "thinking").get("type") in ("enabled", "adaptive"):
        refused = {"temperature": shared.get("temperature", 1) != 1, "top_p": (shared.get(top_p) or 1) < 0.95}
        names = ("top_k", *(name for name, is_refused in refused.items() if is_refused))
        leave_out(names, "while Claude thinks it takes a temperature of 1, top_p from 0.95 and no top_k")
    if model and model.release >= (4, 5) and "temperature" in shared:
        leave_out(("top_p",), f"{request.model} does not take it together with temperature")
    if not converse:
        request.cap(shared, "temperature", "Claude takes 0 to 1")


def fit_request(request: Outgoing) -> None:
    if not _is_messages(request):
        return
    body, model, version = request.body, _model(request), _version(request)
    if request.provider == "gcp.vertex_ai":
        request.leave_out(body, ("speed", "inference_geo", "container"), "Claude on Vertex AI has no such field")
        body.pop("model", None)  # it is in the URL
        body.setdefault("anthropic_version", version if version >= _VERSION else "vertex-2023-10-16")
    elif request.format == "bedrock-invoke" and version >= _VERSION and model and model.release <= (4, 5):
        body["anthropic_version"] = "bedrock-2023-05-31"
        request.losses.append(f"anthropic_version is bedrock-2023-05-31: {request.model} does not take {version}.")
    if version < _VERSION:
        return
    why = f"version {version} of Anthropic's API refuses them"
    for message in objects(body.get("messages")):
        blocks = list(objects(message.get("content")))
        if message.get("role") == "user":
            for block in blocks:
                if block.get("type") == "text" and block.pop("citations", None):
                    request.losses.append(f"The citations on a user's text are left out: {why}.")
        elif any(block.get("type") == "document" for block in blocks):
            message["content"] = [block for block in blocks if block.get("type") != "document"]
            request.losses.append(f"The documents in the assistant's turns are left out: {why}.")
    body["messages"] = [message for message in objects(body.get("messages")) if message.get("content") != []]


def drop_stale_thinking(request: Outgoing, *, everywhere: bool) -> None:
    """Current models refuse a thinking block once the tools, the system prompt or an earlier message has changed."""
    model, messages = _model(request), request.body.get("messages")
    is_claudes = model or _is_messages(request) or request.format == "bedrock-converse"
    if not (is_claudes and isinstance(messages, list)):
        return
    start = 0 if everywhere else _first_change(request)
    later = [_without_thinking(message) for message in messages[start:]]
    if later == messages[start:]:
        return
    if everywhere or (model and model.binds_thinking):
        kept = [message for message in later if message.get("content") != [] or message.get("tool_calls")]
        request.body = request.body | {"messages": messages[:start] + kept}
        request.dropped_thinking = True
        request.losses.append(
            "The history's signed thinking is left out: Claude refuses it once the tools, "
            "the system prompt or an earlier message has changed."
        )
    elif model is None:
        request.warnings.append(
            "The history holds signed thinking, which current Claude models refuse after this edit. "
            "If this is one of them, give the model's full name, and the thinking is left out."
        )


def _first_change(request: Outgoing) -> int:
    """The number of messages that still have all that stood before them when they were recorded."""
    body, recorded = request.body, request.recorded

    def opening(fields: Json) -> object:
        return [fields.get("tools") or inside(fields, "toolConfig").get("tools"), fields.get("system")]

    if recorded is None or not same_in_order(opening(body), opening(recorded)):
        return 0
    pairs = enumerate(zip(body["messages"], recorded.get("messages") or (), strict=False))
    return next((index for index, (now, was) in pairs if now != was), len(body["messages"]))


def _without_thinking(message: Json) -> Json:
    """Gateways that speak Chat Completions keep the signatures in `reasoning_details`."""
    kept = {key: value for key, value in message.items() if key != "reasoning_details"}
    if isinstance(message.get("content"), list):
        kept["content"] = [
            block
            for block in message["content"]
            if block.get("type") not in ("thinking", "redacted_thinking") and "reasoningContent" not in block
        ]
    return kept


def add_headers(request: Outgoing) -> None:
    """Sends the recorded headers again, with the betas that the edit calls for."""
    if request.format != "anthropic":
        return
    if request.provider != "gcp.vertex_ai":  # there it is in the body
        request.headers["anthropic-version"] = _version(request)
    betas = _betas_needed(request.body)
    if "anthropic-version" in request.recorded_headers:  # so the recorded betas are known, and were enough
        already = _betas_needed(request.recorded or {})
        betas = [beta for beta in betas if beta not in already]
    if betas := [*request.recorded_headers.get("anthropic-beta", ()), *betas]:
        request.headers["anthropic-beta"] = ",".join(dict.fromkeys(betas))


def _betas_needed(body: Json) -> list[str]:
    signs = {*body, *inside(body, "thinking"), *_types([body.get("tools"), body.get("messages")])}
    if "mcp_toolset" in signs:
        signs.discard("mcp_servers")
    return [beta for sign, beta in _BETAS.items() if sign in signs]


def _types(value: Any) -> set[str]:
    found, waiting = set(), [value]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            found.add(str(each.get("type")))
            waiting += (item for key, item in each.items() if key not in ("input", "input_schema"))
        elif isinstance(each, list):
            waiting += each
    return found


def review(request: Outgoing) -> None:
    if _is_messages(request):
        forced = inside(request.body, "tool_choice").get("type") in ("any", "tool")
    else:
        forced = not {"any", "tool"}.isdisjoint(inside(inside(request.body, "toolConfig"), "toolChoice"))
    if forced and (model := _model(request)) and model.refuses_forcing:
        request.faults.append(f"{request.model} cannot be made to call a tool. Choose auto.")
    elif forced and inside(_own_fields(request), "thinking").get("type") == "enabled":
        request.faults.append(
            'Claude cannot be made to call a tool while it thinks. Choose auto, or remove "thinking" from the body.'
        )
