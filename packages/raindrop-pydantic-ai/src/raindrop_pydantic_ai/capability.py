"""The capability that opens a run's scopes. A model span comes from it only if no seam sees the request."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, ModelResponse
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.models import Model
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.wrapper import WrapperModel

from raindrop.capture import frames
from raindrop.capture.activation import UNSET, Activation, follow
from raindrop.capture.bindings import Binding
from raindrop.capture.overrides import Override, read_tools
from raindrop.capture.scopes import ModelFrame, open_run
from raindrop.capture.wrappers import tool_scope
from raindrop.formats import parts
from raindrop.formats.model import Request, Response
from raindrop.guard import contained
from raindrop_pydantic_ai import NAME


def is_durable(agent: Any) -> bool:
    """A durable workflow refuses a capability that it has not registered, and replays would repeat our spans."""
    leaves: list[object] = []
    agent.root_capability.apply(leaves.append)
    return any(kind.__module__.startswith("pydantic_ai.durable_exec") for leaf in leaves for kind in type(leaf).__mro__)


@dataclass
class Capture(AbstractCapability[Any]):
    binding: Binding | None = None
    user_id: str | None = None
    convo_id: str | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def wrap_run(self, ctx: Any, *, handler: Any) -> Any:
        run = None
        with contained("starting a Pydantic AI run"):
            name = ctx.agent.name or "agent"
            run = open_run(NAME, name, self.binding, input=ctx.prompt, user_id=self.user_id, convo_id=self.convo_id)
            # The caller's own code runs in this frame too, under `run_stream` and `iter`: the model frames take it.
            run.override = None
        return await (run.run(handler, (), {}, lambda result: (result.output, None)) if run else handler())

    def get_wrapper_model(self, model: Model) -> Model:
        return _Framed(model, self.binding.override if self.binding else None)

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        scope = tool_scope(NAME, call.tool_name, args, call.tool_call_id)
        if scope is None:
            return await handler(args)

        def end(result: Any, error: BaseException | None) -> None:
            paused = isinstance(error, ApprovalRequired | CallDeferred | SkipToolExecution)
            scope.end(None if result is UNSET else result, None if paused else error)

        return await follow(scope.active(), end, handler, (args,), {})


class _Framed(WrapperModel):
    def __init__(self, wrapped: Model, override: Override | None) -> None:
        super().__init__(wrapped)
        self._override = override

    async def request(self, messages: Any, model_settings: Any, model_request_parameters: Any) -> Any:
        frame, given = self._open(), (messages, model_settings, model_request_parameters)

        def end(answer: object, error: BaseException | None) -> None:
            self._close(frame, given, lambda: answer, error)

        return await follow(Activation(frame), end, self.wrapped.request, given, {})

    @asynccontextmanager
    async def request_stream(
        self, messages: Any, model_settings: Any, model_request_parameters: Any, run_context: Any = None
    ) -> AsyncIterator[Any]:
        frame, given = self._open(), (messages, model_settings, model_request_parameters)
        stream = failure = None
        try:
            async with AsyncExitStack() as stack:
                with Activation(frame):  # for the request alone: the stream's reader may be the caller
                    stream = await stack.enter_async_context(self.wrapped.request_stream(*given, run_context))
                yield stream
        except BaseException as error:
            failure = error
            raise
        finally:
            self._close(frame, given, lambda: stream and stream.get(), failure)

    def _open(self) -> ModelFrame:
        frame, outer = ModelFrame(NAME), frames.current()
        # A list that the program states inside the run is nearer than the agent's.
        frame.override = None if outer and outer.kind == "scope" and outer.override else self._override
        return frame

    def _close(self, frame: ModelFrame, given: Any, answer: Callable[[], Any], error: BaseException | None) -> None:
        frame.close(lambda: self._describe(given, answer()), provider=self.system, error=error)

    def _describe(self, given: Any, answer: object) -> tuple[Request, Response]:
        messages, _, offered = given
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
    """Pydantic AI writes the GenAI shape itself, but for one field's name and arguments that are still text."""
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
