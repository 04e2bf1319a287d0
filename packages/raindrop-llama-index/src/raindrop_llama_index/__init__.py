"""Tool capture for LlamaIndex's agents and agent workflows."""

__lazy_modules__ = ["asyncio", "llama_index.core.tools"]

import asyncio
import functools
from typing import Any

from llama_index.core.tools import BaseTool, FunctionTool

from raindrop.capture.bindings import bound_to
from raindrop.capture.models import Offered, Request, Response, described, read_tools
from raindrop.capture.scopes import Scope, wanted
from raindrop.capture.wrappers import Invocation, Work, followed, modelled, run_scope, scoped, tool_scope
from raindrop.factory import FrameworkIntegration
from raindrop.guard import contained
from raindrop.plugins import Integration, Private, Seam, hookimpl

__all__ = ["RaindropLlamaIndex", "create_raindrop_llama_index"]

_NAME = "llama-index"


class RaindropLlamaIndex(FrameworkIntegration):
    """`wrap(agent)` captures the runs of an agent or an `AgentWorkflow`."""

    integration = _NAME
    targets = ("BaseWorkflowAgent", "AgentWorkflow")


create_raindrop_llama_index = RaindropLlamaIndex


@followed
def _on_run(call: Invocation) -> Work | None:
    """`run` only starts the workflow's tasks, which inherit the scope. The handler that it returns has the result."""
    target, prompt = call.instance, call.kwargs.get("user_msg") or next(iter(call.args), None)
    text = prompt if isinstance(prompt, str) else getattr(prompt, "content", None)
    if (run := run_scope(_NAME, getattr(target, "name", type(target).__name__), target, input=text)) is None:
        return None

    def started(handler: Any, error: BaseException | None) -> None:
        if error:
            run.end(error=error)
        else:
            handler._result_task.add_done_callback(functools.partial(_end_run, run))

    return run.active(), started


def _end_run(run: Scope, task: asyncio.Task[Any]) -> None:
    with contained("ending a LlamaIndex run"):
        if task.cancelled() or type(task.exception()).__name__ == "WorkflowCancelledByUser":
            run.end(error=asyncio.CancelledError())
        elif error := task.exception():
            run.end(error=error)
        else:
            result = task.result().result
            run.end(result.response.content if hasattr(result, "response") else result)


@followed
def _on_tool(call: Invocation) -> Work | None:
    use = call["ev"]
    if (scope := tool_scope(_NAME, use.tool_name, use.tool_kwargs, use.tool_id)) is None:
        return None

    def end(result: Any, error: BaseException | None) -> None:
        if error:  # A tool that waits for a person is stopped by an exception, and is run again once they answer.
            scope.end(error=None if type(error).__name__ == "WaitingForEvent" else error)
        elif (output := result.tool_output).is_error:
            scope.end(error=output.exception or output.content or "error")
        else:
            scope.end(output.content)

    return scope.active(), end


@scoped
def _as_member(call: Invocation) -> Scope | None:
    """An `AgentWorkflow` never calls its agents' `run`, so each step takes its agent's name and binding here."""
    binding = bound_to(call.instance)
    if not wanted(_NAME, binding):
        return None
    scope = Scope(recorder=binding.recorder, override=binding.override) if binding else Scope()
    scope.agent = call.instance.name
    scope.sends_some_tools = True  # A `CodeActAgent` sends `handoff` as a tool, and writes the others into its prompt.
    return scope


def _tools_in_prompt(call: Invocation) -> tuple[Offered, str] | None:
    tools = call["tools"]
    return (read_tools(tools, _NAME), "llama_index.prompt") if tools else None


def _describe(call: Invocation, outputs: list[Any]) -> tuple[Request, Response]:
    """A step whose LLM uses no supported SDK. The agent builds the prompt inside the step, so that is not seen."""
    answer = None
    for output in outputs:
        calls = [
            {"id": use.tool_id, "function": {"name": use.tool_name, "arguments": use.tool_kwargs}}
            for use in output.tool_calls
        ]
        message = {"content": output.response.content, "tool_calls": calls}
        answer = {"choices": [{"message": message, "finish_reason": "tool_calls" if calls else "stop"}]}
    request, response = described("openai-chat", call.instance.llm.metadata.model_name, {"messages": []}, answer)
    request.tools, request.source = read_tools(call["tools"], _NAME), "llama_index.agent.tools"
    return request, response


def _declare(tool: Any) -> list[Any] | None:
    if not isinstance(tool, BaseTool):
        if not callable(tool):
            return None
        tool = FunctionTool.from_defaults(tool)
    about = tool.metadata
    return [{"name": about.name, "description": about.description, "parameters": about.get_parameters_dict()}]


def _seams() -> list[Seam]:
    package = "llama_index.core.agent.workflow"
    found = []
    for module, kind in (("base_agent", "BaseWorkflowAgent"), ("multi_agent_workflow", "AgentWorkflow")):
        found.append(Seam(f"{package}.{module}", f"{kind}.run", _on_run))
        found.append(Seam(f"{package}.{module}", f"{kind}.call_tool", _on_tool))
    for module, kind, in_prompt in (
        ("function_agent", "FunctionAgent", None),
        ("react_agent", "ReActAgent", _tools_in_prompt),
        ("codeact_agent", "CodeActAgent", _tools_in_prompt),
    ):
        for wrapper in (modelled(_NAME, _describe, in_prompt=in_prompt), _as_member):  # The later is the outer.
            found.append(Seam(f"{package}.{module}", f"{kind}.take_step", wrapper))
    return found


INTEGRATION = Integration(
    name=_NAME,
    distribution="llama-index-core",
    module="llama_index.core",
    requires="0.14.26",
    package="raindrop-llama-index",
    seams=_seams(),
    private=[Private("workflows.handler", "_result_task")],
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
