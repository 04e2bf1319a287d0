"""Tool capture for Strands Agents."""

from collections.abc import Mapping
from typing import Any

from raindrop.capture.models import Request, Response, described
from raindrop.capture.scopes import Outcome, Scope
from raindrop.capture.wrappers import Invocation, modelled, run_scope, scoped, tool_scope
from raindrop.factory import FrameworkIntegration
from raindrop.plugins import Integration, Private, Seam, hookimpl

__all__ = ["RaindropStrands", "create_raindrop_strands"]

_NAME = "strands"


class RaindropStrands(FrameworkIntegration):
    """`handler.register_hooks(agent)` or `wrap(agent)` captures that agent's runs."""

    integration = _NAME
    targets = ("Agent", "HookRegistry")
    finish_reason_property = "strands.finish_reason"

    def register_hooks(self, agent: Any, **unused: Any) -> None:
        """Capture an agent, given itself or the hook registry that `Agent(hooks=[rd.handler])` passes."""
        self.wrap(agent)


create_raindrop_strands = RaindropStrands


def _open_run(call: Invocation) -> Scope | None:
    agent = call.instance
    return run_scope(_NAME, agent.name, agent, agent.hooks, input=call["prompt"])


def _run_outcome(event: Any) -> Outcome:
    output = str(event["result"]).rstrip("\n") if "result" in event else None
    return output, None


def _open_tool(call: Invocation) -> Scope | None:
    use = call["tool_use"]
    return tool_scope(_NAME, use["name"], use["input"], use["toolUseId"])


def _tool_outcome(event: Any) -> Outcome:
    """A tool's output and failure.

    Strands turns an exception into a result for the model, and an interrupt has none.
    """
    result = event.get("tool_result") if isinstance(event, Mapping) else None
    if result is None:
        return None, None
    blocks = [next(iter(block.values()), None) for block in result["content"]]
    output = blocks[0] if len(blocks) == 1 else blocks
    if result["status"] == "error":
        return output, getattr(event, "exception", None) or str(output)
    return output, None


def _describe(call: Invocation, events: list[Any]) -> tuple[Request, Response]:
    """Describe a call that no seam saw as one of Bedrock's Converse, whose shapes Strands' own types follow."""
    specs = call["tool_specs"]
    system = call["system_prompt"]
    body = {
        "messages": call["messages"],
        "system": [{"text": system}] if system else None,
        "toolConfig": {"tools": list(map(_declaration, specs)), "toolChoice": call["tool_choice"]} if specs else None,
    }
    answer = None
    if events and "stop" in events[-1]:
        reason, message, usage = events[-1]["stop"][:3]
        answer = {"stopReason": reason, "output": {"message": message}, "usage": usage}
    config = call.instance._model.get_config()
    return described("bedrock-converse", config.get("model_id") if isinstance(config, Mapping) else None, body, answer)


def _cancelled(call: Invocation) -> object:
    """Whether the agent has been cancelled, in which case Strands makes up an answer and calls no model."""
    signal = call.kwargs.get("cancel_signal")
    return signal and signal.is_set()


def _declaration(spec: Mapping[str, Any]) -> dict[str, Any]:
    return {"toolSpec": {key: spec[key] for key in ("name", "description", "inputSchema") if key in spec}}


def _declare(tool: Any) -> list[Any] | None:
    spec = getattr(tool, "tool_spec", None)
    return [_declaration(spec)] if isinstance(spec, Mapping) else None


INTEGRATION = Integration(
    name=_NAME,
    distribution="strands-agents",
    module="strands",
    requires="1.72",
    package="raindrop-strands",
    seams=[
        Seam("strands.agent.agent", "Agent.stream_async", scoped(_open_run, _run_outcome)),
        Seam("strands.tools.executors._executor", "ToolExecutor._stream", scoped(_open_tool, _tool_outcome)),
        Seam("strands.models._model_proxy", "ModelProxy.stream", modelled(_NAME, _describe, unless=_cancelled)),
    ],
    private=[Private("strands.models._model_proxy", "_model")],
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
