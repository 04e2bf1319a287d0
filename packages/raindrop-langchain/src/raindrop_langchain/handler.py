"""The callback handler. It opens a scope for each chain, tool and retriever."""

import functools
import sys
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage

from raindrop.capture.bindings import Binding
from raindrop.capture.scopes import (
    Declarations,
    Kind,
    Scope,
    open_run,
)
from raindrop.factory import Raindrop, RaindropIntegration
from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json
from raindrop_langchain.runs import NAME, OVERRIDE, Run, by_id, parent_and_tools


def _contained_callback(method: Callable[..., None]) -> Any:
    """Decorate a callback, so that a failure in it is logged once and never reaches LangChain."""

    @functools.wraps(method)
    def guarded(*args: Any, **kwargs: Any) -> None:
        with contained("a LangChain callback"):
            method(*args, **kwargs)

    return guarded


class Tracer(BaseCallbackHandler):
    run_inline = True  # Otherwise an async run would call us in a thread, away from its context.
    binding: Binding | None = None
    trace_chains = trace_retrievers = filter_langgraph_internals = True

    def __deepcopy__(self, memo: object) -> Tracer:
        return self

    def _start(self, kind: Kind, name: str | None, value: object, event: Json) -> Run | None:
        """Open the scope of a run, which has no span if `name` is None.

        Returns None if another of our handlers has started this run already, and this one has no binding to add.
        """
        above = by_id.get(event.get("parent_run_id"))
        begun = by_id.get(event["run_id"])
        nearest = begun or above
        seen = nearest.bindings if nearest else ()
        binding = None if self.binding in seen else self.binding
        if begun and not binding:
            return None
        if begun:
            begun.leave_caller()
        metadata = event.get("metadata") or {}
        outer, own_tools = parent_and_tools(above, (*seen, binding) if begun and binding else (), metadata)
        if kind == "agent":
            scope = open_run(NAME, name, binding, tools=own_tools, input=value, parent=outer)
        elif binding or own_tools is not None:
            around = open_run(NAME, None, binding, tools=own_tools, input=value, parent=outer)
            scope = Scope(kind, name, integration=NAME, parent=around, input=value)
            scope.reporter = around.reporter
        else:
            scope = Scope(kind, name, integration=NAME, parent=outer, input=value)
        run = Run(scope, (*seen, binding) if binding else seen, metadata.get(OVERRIDE))
        by_id[event["run_id"]] = run
        return run

    @_contained_callback
    def on_chain_start(self, serialized: Json | None, inputs: Any, **event: Any) -> None:
        above = by_id.get(event.get("parent_run_id"))
        tags = event.get("tags") or ()
        name = _name(serialized, event)
        if above is None or above.scope.kind == "tool" or (self.binding and self.binding not in above.bindings):
            # LangChain gives a stream this placeholder for its input, which it reports only at the end.
            self._start("agent", name, None if inputs == {"input": ""} else _last_text(inputs), event)
            return
        # A graph node's steps after the first only write its result and choose the next edge.
        internal = "langsmith:hidden" in tags or (above.is_node and "seq:step:1" not in tags)
        shown = self.trace_chains and not (internal and self.filter_langgraph_internals)
        if run := self._start("task", name if shown else None, None, event):
            run.is_node = any(tag.startswith("graph:step:") for tag in tags)

    @_contained_callback
    def on_tool_start(self, serialized: Json | None, input_str: str, **event: Any) -> None:
        given = input_str if event.get("inputs") is None else event["inputs"]
        if (run := self._start("tool", _name(serialized, event), given, event)) and event.get("tool_call_id"):
            run.scope.attributes[names.TOOL_CALL_ID] = str(event["tool_call_id"])

    @_contained_callback
    def on_retriever_start(self, serialized: Json | None, query: str, **event: Any) -> None:
        if run := self._start("task", _name(serialized, event) if self.trace_retrievers else None, query, event):
            run.in_caller = Scope(parent=run.scope)
            run.in_caller.push_over_current()

    @_contained_callback
    def on_chain_end(self, output: Any, *, run_id: UUID, **event: Any) -> None:
        if run := by_id.pop(run_id, None):
            _end(run, output, None, event)

    @_contained_callback
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **event: Any) -> None:
        if run := by_id.pop(run_id, None):
            # An interrupt, or a command for the parent graph, is raised but is no failure.
            pause = getattr(sys.modules.get("langgraph.errors"), "GraphBubbleUp", ())
            _end(run, None, None if isinstance(error, pause) else error, event)

    on_tool_end = on_retriever_end = on_chain_end
    on_tool_error = on_retriever_error = on_chain_error


class _Factory(RaindropIntegration):
    """The factory of a handler that the program made directly."""

    integration = NAME


class RaindropCallbackHandler(Tracer):
    """Captures the runs that it is a callback of. Without `client`, it uses the destinations of `raindrop.init`."""

    def __init__(
        self,
        user_id: str | None = "unknown",
        convo_id: str | None = None,
        trace_chains: bool = True,
        trace_retrievers: bool = True,
        filter_langgraph_internals: bool = True,
        event_name: str = "ai_generation",
        *,
        tools: Declarations | None = None,
        client: Raindrop | None = None,
        debug: bool = False,
        factory: RaindropIntegration | None = None,
    ) -> None:
        self.factory = factory or _Factory(
            None, user_id, convo_id, event_name=event_name, tools=tools, client=client, debug=debug
        )
        self.binding = self.factory.binding
        self.trace_chains = trace_chains
        self.trace_retrievers = trace_retrievers
        self.filter_langgraph_internals = filter_langgraph_internals

    @property
    def last_event_id(self) -> str | None:
        return self.factory.last_event_id


def _end(run: Run, output: Any, error: BaseException | str | None, event: Json) -> None:
    run.leave_caller()
    scope = run.scope
    value = None
    with contained("reading a LangChain result"):
        if scope.kind == "tool":
            value = output.content if isinstance(output, BaseMessage) else output
            if isinstance(output, BaseMessage) and getattr(output, "status", "") == "error":
                error = output.text
        elif scope.kind == "agent" or run.in_caller:
            # Only agents and retrievers record an output, since a step's state is the whole conversation again.
            value = _last_text(output)
            if "inputs" in event:  # A stream's input is known only now.
                scope.record(names.ENTITY_INPUT, _last_text(event["inputs"]))
    scope.end(value, error)


def _name(serialized: Json | None, event: Json) -> str:
    return str(event.get("name") or (serialized or {}).get("name") or "chain")


def _last_text(value: Any) -> Any:
    """The text of the last message, if the value is a message or a state that holds some."""
    held = value.get("messages", value) if isinstance(value, dict) else getattr(value, "messages", value)
    match held[-1] if isinstance(held, list) and held else held:
        case BaseMessage() as message:
            return str(message.text)
        case {"role": _, "content": str(text)} | ("user" | "human", str(text)):
            return text
    return held if isinstance(held, str) else value
