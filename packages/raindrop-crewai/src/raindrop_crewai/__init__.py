"""Tool capture for CrewAI."""

import sys
from typing import Any

from raindrop.capture import bindings, scopes
from raindrop.capture.models import Offered, Request, Response, Unknown, described, read_tools
from raindrop.capture.scopes import Outcome, Scope, privacy_for, wanted, without_messages
from raindrop.capture.wrappers import Invocation, modelled, patch_overrides, run_scope, scoped, seams, tool_scope
from raindrop.factory import FrameworkIntegration, common_order
from raindrop.plugins import Integration, hookimpl

__all__ = ["RaindropCrewAI", "create_raindrop_crewai", "setup_crewai"]

_NAME = "crewai"
_STRUCTURED = "crewai.tools.structured_tool"


class RaindropCrewAI(FrameworkIntegration):
    """`wrap(crew)` captures one crew or agent, and `setup()` all."""

    integration = _NAME
    targets = ("Crew", "Agent")
    positional = common_order(without=("disable_auto_instrument",))


create_raindrop_crewai = RaindropCrewAI
setup_crewai = RaindropCrewAI.create_and_setup


def _open_run(call: Invocation) -> Scope | None:
    target = call.instance
    if hasattr(target, "tasks") and target.stream:
        return None  # A streaming crew returns at once, and kicks itself off again as its output is read.
    name = getattr(target, "name", None) or getattr(target, "role", "crew")
    if run := run_scope(_NAME, str(name), target, input=call["inputs"] or call["messages"]):
        _patch_models()
    return run


def _open_member(call: Invocation) -> Scope | None:
    """An agent that works on a task is a run of its own only if it was wrapped itself."""
    return _open_run(call) if bindings.bound_to(call.instance) else None


def _open_task(call: Invocation) -> Scope | None:
    task = call.instance
    agent = call["agent"] or call.instance.agent
    if not wanted(_NAME):
        return None
    _patch_models()  # A task may be run with no crew.
    # A task's name defaults to its description, which is content.
    name = task.name if task.name and task.name != task.description else getattr(agent, "role", "task")
    return Scope("task", name, integration=_NAME, input=task.description)


def _open_planning(call: Invocation) -> Scope | None:
    """Withhold the planner's messages if any agent's tools are withheld.

    The planner's task and prompt quote every agent's tools, in prose from which they cannot be cut out.
    """
    if (privacy := privacy_for(_NAME)) is None:
        return None
    scope = scopes.current()
    agents = filter(None, (bindings.bound_to(task.agent) for task in call.instance.tasks))
    by_an_agent = any(each.override or not each.recorder.privacy.tools for each in agents)
    by_the_crew = scopes.override_for(scope) or not privacy.tools
    return without_messages(scope) if by_an_agent or by_the_crew else None


def _patch_models() -> None:
    """Patch every subclass of `BaseLLM`.

    This is repeated for each run, since the program may define one at any time.
    """
    patch_overrides(sys.modules["crewai.llms.base_llm"].BaseLLM, ("call", "acall"), _on_model)


def _outcome(result: Any) -> Outcome:
    output = result if isinstance(result, str) else getattr(result, "raw", None)
    return output, None


def _open_tool(call: Invocation) -> Scope | None:
    return tool_scope(_NAME, call.instance.name, call.kwargs or list(call.args))


def _open_prompted_tool(call: Invocation) -> Scope | None:
    return tool_scope(_NAME, call.instance.name, call["input"])


def _in_prompt(call: Invocation) -> tuple[Offered, str | None] | None:
    """For a model without function calling, CrewAI describes the tools in its first message."""
    agent = call["from_agent"]
    messages = call["messages"]
    if not (isinstance(messages, list) and messages and "Tool Name:" in str(messages[0].get("content"))):
        return None
    if agent is None:  # The call that forces an answer after `max_iter` does not name its agent.
        return Unknown("crewai.prompt"), None
    if tools := getattr(getattr(agent, "agent_executor", None), "original_tools", None):
        return read_tools(tools, _NAME), "crewai.prompt"
    return read_tools(agent.tools or [], _NAME), "crewai.agent.tools"


def _describe(call: Invocation, results: list[Any]) -> tuple[Request, Response]:
    given = call["messages"]
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
    answer = None
    for result in results:
        calls = isinstance(result, list)
        message = {"tool_calls": result} if calls else {"content": str(result)}
        answer = {"choices": [{"message": message, "finish_reason": "tool_calls" if calls else "stop"}]}
    return described("openai-chat", call.instance.model, {"messages": messages, "tools": call["tools"]}, answer)


def _declare(tool: Any) -> list[Any] | None:
    # Python 3.13, on which CrewAI runs, has no lazy imports, and loading this plugin must not load CrewAI.
    from crewai.tools.base_tool import BaseTool
    from crewai.tools.structured_tool import CrewStructuredTool
    from crewai.utilities.agent_utils import convert_tools_to_openai_schema

    return list(convert_tools_to_openai_schema([tool])[0]) if isinstance(tool, BaseTool | CrewStructuredTool) else None


_on_model = modelled(_NAME, _describe, in_prompt=_in_prompt)

INTEGRATION = Integration(
    name=_NAME,
    distribution="crewai",
    module="crewai",
    requires="1.15",
    package="raindrop-crewai",
    seams=[
        *seams(scoped(_open_run, _outcome), "crewai.crew", "Crew.kickoff", "Crew.akickoff"),
        *seams(scoped(_open_run, _outcome), "crewai.agent.core", "Agent.kickoff", "Agent.kickoff_async"),
        *seams(scoped(_open_member, _outcome), "crewai.agent.core", "Agent.execute_task", "Agent.aexecute_task"),
        # `kickoff_for_each` runs copies, which must stay wrapped.
        *seams(bindings.carry, "crewai", "Crew.copy", "Agent.copy"),
        *seams(scoped(_open_planning), "crewai.utilities.planning_handler", "CrewPlanner._handle_crew_planning"),
        *seams(scoped(_open_task, _outcome), "crewai.task", "Task._execute_core", "Task._aexecute_core"),
        *seams(scoped(_open_tool), "crewai.tools.base_tool", "BaseTool.run", "BaseTool.arun", "Tool.run", "Tool.arun"),
        *seams(scoped(_open_prompted_tool), _STRUCTURED, "CrewStructuredTool.invoke", "CrewStructuredTool.ainvoke"),
    ],
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
