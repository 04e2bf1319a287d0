"""Read a tool choice whose format nobody has named."""

import reprlib
from typing import Any

from raindrop.tools import dialects
from raindrop.tools.dialects.base import MODES
from raindrop.tools.dialects.gemini import camel, camel_fields
from raindrop.tools.dialects.openai import parallel_only
from raindrop.tools.envelopes import is_envelope
from raindrop.tools.jsonio import Json, plain_copy
from raindrop.tools.model import ChoiceMode, ToolChoice, ToolError

_CHOICE_KEYS = ("tool_choice", "function_call", "toolChoice", "functionCallingConfig", "function_calling_config")
_CONFIG_KEYS = ("toolConfig", "tool_config", "generation_config")
_CANONICAL_KEYS = {"toolName", "allowed", "parallel", "native"}


def parse_choice(value: Any, dialect: str | None = None) -> ToolChoice | None:
    """A choice from any provider's value for it, a mode's name, or a request body.

    A body that makes no choice gives None, or a choice with no mode if it sets the parallel flag.
    """
    if value is None or isinstance(value, ToolChoice):
        return value
    try:
        value = plain_copy(value)
        body: Json = {}
        if isinstance(value, dict) and (is_envelope(value) or value.keys() & {*_CHOICE_KEYS, *_CONFIG_KEYS}):
            body, value = value, _choice_in(value)
            if value is None:
                return parallel_only(body)
        return _read_choice(_respelled(value), dialect, body)
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        forms = 'auto, none, required, {"type": "tool", "toolName": NAME} or a provider\'s own value'
        raise ToolError(f"not a tool choice: {reprlib.repr(value)}; use {forms}") from None


def _choice_in(body: Json) -> Any:
    holders = [body] + [body.get(key) or {} for key in _CONFIG_KEYS]
    return next((holder[key] for holder in holders for key in _CHOICE_KEYS if holder.get(key)), None)


def _respelled(value: Any) -> Any:
    """A choice whose type is the name of a `ChoiceMode`, such as `ONE_OR_MORE`, as the attribute spells it."""
    if not isinstance(value, dict) or str(value.get("type", "")).upper() not in ChoiceMode.__members__:
        return value
    respelled = value | {"type": ChoiceMode[value["type"].upper()].value}
    if name := camel_fields(value).get("functionName"):
        respelled["toolName"] = name
    return respelled


def _read_choice(value: Any, dialect: str | None, body: Json) -> ToolChoice:
    choice = dialects.dialect(_detect(value, dialect)).read_choice_value(value, body)
    if choice is None or (choice.mode is None and choice != ToolChoice(parallel=bool(choice.parallel))):
        raise ValueError("it has no mode, and is not the parallel flag alone")
    if (choice.mode is ChoiceMode.SPECIFIC_FUNCTION) != bool(choice.name):
        raise ValueError("a name goes with that mode, and with no other")
    return choice


def _detect(value: Any, dialect: str | None) -> str:
    if isinstance(value, str):
        return "gemini-interactions" if value.lower() == "validated" else "openai"
    if value.keys() & _CANONICAL_KEYS:
        return "canonical"
    if "type" not in value:
        if "allowed_tools" in value:
            return "gemini-interactions"
        if "name" in value or "function" in value:
            return "openai"
        return "gemini" if {"mode", "allowedFunctionNames"} & set(map(camel, value)) else "bedrock"
    if value["type"] == "tool" or value["type"] in MODES:
        return "anthropic"
    return dialect if dialect and dialect != "canonical" else "openai-responses"
