"""A model's run. It gives a span from LangChain's own data only if no seam sees its request."""

__lazy_modules__ = ["langchain_core.messages"]

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import convert_to_openai_messages

from raindrop.capture import scopes
from raindrop.capture.bindings import Binding
from raindrop.capture.models import ModelScope, Request, Response, ToolError, Unknown, described, parts, read_tools
from raindrop.capture.scopes import Scope, on_behalf_of, open_run, unknown_tools
from raindrop.guard import contained
from raindrop.tools.jsonio import Json
from raindrop_langchain.runs import NAME, OVERRIDE, by_id, parent_and_tools

_AMBIGUOUS = unknown_tools(Unknown("langchain.mixed_batch"))


class ModelRun(ModelScope):
    """The scope of one run of a model.

    It is current from its start until its first token, after which the caller's own code may run. A chat model's batch
    has a manager for each prompt, and stops being current when the first of them ends, since the others may never be
    told of their end.
    """

    own_run: Scope | None = None  # Set if it has a handler or an override that no run around it has.
    batch: Scope | None = None  # For a text model, the scope in which the requests of all its prompts are made.

    def __init__(self, managers: list[Any], bindings: Sequence[Binding], prompts: list[Any], params: Json) -> None:
        outer = None
        parent_id = managers[0].parent_run_id
        metadata = managers[0].metadata
        if parent_id or bindings or OVERRIDE in metadata:
            above = by_id.get(parent_id)
            added = [binding for binding in bindings if not above or binding not in above.bindings]
            outer, tools = parent_and_tools(above, added, metadata)
            if added or tools is not None:
                self.own_run = open_run(NAME, None, added[-1] if added else None, tools=tools, parent=outer)
                outer = self.own_run
        super().__init__(NAME, outer)
        self._prompts_left = len(managers)
        for manager, prompt in zip(managers, prompts, strict=False):
            manager._raindrop_run = self
            manager._raindrop_asked = (prompt, params)

    def answering(self) -> None:
        """Stop being current once a token has arrived, since the caller's own code runs between tokens."""
        if self._prompts_left == 1:
            self.open = False

    def prompt_ended(self, manager: Any, result: Any, error: BaseException | None) -> None:
        """Called as each prompt ends. It makes a span from LangChain's data if no seam saw the request."""
        asked = manager._raindrop_asked
        manager._raindrop_asked = None
        self.open = False
        self._prompts_left = self._prompts_left - 1
        batch = self.batch
        served = batch.claimed_by if batch else None
        if batch and served:
            self.keep_out(tuple(batch.credentials()))
            if not batch.may_quote_errors:
                self.forbid_quoting()
        if batch and served and isinstance(batch.parent, ModelRun):
            if batch.parent is not self:
                return  # The first run has the batch's calls, and so sends its event.
        elif asked and not self.claimed_by:
            with contained("reading a LangChain result"):
                self._record(manager.metadata, asked, result, error)
        if self.own_run and (error or not self._prompts_left):
            self.own_run.end(None, error)

    def _record(self, metadata: Json, asked: tuple[Any, Json], result: Any, error: BaseException | None) -> None:
        prompt, params = asked
        groups = result.generations if result else ()
        answers = [getattr(each, "message", each.text) for group in groups for each in group]
        usage = (getattr(answers[0], "usage_metadata", None) if answers else None) or {}
        cache_hit = usage.get("total_cost") == 0  # This is LangChain's mark on an answer from its cache.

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
                request.source = "langchain.invocation_params"  # A custom model may keep its tools to itself.
            response.usage = parts.usage(usage.get("input_tokens"), usage.get("output_tokens"))
            response.complete = error is None
            return request, response

        provider = str(metadata.get("ls_provider", ""))
        served = self.batch.claimed_by if self.batch else None
        self.record_call(describe, provider=provider, error=error, cache_hit=cache_hit, served=served)


def batch_scope(runs: list[ModelRun]) -> Scope:
    """The scope for a text model's requests. It has a run for each prompt, and nothing says which run sends what.

    If the runs' settings differ, the requests go only to the destinations around the batch. Each run then describes its
    own prompt to its handler's other destinations.
    """
    overrides = {scopes.override_for(run) for run in runs}
    if len(overrides) == 1 and len({run.owners for run in runs}) == 1:
        scope = Scope("model", parent=runs[0])
    else:
        scope = on_behalf_of(runs)
        scope.override = _AMBIGUOUS if len(overrides) > 1 else overrides.pop()
    for run in runs:
        run.batch = scope
    return scope
