"""The rules of Gemini's models, on Google's own API and on Vertex AI."""

import re
from typing import Any

from raindrop.formats.writers.gemini import STAND_IN_LOSS, predates_signatures, sign_calls
from raindrop.tools.jsonio import dumps
from raindrop_playground.replay.patching import spelling
from raindrop_playground.replay.rules.outgoing import Outgoing, inside, objects

_PENALTIES = ("frequencyPenalty", "presencePenalty")


def fit_settings(request: Outgoing) -> None:
    if request.format != "gemini":
        return
    config = inside(request.body, "generationConfig")
    found = re.search(r"gemini-(\d+)(?:\.(\d+))?", request.model)
    recent = found and (int(found[1]), int(found[2] or 0)) >= (3, 6)
    if request.provider == "gcp.gemini":
        request.leave_out(config, _PENALTIES, "the Gemini API takes no penalties")
    elif recent or "gemini-3.5-flash-lite" in request.model:
        request.leave_out(config, _PENALTIES, f"{request.model} takes no penalties")


def fit_request(request: Outgoing) -> None:
    if request.format != "gemini":
        return
    contents = list(objects(request.body.get("contents")))
    parts = [part for content in contents for part in objects(content.get("parts"))]
    if predates_signatures(request.model):
        for part in parts:
            for kind in ("functionCall", "functionResponse"):
                if inside(part, kind).pop("id", None):
                    request.losses.append("The ids of tool calls are left out: Gemini takes none before version 3.")
    else:
        if sign_calls(contents):
            request.losses.append(STAND_IN_LOSS)
        for result in (inside(part, "functionResponse") for part in parts):
            if "parts" not in result and _has_reference(result.get("response")):
                result["response"] = {"output": dumps(result["response"])}
                request.losses.append(
                    "A tool result that holds $ref is sent as text: Gemini 3 reads that key as a reference to media."
                )
    if request.foreign:
        _leave_out_the_other_apis_fields(request, parts)


def _leave_out_the_other_apis_fields(request: Outgoing, parts: list[Any]) -> None:
    body, why = request.body, f"{request.api.label} has no such field"
    if request.provider == "gcp.vertex_ai":
        tools = list(objects(body.get("tools")))
        request.leave_out(body, ("store",), why)
        for holder in (body, *parts, *tools):
            request.leave_out(holder, ("fileSearch", "cacheControl", "partMetadata"), why)
        if not all(tools):
            body["tools"] = [tool for tool in tools if tool]
        return
    request.leave_out(body, ("modelArmorConfig",), why)
    request.leave_out(inside(body, "generationConfig"), ("routingConfig", "audioTimestamp"), why)
    calling = inside(inside(body, "toolConfig"), "functionCallingConfig")
    request.leave_out(calling, ("streamFunctionCallArguments",), why)
    for setting in objects(body.get(spelling("safetySettings", body) or "")):
        request.leave_out(setting, ("method",), why)
    for part in parts:
        request.leave_out(inside(part, "functionCall"), ("partialArgs",), why)


def _has_reference(value: Any) -> bool:
    if isinstance(value, dict):
        return "$ref" in value or any(map(_has_reference, value.values()))
    return isinstance(value, list) and any(map(_has_reference, value))


def review(request: Outgoing) -> None:
    if request.format != "gemini":
        return

    def given(name: str) -> bool:
        return bool(request.body.get(spelling(name, request.body) or name))

    beside = [name for name in ("tools", "toolConfig", "systemInstruction") if given(name)]
    if given("cachedContent") and beside:
        request.faults.append(f"Gemini takes no {' or '.join(beside)} beside cachedContent, which holds its own.")
