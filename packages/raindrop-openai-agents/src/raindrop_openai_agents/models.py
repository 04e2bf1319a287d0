"""Model scopes, for the models whose requests no seam sees, and the SDK's tool objects."""

__lazy_modules__ = ["agents", "agents.models.openai_responses"]

import inspect
from typing import Any, get_args, get_origin

import agents
from agents.models.openai_responses import Converter

from raindrop.capture.models import Request, Response, described
from raindrop.capture.scopes import wanted
from raindrop.capture.wrappers import Invocation, modelled, patch

NAME = "openai-agents"


def follow_model(call: Invocation, model: Any) -> None:
    """`Model`'s methods are abstract, so each class is patched when a run first uses it."""
    for method in ("get_response", "stream_response"):
        if hasattr(type(model), method) and wanted(NAME):
            patch(type(model), method, _on_model)


def declare(tool: Any) -> list[Any] | None:
    if inspect.isroutine(tool):
        tool = agents.function_tool(tool)
    if isinstance(tool, agents.Handoff):
        return _declarations([], [tool])
    kinds = tuple(get_origin(kind) or kind for kind in get_args(agents.Tool))
    return _declarations([tool], []) if isinstance(tool, kinds) else None


def _declarations(tools: list[Any], handoffs: list[Any]) -> list[Any]:
    deferred = any(getattr(tool, "defer_loading", False) for tool in tools)
    return Converter.convert_tools(tools, handoffs, allow_opaque_tool_search_surface=deferred).tools


def _describe(call: Invocation, results: list[Any]) -> tuple[Request, Response]:
    # Arguments are read by position too, since a subclass may name its parameters as it likes.
    order = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs")
    given = {**dict(zip(order, call.args, strict=False)), **call.kwargs}
    tools = _declarations(given["tools"], given["handoffs"])
    body = {"instructions": given["system_instructions"], "input": given["input"], "tools": tools}
    last = getattr(results[-1], "response", results[-1]) if results else None
    answer = None
    if last is not None and hasattr(last, "output"):
        usage = last.usage and {"input_tokens": last.usage.input_tokens, "output_tokens": last.usage.output_tokens}
        answer = {"status": getattr(last, "status", None) or "completed", "output": last.output, "usage": usage}
    model = getattr(call.instance, "model", None)
    name = model if isinstance(model, str) else type(call.instance).__name__
    return described("openai-responses", name, body, answer)


_on_model = modelled(NAME, _describe)
