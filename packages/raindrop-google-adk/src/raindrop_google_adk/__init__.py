"""Tool capture for Google's Agent Development Kit."""

__lazy_modules__ = ["google.adk.tools.base_tool", "google.adk.tools.function_tool"]

from typing import Any

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool

from raindrop.capture.models import Request, Response, described
from raindrop.capture.scopes import Outcome, Scope
from raindrop.capture.wrappers import Invocation, modelled, run_scope, scoped, tool_scope
from raindrop.factory import FrameworkIntegration
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop_google_adk.active import get_active_interaction

__all__ = ["RaindropGoogleADK", "create_raindrop_google_adk", "get_active_interaction", "setup_google_adk"]

_NAME = "google-adk"
_FLOWS = "google.adk.flows.llm_flows"


class RaindropGoogleADK(FrameworkIntegration):
    """`wrap(runner)` captures one runner, and `setup()` all. A run's own user and session win over those given here."""

    integration = _NAME
    targets = ("Runner",)


create_raindrop_google_adk = RaindropGoogleADK
setup_google_adk = RaindropGoogleADK.create_and_setup


def _open_run(call: Invocation) -> Scope | None:
    runner = call.instance
    session = call["session_id"]
    name = getattr(runner.agent, "name", runner.app_name)
    asked = _text(call["new_message"])
    if run := run_scope(_NAME, name, runner, input=asked, user_id=call["user_id"], session_id=session):
        run.note({"google_adk.session_id": session})
    return run


def _run_outcome(event: Any) -> Outcome:
    """A run's output and failure, from its last event."""
    return _text(event.content), event.error_code and (event.error_message or event.error_code)


def _text(content: Any) -> str | None:
    parts = getattr(content, "parts", None) or ()
    return "".join(part.text for part in parts if part.text and not part.thought) or None


def _open_tool(call: Invocation) -> Scope | None:
    return tool_scope(_NAME, call["tool"].name, call["args"], call["tool_context"].function_call_id)


def _describe(call: Invocation, responses: list[Any]) -> tuple[Request, Response]:
    request = call.args[0]
    system = request.config.system_instruction
    body = _as_json(request.config, include={"tools", "tool_config"})
    body["contents"] = list(map(_as_json, request.contents))
    body["systemInstruction"] = {"parts": [{"text": system}]} if isinstance(system, str) else None
    answer = None
    if whole := [_as_json(response) for response in responses if not response.partial]:
        parts = [part for response in whole for part in response.get("content", {}).get("parts", ())]
        candidate = {"content": {"parts": parts}, "finishReason": whole[-1].get("finishReason", "STOP")}
        answer = {"candidates": [candidate], "usageMetadata": whole[-1].get("usageMetadata")}
    return described("gemini", request.model, body, answer)


def _as_json(model: Any, include: set[str] | None = None) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True, include=include)


_on_tool = scoped(_open_tool)
_in_model_scope = modelled(_NAME, _describe, agent=lambda call: call.args[1].agent.name)


def _on_responses(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """Put a model scope around the model's generator.

    The flow hands this method that generator, not yet started, the context of the agent whose turn it is, and the
    request as the callbacks have left it.
    """
    if len(args) < 3:
        return wrapped(*args, **kwargs)
    responses = _in_model_scope(lambda request, context: args[0], None, [args[2], args[1]], {})
    return wrapped(responses, *args[1:], **kwargs)


def _declare(tool: Any) -> list[Any] | None:
    if not isinstance(tool, BaseTool) and not callable(tool):
        return None
    tool = tool if isinstance(tool, BaseTool) else FunctionTool(tool)
    if declaration := tool._get_declaration():
        return [{"functionDeclarations": [_as_json(declaration)]}]
    return [{"type": "provider-defined", "id": tool.name, "name": tool.name}]


INTEGRATION = Integration(
    name=_NAME,
    distribution="google-adk",
    module="google.adk",
    requires="2.18",
    package="raindrop-google-adk",
    seams=[
        Seam("google.adk.runners", "Runner.run_async", scoped(_open_run, _run_outcome)),
        Seam(f"{_FLOWS}.tools._caller", "call_tool_async", _on_tool),
        Seam(f"{_FLOWS}.tools._live_caller", "call_tool_async", _on_tool),  # This module imports it by name.
        Seam(f"{_FLOWS}.base_llm_flow", "BaseLlmFlow._run_and_handle_error", _on_responses),
    ],
    private=[Private("google.adk.tools.base_tool", "_get_declaration")],
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
