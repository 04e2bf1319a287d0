"""Tool capture for DSPy."""

import sys
from typing import Any

from raindrop.capture import bindings, frames
from raindrop.capture.activation import Activation, follow
from raindrop.capture.overrides import read_tools
from raindrop.capture.scopes import Outcome, Scope, open_run, wanted
from raindrop.capture.wrappers import Invocation, scoped, tool_scope
from raindrop.factory import FrameworkIntegration
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop.tools.model import ToolList
from raindrop_dspy import requests

__all__ = ["RaindropDSPy", "create_raindrop_dspy"]

_NAME = requests.NAME


class RaindropDSPy(FrameworkIntegration):
    """`wrap(module)` captures that module's calls, and those of the modules inside it."""

    integration = _NAME
    targets = ("Module",)


create_raindrop_dspy = RaindropDSPy


def _open_module(call: Invocation) -> Scope | None:
    module, name, frame = call.instance, type(call.instance).__name__, frames.current()
    binding = bindings.binding_for(_NAME, module)
    if not wanted(_NAME, binding):
        return None
    if frame and frame.kind in ("agent", "task") and id(module) not in bindings.bound and _inside_a_module():
        return Scope("task", name, integration=_NAME)  # a step's inputs repeat the prompt, and may hold its tools
    question = next(iter(call.kwargs.values())) if len(call.kwargs) == 1 else None
    inputs = {key: value for key, value in call.kwargs.items() if not _tools_in([value])} if call.kwargs else call.args
    return open_run(_NAME, name, binding, input=question if isinstance(question, str) else inputs)


def _inside_a_module() -> bool:
    return bool(sys.modules["dspy"].settings.caller_modules)


def _prediction(result: Any) -> Outcome:
    """A prediction's fields, or its only one. `history` repeats the whole run."""
    if not hasattr(result, "toDict"):
        return result, None
    fields = {name: value for name, value in result.items() if name not in ("history", "termination_reason")}
    return next(iter(fields.values())) if len(fields) == 1 else fields, None


def _open_tool(call: Invocation) -> Scope | None:
    return tool_scope(_NAME, call.instance.name, call.kwargs)


def _on_adapter(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """Without native function calling, an adapter writes the tools among its inputs into the prompt."""
    if not wanted(_NAME):
        return wrapped(*args, **kwargs)
    call, frame = Invocation(wrapped, instance, args, kwargs), frames.Frame("scope", frames.current())

    def in_prompt() -> tuple[ToolList, str] | None:
        tools = _tools_in(call["inputs"].values())
        return (read_tools(tools, _NAME), "dspy.prompt") if tools else None

    frame.in_prompt = in_prompt
    return follow(Activation(frame), lambda result, error: None, wrapped, args, kwargs)


def _tools_in(values: Any) -> list[Any]:
    items = (item for value in values for item in (value if isinstance(value, list | tuple) else [value]))
    return [item for item in items if isinstance(item, sys.modules["dspy"].Tool)]


def _declare(tool: Any) -> list[Any] | None:
    import dspy

    if not isinstance(tool, dspy.Tool) and not callable(tool):
        return None
    return [requests.declaration((tool if isinstance(tool, dspy.Tool) else dspy.Tool(tool)).as_function_tool())]


_on_module = scoped(_open_module, _prediction)
_on_tool = scoped(_open_tool)
_BOTH = ("__call__", "acall")

INTEGRATION = Integration(
    name=_NAME,
    distribution="dspy",
    module="dspy",
    requires="3.5",
    package="raindrop-dspy",
    seams=[
        *(Seam("dspy.primitives.module", f"Module.{method}", _on_module) for method in _BOTH),
        Seam("dspy.primitives.base_module", "BaseModule.deepcopy", bindings.carry),  # as optimisers do
        *(Seam("dspy.adapters.types.tool", f"Tool.{method}", _on_tool) for method in _BOTH),
        *(Seam("dspy.adapters.base", f"Adapter.{method}", _on_adapter) for method in _BOTH),
        *requests.SEAMS,
    ],
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
