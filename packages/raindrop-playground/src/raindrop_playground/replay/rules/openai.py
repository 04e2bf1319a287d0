"""The rules of OpenAI's models, and of the providers that copy Chat Completions."""

import hashlib
import re
from itertools import pairwise

from raindrop_playground.replay.rules.outgoing import Outgoing, inside, objects

OPENAI_HOSTS = ("openai", "azure.ai.openai")  # the providers that serve OpenAI's own models

_REASONS_UNASKED = r"o\d|gpt-5(?:$|-(?!chat))|gpt-5\.\d-(?:pro|chat)|gpt-5\.1-codex|gpt-5\.[5-9]|gpt-[6-9]"
_NO_TOOLS_IN_CHAT_WHILE_REASONING = r"gpt-5\.[46]|gpt-6"
_MISTRAL_MODELS = r"mistral|mixtral|ministral|magistral|codestral|devstral|pixtral"
# Mistral answers 422 to any field that it does not know.
_MISTRAL_FIELDS = re.findall(
    r"\w+",
    """model messages stream max_tokens temperature top_p stop random_seed n presence_penalty frequency_penalty
    tools tool_choice parallel_tool_calls response_format prediction reasoning_effort prompt_mode prompt_cache_key
    safe_prompt guardrails metadata""",
)


def _reasons(request: Outgoing) -> bool:
    """Whether one of OpenAI's models reasons in this request."""
    if request.provider not in OPENAI_HOSTS:
        return False
    effort = request.body.get("reasoning_effort") or inside(request.body, "reasoning").get("effort")
    if effort:
        return effort != "none" and bool(re.match(r"o\d|gpt-[5-9]", request.model))
    return bool(re.match(_REASONS_UNASKED, request.model))


def fit_settings(request: Outgoing) -> None:
    if _reasons(request):
        sampling = ("temperature", "top_p", "frequency_penalty", "presence_penalty")
        request.leave_out(request.body, sampling, f"{request.model} takes no sampling parameters while it reasons")
    if request.provider == "x_ai" and not re.match(r"grok-4\.20.*non-reasoning", request.model):
        request.leave_out(request.body, ("stop",), f"{request.model} takes no stop sequences")
    if request.provider == "mistral_ai":
        _rename(request, "seed", "random_seed")


def fit_request(request: Outgoing) -> None:
    if request.format != "openai-chat":
        return
    if request.foreign or request.recorded is None or _reasons(request):
        _respell(request)
    if request.provider == "mistral_ai" and request.foreign:
        why = "Mistral has no such field"
        request.leave_out(request.body, [key for key in request.body if key not in _MISTRAL_FIELDS], why)
        for message in objects(request.body.get("messages")):
            known = ("role", "content", "tool_calls", "tool_call_id", "name" if message.get("role") == "tool" else "")
            request.leave_out(message, [key for key in message if key not in known], "Mistral's messages have none")
    if request.provider == "mistral_ai" or re.search(_MISTRAL_MODELS, request.model.lower()):
        _fit_history_for_mistral(request)


def _respell(request: Outgoing) -> None:
    """OpenAI's reasoning models take only its newer words, and many of the servers that copy it only the older."""
    if request.provider != "mistral_ai":
        _rename(request, "random_seed", "seed")
    if request.provider in OPENAI_HOSTS:
        _rename(request, "max_tokens", "max_completion_tokens")
        return
    _rename(request, "max_completion_tokens", "max_tokens")
    for message in objects(request.body.get("messages")):
        if message.get("role") == "developer":
            message["role"] = "system"


def _rename(request: Outgoing, old: str, new: str) -> None:
    if old not in request.pinned:
        request.body = {new if key == old else key: value for key, value in request.body.items()}


def _fit_history_for_mistral(request: Outgoing) -> None:
    """Its chat template wants call ids of 9 letters or digits. Equal ids stay equal, so results keep their calls."""
    messages = list(objects(request.body.get("messages")))
    places = [(call, "id") for message in messages for call in objects(message.get("tool_calls"))]
    places += [(message, "tool_call_id") for message in messages if message.get("role") == "tool"]
    for holder, key in places:
        if not re.fullmatch(r"[A-Za-z0-9]{9}", str(holder.get(key))):
            holder[key] = hashlib.sha256(ascii(holder.get(key)).encode()).hexdigest()[:9]
    if request.provider != "mistral_ai" and ("tool", "user") in pairwise(each.get("role") for each in messages):
        request.warnings.append("A self-hosted Mistral model may refuse a user's turn straight after a tool result.")


def review(request: Outgoing) -> None:
    body = request.body
    if request.format != "openai-chat":
        return
    functions = any(tool.get("type") == "function" for tool in objects(body.get("tools")))
    if functions and _reasons(request) and re.match(_NO_TOOLS_IN_CHAT_WHILE_REASONING, request.model):
        request.faults.append(
            f"{request.model} takes no function tools in Chat Completions while it reasons. "
            f'Choose the provider {request.api.name}-responses, or set "reasoning_effort" to "none".'
        )
    forced = body.get("tool_choice") == "required" or "function" in inside(body, "tool_choice")
    if forced and request.provider == "deepseek":
        thinking, way_out = (
            inside(body, "thinking").get("type"),
            'Choose auto, or set "thinking" to {"type": "disabled"}.',
        )
        if thinking == "enabled":
            request.faults.append(f"DeepSeek cannot be made to call a tool while it thinks. {way_out}")
        elif thinking is None and re.match(r"deepseek-(?:v[4-9]|flash|reasoner)", request.model):
            request.warnings.append(f"{request.model} thinks by default, and then refuses a forced choice. {way_out}")
