"""Tool capture for Pydantic AI."""

__lazy_modules__ = ["pydantic_ai", "pydantic_ai.agent", "pydantic_ai.native_tools", "raindrop_pydantic_ai.capability"]

import inspect
from typing import Any

from pydantic_ai import FunctionToolset, Tool, ToolDefinition
from pydantic_ai.agent import Agent, WrapperAgent
from pydantic_ai.native_tools import AbstractNativeTool

from raindrop.capture.bindings import binding_for
from raindrop.capture.scopes import Declarations, wanted
from raindrop.factory import FrameworkIntegration
from raindrop.guard import contained, warn_once
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop_pydantic_ai.capability import Capture, in_workflow
from raindrop_pydantic_ai.name import NAME

__all__ = ["RaindropPydanticAI", "create_raindrop_pydantic_ai"]


class RaindropPydanticAI(FrameworkIntegration):
    """`wrap(agent)` captures that agent's runs, however they are started."""

    integration = NAME
    finish_reason_property = "pydantic_ai.finish_reason"

    def wrap[T](self, agent: T, tools: Declarations | None = None) -> T:
        inner: object = agent
        while isinstance(inner, WrapperAgent):
            inner = inner.wrapped
        if not isinstance(inner, Agent):
            raise TypeError(f"wrap() takes a Pydantic AI agent, not {type(agent).__name__}")
        super().wrap(inner, tools)
        return agent


create_raindrop_pydantic_ai = RaindropPydanticAI


def _iter(wrapped: Any, agent: Any, args: Any, kwargs: Any) -> Any:
    """Every way to run an agent goes through `iter`, which takes capabilities for that run alone."""
    with contained("starting a Pydantic AI run"):
        binding = binding_for(NAME, agent)
        if wanted(NAME, binding):
            if not in_workflow(agent):
                capture = Capture(binding, names_conversation=bool(kwargs.get("conversation_id")))
                kwargs = {**kwargs, "capabilities": [*(kwargs.get("capabilities") or ()), capture]}
            elif binding:
                warn_once("durable", "raindrop: a durable agent cannot be wrapped; call raindrop.init() in its worker")
    return wrapped(*args, **kwargs)


def declare(tool: Any) -> list[Any] | None:
    match Tool(tool) if inspect.isroutine(tool) else tool:
        case Tool(tool_def=definition):
            return declare(definition)
        case ToolDefinition(name=name, description=description, parameters_json_schema=schema, strict=strict):
            return [{"name": name, "description": description, "parameters": schema, "strict": strict}]
        case FunctionToolset(tools=members):
            return [declaration for member in members.values() for declaration in declare(member) or ()]
        case AbstractNativeTool(kind=kind):
            return [{"type": "provider-defined", "id": kind, "name": kind}]
    return None


INTEGRATION = Integration(
    name=NAME,
    distribution="pydantic-ai-slim",
    module="pydantic_ai",
    requires="2.85",
    package="raindrop-pydantic-ai",
    seams=(Seam("pydantic_ai.agent", "Agent.iter", _iter),),
    declare=declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
