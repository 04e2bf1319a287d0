"""Tool capture for DSPy."""

__lazy_modules__ = ["dspy"]

from typing import Any

import dspy

from raindrop.capture import bindings, scopes
from raindrop.capture.models import read_tools
from raindrop.capture.scopes import Outcome, Scope, wanted
from raindrop.capture.wrappers import Invocation, Work, followed, patch_overrides, run_scope, scoped, seams, tool_scope
from raindrop.factory import FrameworkIntegration
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop_dspy import requests

__all__ = ["RaindropDSPy", "create_raindrop_dspy"]

_NAME = requests.NAME


class RaindropDSPy(FrameworkIntegration):
    """`wrap(module)` captures that module's calls, and those of the modules inside it."""

    integration = _NAME
    targets = ("Module",)


create_raindrop_dspy = RaindropDSPy


def _open_module(call: Invocation) -> Scope | None:
    """Open a run for the outermost module or a wrapped one, and a task for each module inside."""
    module = call.instance
    name = type(call.instance).__name__
    scope = scopes.current()
    if not wanted(_NAME, bindings.binding_for(_NAME, module)):
        return None
    if scope and scope.kind in ("agent", "task") and not bindings.bound_to(module) and _callers():
        # A step's inputs are not recorded, since they repeat the prompt and may hold its tools.
        return Scope("task", name, integration=_NAME)
    # Some adapters never call their base class's methods, so each subclass is patched too.
    patch_overrides(dspy.Adapter, ("__call__", "acall"), _on_adapter)
    question = next(iter(call.kwargs.values())) if len(call.kwargs) == 1 else None
    inputs = {key: value for key, value in call.kwargs.items() if not _tools_in([value])} if call.kwargs else call.args
    return run_scope(_NAME, name, module, input=question if isinstance(question, str) else inputs)


def _callers() -> list[Any]:
    """The modules that are running, outermost first."""
    return dspy.settings.caller_modules or []


def _prediction(result: Any) -> Outcome:
    """A module's output: its prediction's fields, or the only one.

    `history` is left out, as it repeats the whole run.
    """
    if not hasattr(result, "toDict"):
        return result, None
    fields = {name: value for name, value in result.items() if name not in ("history", "termination_reason")}
    output = next(iter(fields.values())) if len(fields) == 1 else fields
    return output, None


def _open_tool(call: Invocation) -> Scope | None:
    return tool_scope(_NAME, call.instance.name, call.kwargs)


@followed
def _on_adapter(call: Invocation) -> Work | None:
    """Without native function calling, an adapter writes the tools among its inputs into the prompt."""
    if not wanted(_NAME):
        return None
    scope = Scope()
    tools = _tools_in(call["inputs"].values())
    callers = _callers()
    if len(callers) > 1 and vars(callers[-2]).get("generate_action") is callers[-1]:
        # An RLM module lists its own tools in the instructions of its `generate_action` step.
        tools += getattr(callers[-2], "_user_tools", {}).values()
    scope.in_prompt = (lambda: (read_tools(tools, _NAME), "dspy.prompt")) if tools else None
    return scope.work()


def _tools_in(values: Any) -> list[Any]:
    items = (item for value in values for item in (value if isinstance(value, list | tuple) else [value]))
    return [item for item in items if isinstance(item, dspy.Tool)]


def _declare(tool: Any) -> list[Any] | None:
    if not isinstance(tool, dspy.Tool) and not callable(tool):
        return None
    return [requests.declaration((tool if isinstance(tool, dspy.Tool) else dspy.Tool(tool)).as_function_tool())]


INTEGRATION = Integration(
    name=_NAME,
    distribution="dspy",
    module="dspy",
    requires="3.5",
    package="raindrop-dspy",
    seams=[
        *seams(scoped(_open_module, _prediction), "dspy.primitives.module", "Module.__call__", "Module.acall"),
        # Optimisers copy modules, and the copies must stay wrapped.
        Seam("dspy.primitives.base_module", "BaseModule.deepcopy", bindings.carry),
        *seams(scoped(_open_tool), "dspy.adapters.types.tool", "Tool.__call__", "Tool.acall"),
        *seams(_on_adapter, "dspy.adapters.base", "Adapter.__call__", "Adapter.acall"),
        *requests.SEAMS,
    ],
    private=[Private("dspy.predict.rlm", "_user_tools"), Private("dspy._vendor.lm15.transports._types", "_chunks")],
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
