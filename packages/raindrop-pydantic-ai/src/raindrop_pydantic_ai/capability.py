"""The capability that opens a run's scopes. A model span comes from it only if no seam sees the request."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, ModelResponse
from pydantic_ai.capabilities import AbstractCapability, DurableTraits
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.models import Model, StreamedResponse
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.wrapper import WrapperModel

from raindrop.capture import scopes
from raindrop.capture.bindings import Binding
from raindrop.capture.models import ModelScope, Request, Response, parts, read_tools
from raindrop.capture.scopes import (
    Override,
    open_run,
)
from raindrop.capture.wrappers import UNSET, Work, follow, tool_scope
from raindrop.guard import contained
from raindrop_pydantic_ai.name import NAME


def in_workflow(agent: Any) -> bool:
    """Whether the agent runs in a durable workflow, to which we must add nothing.

    Temporal and the like replay a workflow's code, or key a cache on its context. DBOS replays only to recover, so it
    does not count.
    """
    leaves: list[Any] = []
    agent.root_capability.apply(leaves.append)
    return any(getattr(leaf, "in_durable_context", False) and leaf.engine_name != "DBOS" for leaf in leaves)


@dataclass
class Capture(AbstractCapability[Any]):
    binding: Binding | None = None
    # If the caller names no conversation, Pydantic AI makes an id up, which we do not record.
    names_conversation: bool = False

    def durable_traits(self) -> DurableTraits:
        return DurableTraits(safe_at_runtime=True)

    async def wrap_run(self, ctx: Any, *, handler: Any) -> Any:
        run = None
        with contained("starting a Pydantic AI run"):
            name = ctx.agent.name or "agent"
            convo_id = ctx.conversation_id if self.names_conversation else None
            run = open_run(NAME, name, self.binding, input=ctx.prompt, user_id=ctx.user_id, convo_id=convo_id)
            # Under `run_stream` and `iter` the caller's own code runs in this scope too, and the agent's override must
            # not reach that. So each model scope gets the override instead.
            run.override = None
        return await (run.run(handler, (), {}, lambda result: (result.output, None)) if run else handler())

    def get_wrapper_model(self, model: Model) -> Model:
        return _ScopedModel(model, self.binding.override if self.binding else None)

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        scope = tool_scope(NAME, call.tool_name, args, call.tool_call_id)
        if scope is None:
            return await handler(args)

        def end(result: Any, error: BaseException | None) -> None:
            paused = isinstance(error, ApprovalRequired | CallDeferred | SkipToolExecution)
            scope.end(None if result is UNSET else result, None if paused else error)

        return await follow(scope.active(), end, handler, (args,), {})


class _ScopedModel(WrapperModel):
    """A model whose every request is made in a model scope."""

    def __init__(self, wrapped: Model, override: Override | None) -> None:
        super().__init__(wrapped)
        self._override = override

    async def request(self, messages: Any, model_settings: Any, model_request_parameters: Any) -> Any:
        work = self._begin(messages, model_request_parameters)
        return await follow(*work, self.wrapped.request, (messages, model_settings, model_request_parameters), {})

    @asynccontextmanager
    async def request_stream(
        self, messages: Any, model_settings: Any, model_request_parameters: Any, run_context: Any = None
    ) -> AsyncIterator[Any]:
        given = (messages, model_settings, model_request_parameters)
        stream = None
        activation, end = self._begin(messages, model_request_parameters)
        try:
            async with AsyncExitStack() as stack:
                # The scope is current for the request alone, since it may be the caller who reads the stream.
                with activation:
                    stream = await stack.enter_async_context(self.wrapped.request_stream(*given, run_context))
                yield stream
        except BaseException as error:
            end(stream, error)
            raise
        end(stream, None)

    def _begin(self, messages: Any, offered: Any) -> Work:
        scope = ModelScope(NAME)
        outer = scopes.current()
        # A list that the program states inside the run is nearer than the agent's.
        scope.override = None if outer and outer.kind == "block" and outer.override else self._override

        def end(answer: object, error: BaseException | None) -> None:
            scope.finish(lambda: self._describe(messages, offered, answer), provider=self.system, error=error)

        return scope.active(), end

    def _describe(self, messages: Any, offered: Any, answer: object) -> tuple[Request, Response]:
        answer = answer.get() if isinstance(answer, StreamedResponse) else answer
        tools = read_tools([*offered.declared_tool_defs.values(), *offered.native_tools], NAME)
        request = Request(tools=tools, model=self.model_name, messages=_neutral(messages))
        if not isinstance(answer, ModelResponse):
            return request, Response(complete=False)
        usage = answer.usage
        return request, Response(
            id=answer.provider_response_id,
            model=answer.model_name,
            messages=[parts.answer(message["parts"], answer.finish_reason) for message in _neutral([answer])],
            usage=parts.usage(usage.input_tokens, usage.output_tokens),
            complete=answer.state == "complete",
        )


def _neutral(messages: Any) -> Any:
    """Messages in our shape. Pydantic AI writes nearly that, but for one field's name and for unparsed arguments."""
    turns: Any = []
    written: Any = InstrumentationSettings().messages_to_otel_messages(messages)
    for message in written:
        for part in message["parts"]:
            if part["type"] == "tool_call":
                part["arguments"] = parts.arguments(part.get("arguments"))
            elif "result" in part:
                part["response"] = part.pop("result")
        parts.add_turn(turns, message["role"], message["parts"])
    return turns
