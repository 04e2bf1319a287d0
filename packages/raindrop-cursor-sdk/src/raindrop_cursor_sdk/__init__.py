"""Tool capture for the Cursor Agent SDK.

Cursor calls the model from its own servers. The SDK only talks to a bridge process, so the seams are on that exchange.
"""

__lazy_modules__ = ["raindrop_cursor_sdk.agents", "raindrop_cursor_sdk.runs"]

import weakref
from typing import Any

from raindrop.capture.bindings import binding_for, carry
from raindrop.capture.scopes import Declarations, Scope, wanted
from raindrop.capture.wrappers import Invocation, Work, followed, scoped
from raindrop.factory import FrameworkIntegration
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop_cursor_sdk.agents import define, definition_of, forget
from raindrop_cursor_sdk.runs import Run, running

__all__ = ["RaindropCursorSDK", "create_raindrop_cursor_sdk"]

_NAME = "cursor-sdk"
_wrapped: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()  # A message names its agent by id.


class RaindropCursorSDK(FrameworkIntegration):
    """`wrap` captures the runs of one agent, or of all a client's agents."""

    integration = _NAME
    targets = ("Agent", "AsyncAgent", "Client", "AsyncClient")

    def wrap[T](self, target: T, tools: Declarations | None = None) -> T:
        super().wrap(target, tools)
        if agent_id := getattr(target, "agent_id", None):
            _wrapped[agent_id] = target
        return target


create_raindrop_cursor_sdk = RaindropCursorSDK


@followed
def _on_request(call: Invocation) -> Work | None:
    """Every agent's options are noted, since the program may wrap it afterwards."""
    method, message = call["method"], call["message"]
    if method in ("CloseAgent", "DeleteAgent"):
        forget(message["agentId"])
    if method not in ("CreateAgent", "ResumeAgent"):
        return None

    def answered(answer: Any, error: BaseException | None) -> None:
        if error is None:
            define(answer["agentId"], message.get("options") or {}, answer.get("model"))

    return Scope().active(), answered


@followed
def _on_stream(call: Invocation) -> Work | None:
    if call["method"] != "Send":
        return None
    message = call["message"]
    agent_id = message["agentId"]
    definition = definition_of(agent_id)
    definition.use_model((message.get("options") or {}).get("model"))
    binding = binding_for(_NAME, _wrapped.get(agent_id), call.instance)
    return Run(_NAME, definition, binding, message).work() if wanted(_NAME, binding) else None


@scoped
def _on_custom_tool(call: Invocation) -> Scope | None:
    """The bridge calls back on a thread of its own. Model calls that the tool makes there belong to the run."""
    request = call["request"]
    run = running.get(request.get("agentId") or request.get("agent_id"))
    return Scope("tool", parent=run) if run else None


def _seams(module: str, client: str) -> list[Seam]:
    wrappers = {"_agent_unary": _on_request, "_agent_stream": _on_stream, "with_options": carry}
    return [Seam(f"cursor_sdk.{module}", f"{client}.{name}", wrapper) for name, wrapper in wrappers.items()]


INTEGRATION = Integration(
    name=_NAME,
    distribution="cursor-sdk",
    module="cursor_sdk",
    requires="1.1",
    capture="catalog (cursor.tools), or unknown",
    package="raindrop-cursor-sdk",
    seams=[
        *_seams("_client", "Client"),
        *_seams("_async_client", "AsyncClient"),
        Seam("cursor_sdk._tool_callback", "_dispatch_tool_call", _on_custom_tool),
    ],
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
