"""Tool capture for Agno's agents, teams and workflows."""

import inspect
import sys
from typing import Any

from raindrop.capture import bindings
from raindrop.capture.activation import follow
from raindrop.capture.scopes import Outcome, Scope, wanted
from raindrop.capture.wrappers import Invocation, described, modelled, run_scope, scoped, tool_scope
from raindrop.factory import FrameworkIntegration, common_order
from raindrop.formats.model import Request, Response
from raindrop.guard import contained
from raindrop.patching import patch_overrides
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
    target = call.instance
    name, user = target.name or type(target).__name__, call["user_id"] or target.user_id
    run = run_scope(_NAME, name, target, input=call["input"], user_id=user, session_id=call["session_id"])
    if run and getattr(target, "model", None):
        patch_overrides(sys.modules["agno.models.base"].Model, _LOOPS, _on_loop)
    return run


def _open_aside(call: Invocation) -> Scope | None:
    """A request that updates memories has tools of its own, as one inside a tool has."""
    return Scope("tool") if wanted(_NAME) else None


def _run_outcome(result: Any) -> Outcome:
    """Agno reports a failed run in its result. A stream's last item may be no more than a last fragment."""
    state = str(getattr(result, "event", None) or getattr(result, "status", ""))
    content = getattr(result, "content", None)
    if state.lower().endswith("error"):
        return None, str(content or "error")
    return None if state.endswith("Content") else content, None


def _on_tool(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    scope = None
    with contained("an Agno tool"):
        scope = tool_scope(_NAME, instance.function.name, instance.arguments, instance.call_id)
    if scope is None:
        return wrapped(*args, **kwargs)

    def end(execution: Any, error: BaseException | None) -> None:
        result = getattr(execution, "result", None)
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            # A tool that streams, as a team's delegation does, hands back a generator and does its work later.
            execution.result = instance.result = scope.run(lambda: result, (), {}, _streamed_outcome)
        else:
            failed = getattr(execution, "status", None) == "failure"
            scope.end(result, (execution.error or "error") if failed else error)

    return follow(scope.active(), end, wrapped, args, kwargs)


def _streamed_outcome(last: Any) -> Outcome:
    return getattr(last, "content", last), None


def _describe(call: Invocation, responses: list[Any]) -> tuple[Request, Response]:
    """Agno's own types are those of Chat Completions."""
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
    if "agno.tools.function" not in sys.modules:
        return None
    from agno.tools import Function, Toolkit

    if isinstance(tool, Toolkit):
        return [declaration for function in tool.get_functions().values() for declaration in _declare(function) or ()]
    if isinstance(tool, Function):
        if not prepared:
            tool = tool.model_copy(deep=True)  # processing edits it
            tool.process_entrypoint()
    elif callable(tool):
        tool = Function.from_callable(tool)
    else:
        return None
    sent = ("name", "description", "parameters", "strict")
    return [{"type": "function", "function": {key: value for key, value in tool.to_dict().items() if key in sent}}]


def _describe_loop(call: Invocation, responses: list[Any]) -> tuple[Request, Response]:
    """A whole tool loop with no request in it: the cache answered, or the model has a loop of its own."""
    request, response = _describe(call, responses)
    if not call.instance.cache_response:
        request.source = "agno.agent.tools"
    return request, response


_on_run = scoped(_open_run, _run_outcome)
_on_aside = scoped(_open_aside)
_on_invoke = modelled(_NAME, _describe)
_on_loop = modelled(_NAME, _describe_loop, cache_hit=lambda call: bool(call.instance.cache_response))
_LOOPS = ("response", "aresponse", "response_stream", "aresponse_stream")
_TARGETS = {"agno.agent.agent": "Agent", "agno.team.team": "Team", "agno.workflow.workflow": "Workflow"}

INTEGRATION = Integration(
    name=_NAME,
    distribution="agno",
    module="agno",
    requires="3.3",
    package="raindrop-agno",
    seams=[
        *(
            Seam(module, f"{target}.{method}", _on_run)
            for module, target in _TARGETS.items()
            for method in ("run", "arun", "continue_run", "acontinue_run")
        ),
        *(Seam(module, f"{target}.deep_copy", bindings.carry) for module, target in _TARGETS.items()),
        *(
            Seam(f"agno.{package}._managers", prefix + name, _on_aside)
            for package, prefix in (("agent", ""), ("team", "_"))
            for name in ("make_memories", "amake_memories", "process_learnings", "aprocess_learnings")
        ),
        *(Seam("agno.tools.function", f"FunctionCall.{method}", _on_tool) for method in ("execute", "aexecute")),
        *(
            Seam("agno.models.base", f"Model._{method}_with_retry", _on_invoke)
            for method in ("invoke", "ainvoke", "invoke_stream", "ainvoke_stream")
        ),
        *(Seam("agno.models.base", f"Model.{method}", _on_loop) for method in _LOOPS),
    ],
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
