"""Scopes for the SDK's runs and spans. It makes span objects even with its tracing off, so those serve as hooks."""

import asyncio
import sys
import weakref
from collections.abc import Callable
from typing import Any

from raindrop.capture import attributes as names
from raindrop.capture import frames
from raindrop.capture.activation import Activation
from raindrop.capture.bindings import Binding, bound, everywhere
from raindrop.capture.frames import Frame
from raindrop.capture.privacy import Privacy
from raindrop.capture.routing import Recorder, process
from raindrop.capture.scopes import Scope, association, open_run, wanted
from raindrop.capture.wrappers import Invocation, Wrapper
from raindrop.formats import parts
from raindrop.guard import contained
from raindrop.plugins import Seam
from raindrop_openai_agents.models import NAME, frame_model

_TOOLS = "raindrop_tools"
_NO_MESSAGES = Recorder(enabled=False, privacy=Privacy(messages=False))

_stated: weakref.WeakKeyDictionary[Frame, object] = weakref.WeakKeyDictionary()
"""Each run's `raindrop_tools`. An agent that is used as a tool inherits its caller's, which do not describe it."""
_open: dict[int, tuple[Scope, Activation]] = {}
_errors: dict[int, BaseException | str] = {}


def _enclosing_run() -> Frame | None:
    return next((outer for outer in frames.enclosing() if outer in _stated), None)


def _registered() -> Binding | None:
    from agents.tracing import get_trace_provider

    from raindrop_openai_agents.processor import RaindropTracingProcessor

    processors: Any = getattr(get_trace_provider(), "get_processors", tuple)()
    ours = [each.factory.binding for each in processors if isinstance(each, RaindropTracingProcessor)]
    return ours[-1] if ours else everywhere.get(NAME)


def _open_run(settings: Any, agent: object = None, prompt: object = None) -> Scope | None:
    """`settings` has the fields of a `RunConfig`."""
    around, outer = _enclosing_run(), frames.current()
    binding = bound.get(id(agent)) or (None if around else _registered())
    if not wanted(NAME, binding):
        return None
    if settings.get("trace_include_sensitive_data") is False:
        if not binding and not (outer and outer.owners):  # or the frame below would take the calls from the spare
            outer = Frame("scope", outer, recorder=process.spare)
        outer = Frame("scope", outer, recorder=_NO_MESSAGES)
    name, tools = settings.get("workflow_name") or "Agent workflow", (settings.get("trace_metadata") or {}).get(_TOOLS)
    own_tools = None if around and _stated[around] is tools else tools
    group = settings.get("group_id")
    run = open_run(NAME, name, binding, tools=own_tools, input=prompt, session_id=group, parent=outer)
    if run.reporter and run.identity[names.EVENT] == "ai_generation":
        run.identity.update(association(event=name, event_name=name))
    _stated[run] = tools
    return run


def _run(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    call, run = Invocation(wrapped, instance, args, kwargs), None
    with contained("starting an Agents SDK run"):
        from agents import RunConfig

        config, prompt = call["run_config"], call["input"] or call["starting_input"]
        settings = vars(config if isinstance(config, RunConfig) else RunConfig(**(config or {})))
        run = _open_run(settings, call["starting_agent"], prompt if isinstance(prompt, str) else None)
    if run is None:
        return wrapped(*args, **kwargs)
    return run.run(wrapped, args, kwargs, lambda result: ((result or call["streamed_result"]).final_output, None))


def _after(hook: Callable[..., None]) -> Wrapper:
    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        result = wrapped(*args, **kwargs)
        with contained("an Agents SDK span"):
            hook(instance, *args, *kwargs.values())
        return result

    return wrapper


def _enter(item: object, scope: Scope | None) -> None:
    if scope:
        _open[id(item)] = scope, (activation := scope.active())
        activation.__enter__()


def _leave(item: object, output: object = None, error: BaseException | None = None) -> None:
    if found := _open.pop(id(item), None):
        found[1].__exit__()
        found[0].end(output, _errors.pop(id(item), error))


def _trace_entered(trace: Any) -> None:
    """`with trace(...)` makes one trace and one event of the runs inside it."""
    settings = {"workflow_name": trace.name, "trace_metadata": trace.metadata, "group_id": trace.group_id}
    _enter(trace, _open_run(settings))


def _trace_left(trace: Any, kind: object, error: BaseException | None, *_: object) -> None:
    _leave(trace, error=error)


def _span_started(span: Any, *_: object) -> None:
    data = span.span_data
    if data.type not in ("agent", "function", "guardrail") or not _enclosing_run():
        return
    if data.type == "agent":
        scope = open_run(NAME, data.name)
    else:
        scope = Scope("tool" if data.type == "function" else "task", data.name, integration=NAME)
        scope.kind = "tool"  # a guardrail's model calls are not the agent's either, so overrides stop here
    _enter(span, scope)


def _span_failed(span: Any, error: Any) -> None:
    if id(span) in _open:
        message, detail = error["message"], (error.get("data") or {}).get("error")
        # The SDK leaves a tool's exception out of its report, but reports from the block that handles it.
        raised = sys.exception() if message.startswith("Error running tool") else None
        cancelled = asyncio.CancelledError() if message.endswith("cancelled") else None
        _errors[id(span)] = raised or cancelled or (f"{message}: {detail}" if detail else message)


def _span_finished(span: Any, *_: object) -> None:
    if found := _open.get(id(span)):
        given, output = getattr(span.span_data, "input", None), getattr(span.span_data, "output", None)
        found[0].record(names.ENTITY_INPUT, None if given is None else parts.arguments(given))
        _leave(span, output)


def _export(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """The SDK uploads a trace's metadata, where a list of tools is refused and may not even be JSON."""
    exported = wrapped(*args, **kwargs)
    with contained("exporting an Agents SDK trace"):
        if exported and _TOOLS in (exported.get("metadata") or ()):
            exported["metadata"] = {key: value for key, value in exported["metadata"].items() if key != _TOOLS}
    return exported


SEAMS = (
    Seam("agents.run", "AgentRunner.run", _run),
    Seam("agents.run", "start_streaming", _run),
    Seam("agents.run_internal.run_loop", "get_model", frame_model),
    Seam("agents.tracing.traces", "TraceImpl.__enter__", _after(_trace_entered)),
    Seam("agents.tracing.traces", "TraceImpl.__exit__", _after(_trace_left)),
    Seam("agents.tracing.traces", "TraceImpl.export", _export),
    *(
        Seam("agents.tracing.spans", f"{kind}.{method}", _after(hook))
        for kind in ("SpanImpl", "NoOpSpan")
        for method, hook in (("start", _span_started), ("set_error", _span_failed), ("finish", _span_finished))
    ),
)
