"""Scopes for the SDK's runs and spans. It makes span objects even with its tracing off, so those serve as hooks."""

__lazy_modules__ = ["agents", "agents.tracing", "raindrop_openai_agents.processor"]

import asyncio
import sys
import weakref
from typing import Any

from agents import RunConfig
from agents.tracing import get_current_trace, get_trace_provider

from raindrop.capture import scopes
from raindrop.capture.bindings import Binding, bound_to, everywhere
from raindrop.capture.models import parts
from raindrop.capture.scopes import (
    Activation,
    Scope,
    association,
    open_run,
    wanted,
    without_messages,
)
from raindrop.capture.wrappers import Invocation, Work, after, followed, seams
from raindrop.plugins import Seam
from raindrop.records import attributes as names
from raindrop_openai_agents.models import NAME, follow_model
from raindrop_openai_agents.processor import RaindropTracingProcessor

_TOOLS = "raindrop_tools"

_tools_by_run: weakref.WeakKeyDictionary[Scope, object] = weakref.WeakKeyDictionary()
"""Each run's `raindrop_tools`. An agent that is used as a tool inherits its caller's, which do not describe it."""
_trace_arguments: weakref.WeakKeyDictionary[object, Any] = weakref.WeakKeyDictionary()
"""What each trace was created with. While the SDK's tracing is off, the trace itself keeps none of that."""
_open: dict[int, tuple[Scope, Activation]] = {}  # This is keyed by the `id` of the SDK's trace or span.
_errors: dict[int, BaseException | str] = {}  # It holds what each open span has reported, by the same key.


def _enclosing_run() -> Scope | None:
    return next((outer for outer in scopes.enclosing() if outer in _tools_by_run), None)


def _registered_binding() -> Binding | None:
    """The binding of the last of our processors that is registered with the SDK, or else of the newest factory."""
    processors: Any = getattr(get_trace_provider(), "get_processors", tuple)()
    ours = [each.factory.binding for each in processors if isinstance(each, RaindropTracingProcessor)]
    return ours[-1] if ours else everywhere.get(NAME)


def _trace_field(trace: object, field: str) -> Any:
    return trace and (_trace_arguments.get(trace, {}).get(field) or getattr(trace, field, None))


def _open_run(settings: Any, agent: object = None, prompt: object = None) -> Scope | None:
    """Open a run if anybody would record it. `settings` has the fields of a `RunConfig`."""
    around = _enclosing_run()
    outer = scopes.current()
    binding = bound_to(agent) or (None if around else _registered_binding())
    if not wanted(NAME, binding):
        return None
    if settings.get("trace_include_sensitive_data") is False:
        outer = without_messages(outer, binding)
    name = settings.get("workflow_name") or "Agent workflow"
    tools = (settings.get("trace_metadata") or {}).get(_TOOLS)
    # A trace that was opened with `start()` has no scope, so its metadata is read here.
    if tools is None and not around:
        tools = (_trace_field(get_current_trace(), "metadata") or {}).get(_TOOLS)
    own_tools = None if around and _tools_by_run[around] is tools else tools
    group = settings.get("group_id")
    run = open_run(NAME, name, binding, tools=own_tools, input=prompt, session_id=group, parent=outer)
    if run.reporter and run.identity[names.EVENT] == "ai_generation":
        run.identity = run.identity | association(event=name, event_name=name)
    _tools_by_run[run] = tools
    return run


@followed
def _on_run(call: Invocation) -> Work | None:
    config = call["run_config"]
    prompt = call["input"] or call["starting_input"]
    settings = vars(config if isinstance(config, RunConfig) else RunConfig(**(config or {})))
    if (run := _open_run(settings, call["starting_agent"], prompt if isinstance(prompt, str) else None)) is None:
        return None
    streamed = call["streamed_result"]

    def end(result: Any, error: BaseException | None) -> None:
        run.end(None if error else (streamed or result).final_output, error)

    return run.active(), end


def _enter(item: object, scope: Scope | None) -> None:
    if scope:
        activation = scope.active()
        _open[id(item)] = scope, activation
        activation.__enter__()


def _leave(item: object, output: object = None, error: BaseException | None = None) -> None:
    if found := _open.pop(id(item), None):
        scope, activation = found
        activation.__exit__()
        scope.end(output, _errors.pop(id(item), error))


def _trace_created(call: Invocation, trace: object) -> None:
    _trace_arguments[trace] = call.kwargs


def _trace_entered(call: Invocation, trace: Any) -> None:
    """`with trace(...)` makes one trace and one event of the runs inside it."""
    name, metadata, group = (_trace_field(trace, field) for field in ("name", "metadata", "group_id"))
    _enter(trace, _open_run({"workflow_name": name, "trace_metadata": metadata, "group_id": group}))


def _trace_left(call: Invocation, _: object) -> None:
    _leave(call.instance, error=call.args[1])


def _span_started(call: Invocation, _: object) -> None:
    data = call.instance.span_data
    if data.type not in ("agent", "function", "guardrail") or not _enclosing_run():
        return
    if data.type == "agent":
        scope = open_run(NAME, data.name)
    else:
        scope = Scope("tool" if data.type == "function" else "task", data.name, integration=NAME)
        # A guardrail's model calls are not the agent's either. Its span stays a task, and this stops the agent's
        # override.
        scope.kind = "tool"
    _enter(call.instance, scope)


def _span_failed(call: Invocation, _: object) -> None:
    span = call.instance
    error = call["error"]
    if id(span) in _open:
        message = error["message"]
        detail = (error.get("data") or {}).get("error")
        # The SDK leaves a tool's exception out of its report, but reports from the block that handles it.
        raised = sys.exception() if message.startswith("Error running tool") else None
        cancelled = asyncio.CancelledError() if message.endswith("cancelled") else None
        _errors[id(span)] = raised or cancelled or (f"{message}: {detail}" if detail else message)


def _span_finished(call: Invocation, _: object) -> None:
    span = call.instance
    if found := _open.get(id(span)):
        scope, _ = found
        given = getattr(span.span_data, "input", None)
        output = getattr(span.span_data, "output", None)
        scope.record(names.ENTITY_INPUT, None if given is None else parts.arguments(given))
        _leave(span, output)


def _exported(call: Invocation, exported: Any) -> None:
    """Take `raindrop_tools` out of the metadata that the SDK uploads, since OpenAI refuses a list there."""
    if exported and _TOOLS in (exported.get("metadata") or ()):
        exported["metadata"] = {key: value for key, value in exported["metadata"].items() if key != _TOOLS}


_on_get_model = after(follow_model)

SEAMS = (
    *seams(_on_run, "agents.run", "AgentRunner.run", "start_streaming"),
    # The first of these modules defines the function, and the others import it by name.
    Seam("agents.run_internal.turn_preparation", "get_model", _on_get_model),
    Seam("agents.run_internal.run_loop", "get_model", _on_get_model),
    Seam("agents.run_internal.turn_input", "get_model", _on_get_model, since="0.32"),
    Seam("agents.tracing.provider", "DefaultTraceProvider.create_trace", after(_trace_created)),
    *seams(after(_trace_entered), "agents.tracing.traces", "TraceImpl.__enter__", "NoOpTrace.__enter__"),
    *seams(after(_trace_left), "agents.tracing.traces", "TraceImpl.__exit__", "NoOpTrace.__exit__"),
    Seam("agents.tracing.traces", "TraceImpl.export", after(_exported)),
    *seams(after(_span_started), "agents.tracing.spans", "SpanImpl.start", "NoOpSpan.start"),
    *seams(after(_span_failed), "agents.tracing.spans", "SpanImpl.set_error", "NoOpSpan.set_error"),
    *seams(after(_span_finished), "agents.tracing.spans", "SpanImpl.finish", "NoOpSpan.finish"),
)
