"""The callback handler. It opens scopes; a model span comes from it only if no seam sees the request."""

import functools
import sys
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_openai_messages

from raindrop.capture import attributes as names
from raindrop.capture import deferred
from raindrop.capture.bindings import Binding
from raindrop.capture.frames import Frame, Kind
from raindrop.capture.overrides import Declarations, read_tools
from raindrop.capture.scopes import ModelFrame, Scope, open_run
from raindrop.capture.wrappers import described
from raindrop.client import Raindrop
from raindrop.factory import RaindropIntegration
from raindrop.formats import parts
from raindrop.formats.model import Request, Response
from raindrop.guard import contained
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ToolError, Unknown
from raindrop_langchain import RaindropLangchain
from raindrop_langchain.runs import NAME, Lease, Run, by_id, frame_inside


def _hook(method: Callable[..., None]) -> Any:
    @functools.wraps(method)
    def guarded(*args: Any, **kwargs: Any) -> None:
        with contained("a LangChain callback"):
            method(*args, **kwargs)

    return guarded


class Tracer(BaseCallbackHandler):
    run_inline = True  # or an async run would call us in a thread, away from its context
    binding: Binding | None = None
    trace_chains = trace_retrievers = filter_langgraph_internals = True

    def __deepcopy__(self, memo: object) -> "Tracer":
        return self

    def _start(self, kind: Kind, name: str | None, value: object, event: Json) -> Run | None:
        """`name` is None for a run without a span. Gives None if another of our handlers has started this one."""
        above, begun = by_id.get(event.get("parent_run_id")), by_id.get(event["run_id"])
        seen = known.bindings if (known := begun or above) else ()
        binding = None if self.binding in seen else self.binding
        if begun and not binding:
            return None
        if begun:
            begun.release()
        outer = frame_inside(above)
        for other in seen if begun else ():
            outer = Frame("scope", outer, recorder=other.recorder)
        tools = (event.get("metadata") or {}).get("raindrop_tools")
        own_tools = None if above and above.tools is tools else tools
        if kind == "agent":
            scope = open_run(NAME, name, binding, tools=own_tools, input=value, parent=outer)
        elif binding or own_tools is not None:
            around = open_run(NAME, None, binding, tools=own_tools, input=value, parent=outer)
            scope = Scope(kind, name, integration=NAME, parent=around, input=value)
            scope.reporter = around.reporter
        else:
            scope = Scope(kind, name, integration=NAME, parent=outer, input=value)
        deferred.expect()
        by_id[event["run_id"]] = run = Run(scope, (*seen, binding) if binding else seen, tools)
        return run

    @_hook
    def on_chain_start(self, serialized: Json | None, inputs: Any, **event: Any) -> None:
        above, tags = by_id.get(event.get("parent_run_id")), event.get("tags") or ()
        name = _name(serialized, event)
        if above is None or above.scope.kind == "tool" or (self.binding and self.binding not in above.bindings):
            self._start("agent", name, None if inputs == {"input": ""} else _gist(inputs), event)
            return
        # A node's later steps write its result and choose the next edge.
        internal = "langsmith:hidden" in tags or (above.is_node and "seq:step:1" not in tags)
        shown = self.trace_chains and not (internal and self.filter_langgraph_internals)
        if run := self._start("task", name if shown else None, None, event):
            run.is_node = any(tag.startswith("graph:step:") for tag in tags)

    @_hook
    def on_tool_start(self, serialized: Json | None, input_str: str, **event: Any) -> None:
        given = input_str if event.get("inputs") is None else event["inputs"]
        if (run := self._start("tool", _name(serialized, event), given, event)) and event.get("tool_call_id"):
            run.scope.attributes[names.TOOL_CALL_ID] = str(event["tool_call_id"])

    @_hook
    def on_retriever_start(self, serialized: Json | None, query: str, **event: Any) -> None:
        if run := self._start("task", _name(serialized, event) if self.trace_retrievers else None, query, event):
            run.lease = Lease(run.scope)

    def start_model(self, prompt: str | list[BaseMessage], event: Json) -> None:
        if run := self._start("scope", None, None, event):
            run.model = ModelFrame(NAME, parent=run.scope)
            run.lease, run.event = Lease(run.model), event
            run.messages = [HumanMessage(prompt)] if isinstance(prompt, str) else prompt

    @_hook
    def on_chat_model_start(self, serialized: Json | None, messages: list[Any], **event: Any) -> None:
        self.start_model(messages[0], event)

    on_llm_start = on_chat_model_start

    @_hook
    def on_llm_new_token(self, *args: Any, run_id: UUID, **event: Any) -> None:
        """At a run's first token the request has gone, and the caller's own code may run before the next."""
        if run := by_id.get(run_id):
            run.release()

    on_stream_event = on_llm_new_token

    @_hook
    def on_chain_end(self, output: Any, *, run_id: UUID, **event: Any) -> None:
        if run := by_id.pop(run_id, None):
            _end(run, output, None, event)

    @_hook
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **event: Any) -> None:
        if not isinstance(error, Exception):  # older versions of LangChain do not report a cancelled model call
            for inner_id, inner in list(by_id.items()):
                if inner.model and inner.event.get("parent_run_id") == run_id and by_id.pop(inner_id, None):
                    _end(inner, None, error, {})
        if run := by_id.pop(run_id, None):
            # An interrupt, or a command for the parent graph, is raised but is no failure.
            pause = getattr(sys.modules.get("langgraph.errors"), "GraphBubbleUp", ())
            _end(run, event.get("response"), None if isinstance(error, pause) else error, event)

    def on_llm_end(self, response: Any, **event: Any) -> None:
        self.on_chain_end(response, **event)

    on_tool_end = on_retriever_end = on_chain_end
    on_llm_error = on_tool_error = on_retriever_error = on_chain_error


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
        self.factory = factory or RaindropLangchain(
            None, user_id, convo_id, event_name=event_name, tools=tools, client=client, debug=debug
        )
        self.binding = self.factory.binding
        self.trace_chains, self.trace_retrievers = trace_chains, trace_retrievers
        self.filter_langgraph_internals = filter_langgraph_internals

    @property
    def last_event_id(self) -> str | None:
        return self.factory.last_event_id


def _end(run: Run, output: Any, error: BaseException | str | None, event: Json) -> None:
    run.release()
    scope, value = run.scope, None
    with contained("reading a LangChain result"):
        if run.model and run.model.claimed:
            run.model.open = False
        elif run.model:
            _end_model(run.model, run.messages, run.event, output, error)
        elif scope.kind == "tool":
            value = output.content if isinstance(output, BaseMessage) else output
            if isinstance(output, BaseMessage) and getattr(output, "status", "") == "error":
                error = output.text
        elif scope.kind == "agent" or run.lease:  # a step's state is the whole conversation again, so it is left out
            value = _gist(output)
            if "inputs" in event:  # of a stream, known only now
                scope.record(names.ENTITY_INPUT, _gist(event["inputs"]))
    scope.end(value, error)


def _end_model(frame: ModelFrame, messages: list[BaseMessage], event: Json, result: Any, error: Any) -> None:
    metadata, params = event.get("metadata") or {}, event.get("invocation_params") or {}
    generations = [each for group in getattr(result, "generations", ()) for each in group]
    usage = (getattr(getattr(generations[0], "message", None), "usage_metadata", None) if generations else None) or {}
    cache_hit = usage.get("total_cost") == 0  # LangChain's mark on an answer from its cache

    def describe() -> tuple[Request, Response]:
        answers = convert_to_openai_messages([getattr(each, "message", each.text) for each in generations])
        request, response = described(
            "openai-chat",
            metadata.get("ls_model_name") or params.get("model") or params.get("_type"),
            {"messages": convert_to_openai_messages(messages)},
            {"choices": [{"message": answer} for answer in answers]},
        )
        declared = params.get("tools", params.get("functions"))
        try:
            request.tools = read_tools(declared or [], NAME)
        except ToolError:
            request.tools = Unknown("langchain.unreadable_tools")
        if declared is None and not cache_hit:
            request.source = "langchain.invocation_params"  # a custom model may keep its tools to itself
        response.usage = parts.usage(usage.get("input_tokens"), usage.get("output_tokens"))
        response.complete = error is None
        return request, response

    frame.close(describe, provider=str(metadata.get("ls_provider", "")), error=error, cache_hit=cache_hit)


def _name(serialized: Json | None, event: Json) -> str:
    return str(event.get("name") or (serialized or {}).get("name") or "chain")


def _gist(value: Any) -> Any:
    """The text of the last message, if the value is a message or a state that holds some."""
    held = value.get("messages", value) if isinstance(value, dict) else getattr(value, "messages", value)
    match held[-1] if isinstance(held, list) and held else held:
        case BaseMessage() as message:
            return str(message.text)
        case {"role": _, "content": str(text)} | ("user" | "human", str(text)):
            return text
    return held if isinstance(held, str) else value
