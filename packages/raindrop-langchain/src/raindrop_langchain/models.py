"""A model's run. It gives a span from LangChain's own data only if no seam sees its request."""

import functools
from collections.abc import Sequence
from typing import Any

from raindrop.capture.scopes import ModelFrame, Scope, open_run
from raindrop.capture.wrappers import described
from raindrop.context import deferred, frames
from raindrop.context.bindings import Binding
from raindrop.context.frames import Frame
from raindrop.context.overrides import Override, Rank, read_tools
from raindrop.formats import parts
from raindrop.formats.model import Request, Response
from raindrop.guard import contained
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ToolError, Unknown
from raindrop_langchain.runs import NAME, OVERRIDE, by_id, place

_AMBIGUOUS = Override(Unknown("langchain.mixed_batch"), Rank.CALL)


class ModelRun(ModelFrame):
    """Current from its start until its first token, after which the caller's own code may run.

    A chat model's batch has a manager for each prompt, and is current until one ends: the others may never be told.
    """

    scope: Scope | None = None  # if it has a handler or an override that no run around it has
    witness: Frame | None = None  # of a text model's run: the frame in which its request is made

    def __init__(self, managers: list[Any], bindings: Sequence[Binding], prompts: list[Any], params: Json) -> None:
        outer, parent_id, metadata = None, managers[0].parent_run_id, managers[0].metadata
        if parent_id or bindings or OVERRIDE in metadata:
            above = by_id.get(parent_id)
            added = [each for each in bindings if each not in above.bindings] if above and bindings else bindings
            outer, tools = place(above, added, metadata)
            if added or tools is not None:
                outer = self.scope = open_run(NAME, None, added[-1] if added else None, tools=tools, parent=outer)
        super().__init__(NAME, outer)
        self.unended = len(managers)
        for at, manager in enumerate(managers):
            manager._raindrop_run, manager._raindrop_asked = self, (prompts[at], params)
            manager.__class__ = _listening(manager.__class__)
        deferred.expect()

    def end(self, manager: Any, result: Any, error: BaseException | None) -> None:
        asked, manager._raindrop_asked = manager._raindrop_asked, None
        self.open, self.unended = False, self.unended - 1
        if (witness := self.witness) and witness.claimed:
            if not witness.quotable:
                frames.forbid_quoting(self)
            if witness.parent is not self:
                return  # that run has the batch's calls, and so sends its event
        elif asked and not self.claimed:
            with contained("reading a LangChain result"):
                self._record(manager.metadata, asked, result, error)
            self.claimed = False  # each other prompt has a span of its own
        if self.scope and (error or not self.unended):
            self.scope.end(None, error)

    def _record(self, metadata: Json, asked: tuple[Any, Json], result: Any, error: BaseException | None) -> None:
        from langchain_core.messages import convert_to_openai_messages

        prompt, params = asked
        groups = result.generations if result else ()
        answers = [getattr(each, "message", each.text) for group in groups for each in group]
        usage = (getattr(answers[0], "usage_metadata", None) if answers else None) or {}
        cache_hit = usage.get("total_cost") == 0  # LangChain's mark on an answer from its cache

        def describe() -> tuple[Request, Response]:
            request, response = described(
                "openai-chat",
                metadata.get("ls_model_name") or params.get("model") or params.get("_type"),
                {"messages": convert_to_openai_messages([prompt] if isinstance(prompt, str) else prompt)},
                {"choices": [{"message": answer} for answer in convert_to_openai_messages(answers)]},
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

        self.close(describe, provider=str(metadata.get("ls_provider", "")), error=error, cache_hit=cache_hit)


def text_frame(runs: list[ModelRun]) -> Frame:
    """For a text model's requests. It has a run for each prompt, and nothing says which of them sends what."""
    settings = {(run.owners, frames.override_for(run)) for run in runs}
    if len(settings) == 1:
        frame = Frame("model", runs[0])
        for run in runs:
            run.witness = frame
        return frame
    stated = any(override for _, override in settings)
    return Frame("model", frames.current(), override=_AMBIGUOUS if stated else None)


@functools.cache
def _listening(manager_type: Any) -> type:
    """A run's manager, sync or async, that tells the run of its first token and its end. Later tokens cost nothing."""

    class Ending(manager_type):  # type: ignore[misc]
        def on_llm_end(self, response: Any, **event: Any) -> Any:
            self._raindrop_run.end(self, response, None)
            return super().on_llm_end(response, **event)

        def on_llm_error(self, error: BaseException, **event: Any) -> Any:
            self._raindrop_run.end(self, event.get("response"), error)
            return super().on_llm_error(error, **event)

    class Waiting(Ending):
        def on_llm_new_token(self, *args: Any, **event: Any) -> Any:
            return self._answered().on_llm_new_token(*args, **event)

        def on_stream_event(self, *args: Any, **event: Any) -> Any:
            return self._answered().on_stream_event(*args, **event)

        def _answered(self) -> Any:
            if self._raindrop_run.unended == 1:
                self._raindrop_run.open = False
            self.__class__ = Ending
            return self

    return Waiting
