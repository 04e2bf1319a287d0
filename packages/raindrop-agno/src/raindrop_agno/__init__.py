"""Tool capture for Agno's agents, teams and workflows."""

__lazy_modules__ = ["agno.tools"]

import inspect
import sys
from typing import Any

from agno.tools import Function, Toolkit

from raindrop.capture import bindings
from raindrop.capture.models import Request, Response, described
from raindrop.capture.scopes import Outcome, Scope, Summary, wanted
from raindrop.capture.wrappers import (
    Invocation,
    Work,
    followed,
    modelled,
    patch_overrides,
    run_scope,
    scoped,
    seams,
    tool_scope,
)
from raindrop.factory import FrameworkIntegration, common_order
from raindrop.plugins import Integration, Seam, hookimpl

__all__ = ["RaindropAgno", "create_raindrop_agno"]

_NAME = "agno"


class RaindropAgno(FrameworkIntegration):
    """`wrap(agent)` captures the runs of an agent, a team or a workflow."""

    integration = _NAME
    targets = ("Agent", "Team", "Workflow")
    positional = common_order(without=("disable_auto_instrument",))


create_raindrop_agno = RaindropAgno


def _open_run(call: Invocation) -> Scope | None:
    """Open the run of an agent, a team or a workflow."""
    target = call.instance
    name = target.name or type(target).__name__
    user = call["user_id"] or target.user_id
    run = run_scope(_NAME, name, target, input=call["input"], user_id=user, session_id=call["session_id"])
    if run and getattr(target, "model", None):
        # A model class may replace the tool loop without calling its base, and the program may define one at any time.
        patch_overrides(sys.modules["agno.models.base"].Model, _LOOPS, _on_loop)
    return run


@scoped
def _on_side_request(call: Invocation) -> Scope | None:
    """A scope for a side request, which Agno makes for memories, a summary or follow-ups.

    It counts as a tool, so that the agent's override does not reach it. Its tokens are added to the run's event, but
    its text is not the run's answer.
    """
    scope = Scope("tool") if wanted(_NAME) else None
    if scope and scope.summary:
        scope.summary = Summary(usage=scope.summary.usage)
    return scope


def _run_outcome(result: Any) -> Outcome:
    """A run's output and failure. Agno reports a failure in the result, and a stream may end with a mere fragment."""
    state = str(getattr(result, "event", None) or getattr(result, "status", ""))
    content = getattr(result, "content", None)
    if state.lower().endswith("error"):
        return None, str(content or "error")
    if state.endswith("Content"):
        return None, None
    return content, None


@followed
def _on_tool(call: Invocation) -> Work | None:
    use = call.instance
    if (scope := tool_scope(_NAME, use.function.name, use.arguments, use.call_id)) is None:
        return None

    def end(execution: Any, error: BaseException | None) -> None:
        result = getattr(execution, "result", None)
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            # A tool that streams, as a team's delegation does, hands back a generator and does its work later.
            items: list[Any] = []
            scope.yielded = items.append  # type: ignore[method-assign,assignment]
            execution.result = use.result = scope.run(lambda: result, (), {}, lambda _: (_streamed_text(items), None))
        else:
            failed = getattr(execution, "status", None) == "failure"
            scope.end(result, (execution.error or "error") if failed else error)

    return scope.active(), end


def _streamed_text(items: list[Any]) -> str:
    """What the model is told of a tool's stream: its values, and the content of a run's events."""
    kinds = ("RunContent", "WorkflowCompleted")
    told = (item for item in items if not hasattr(item, "event") or str(item.event).endswith(kinds))
    return "".join(str(item.content or "") if hasattr(item, "content") else str(item) for item in told)


def _describe(call: Invocation, responses: list[Any]) -> tuple[Request, Response]:
    """Describe a call that no seam saw as one of Chat Completions, whose shapes Agno's own types follow."""
    fields = ("role", "content", "tool_calls", "tool_call_id")
    messages = [{name: getattr(message, name) for name in fields} for message in call["messages"] or ()]
    tools = [declaration for tool in call["tools"] or () for declaration in _declare(tool, prepared=True) or [tool]]
    answer = None
    if responses := [response for response in responses if hasattr(response, "response_usage")]:
        text = "".join(response.content for response in responses if isinstance(response.content, str))
        calls = [each for response in responses for each in response.tool_calls or ()]
        counts = [response.response_usage for response in responses if response.response_usage]
        choice = {"message": {"content": text, "tool_calls": calls}, "finish_reason": "tool_calls" if calls else "stop"}
        usage = {
            "prompt_tokens": sum(count.input_tokens for count in counts),
            "completion_tokens": sum(count.output_tokens for count in counts),
        }
        answer = {"choices": [choice], "usage": usage if counts else None}
    body = {"messages": messages, "tools": tools, "tool_choice": call["tool_choice"]}
    return described("openai-chat", call.instance.id, body, answer)


def _declare(tool: Any, *, prepared: bool = False) -> list[Any] | None:
    """The declarations for a toolkit, a function or a callable. A `prepared` function has its schema already."""
    if isinstance(tool, Toolkit):
        return [declaration for function in tool.get_functions().values() for declaration in _declare(function) or ()]
    if isinstance(tool, Function):
        if not prepared:
            tool = tool.model_copy(deep=True)  # Processing edits the function, so it is done on a copy.
            tool.process_entrypoint()
    elif callable(tool):
        tool = Function.from_callable(tool)
    else:
        return None
    sent = ("name", "description", "parameters", "strict")
    return [{"type": "function", "function": {key: value for key, value in tool.to_dict().items() if key in sent}}]


def _describe_loop(call: Invocation, responses: list[Any]) -> tuple[Request, Response]:
    """Describe a tool loop in which no request was seen, because the cache answered or the model has its own loop."""
    request, response = _describe(call, responses)
    if not call.instance.cache_response:
        request.source = "agno.agent.tools"
    return request, response


_on_loop = modelled(_NAME, _describe_loop, cache_hit=lambda call: bool(call.instance.cache_response))
_LOOPS = ("response", "aresponse", "response_stream", "aresponse_stream")
_INVOKES = ("invoke", "ainvoke", "invoke_stream", "ainvoke_stream")
_SIDE_REQUESTS = ("make_memories", "amake_memories", "process_learnings", "aprocess_learnings")


def _run_seams(module: str, kind: str) -> list[Seam]:
    runs = (f"{kind}.{method}" for method in ("run", "arun", "continue_run", "acontinue_run"))
    return [*seams(scoped(_open_run, _run_outcome), module, *runs), Seam(module, f"{kind}.deep_copy", bindings.carry)]


INTEGRATION = Integration(
    name=_NAME,
    distribution="agno",
    module="agno",
    requires="3.3.7",
    package="raindrop-agno",
    seams=[
        *_run_seams("agno.agent.agent", "Agent"),
        *_run_seams("agno.team.team", "Team"),
        *_run_seams("agno.workflow.workflow", "Workflow"),
        *seams(_on_side_request, "agno.agent._managers", *_SIDE_REQUESTS),
        *seams(_on_side_request, "agno.team._managers", *(f"_{name}" for name in _SIDE_REQUESTS)),
        Seam("agno.session.summary", "SessionSummaryManager.create_session_summary", _on_side_request),
        Seam("agno.session.summary", "SessionSummaryManager.acreate_session_summary", _on_side_request),
        *seams(_on_side_request, "agno.agent._response", "_run_followups_model", "_arun_followups_model"),
        *seams(_on_tool, "agno.tools.function", "FunctionCall.execute", "FunctionCall.aexecute"),
        *seams(modelled(_NAME, _describe), "agno.models.base", *(f"Model._{name}_with_retry" for name in _INVOKES)),
        *seams(_on_loop, "agno.models.base", *(f"Model.{name}" for name in _LOOPS)),
    ],
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
