"""Seams in LangChain's callback managers: they add our handler where a run has none, and follow models without it.

A model run with any handler pays for a protocol check and for the dispatch of every token, which together cost more
than all that we do.
"""

__lazy_modules__ = ["raindrop_langchain.handler"]

import functools
from typing import Any

from raindrop.capture.bindings import Binding
from raindrop.capture.scopes import Scope, wanted
from raindrop.capture.wrappers import Invocation, Work, after, followed, seams
from raindrop.guard import contained
from raindrop.plugins import Seam
from raindrop_langchain import runs
from raindrop_langchain.handler import Tracer
from raindrop_langchain.models import ModelRun, batch_scope

_MANAGERS = "langchain_core.callbacks.manager"
_STARTING = "starting a LangChain model run"
_ENDING = "ending a LangChain model run"


@functools.cache
def _default_handler() -> Tracer:
    """The handler of runs that have none of ours, while `raindrop.init` or the like is listening."""
    return Tracer()


@after
def _add_handler(call: Invocation, manager: Any) -> None:
    if wanted(runs.NAME) and not _our_handlers(manager):
        manager.add_handler(_default_handler())


def _our_handlers(manager: Any) -> list[Tracer]:
    return [handler for handler in manager.handlers if isinstance(handler, Tracer)]


def _take_our_handlers(manager: Any) -> list[Binding] | None:
    """Take our handlers off a model's manager, and return their bindings; None if it had none of ours.

    The program's own subclass of our handler is left on, since it may want the model's callbacks.
    """
    with contained(_STARTING):
        if ours := _our_handlers(manager):
            plain = [handler for handler in ours if handler.__module__ == Tracer.__module__]
            manager.handlers = [handler for handler in manager.handlers if handler not in plain]
            manager._raindrop_bindings = [handler.binding for handler in ours if handler.binding]
    return getattr(manager, "_raindrop_bindings", None)  # A text model may start several runs with one manager.


def _open_model_run(bindings: list[Binding] | None, managers: list[Any], args: Any, event: Any) -> list[Any]:
    """Open the scope of a model's run if it had a handler of ours. Returns the managers unchanged."""
    if bindings is not None and managers:
        with contained(_STARTING):
            prompts = args[1] if len(args) > 1 else event.get("messages") or event.get("prompts")
            run = ModelRun(managers, bindings, prompts, event.get("invocation_params") or {})
            if event.get("batch_size", 1) <= len(managers):  # A text model's batch starts a run for each prompt.
                run.push_over_current()
    return managers


def _on_model_start(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _open_model_run(_take_our_handlers(manager), wrapped(*args, **kwargs), args, kwargs)


async def _on_async_model_start(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _open_model_run(_take_our_handlers(manager), await wrapped(*args, **kwargs), args, kwargs)


def _on_token(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    if run := getattr(manager, "_raindrop_run", None):
        run.answering()
    return wrapped(*args, **kwargs)


def _on_model_end(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    if run := getattr(manager, "_raindrop_run", None):
        with contained(_ENDING):
            run.prompt_ended(manager, args[0] if args else kwargs["response"], None)
    return wrapped(*args, **kwargs)


def _on_model_error(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    if run := getattr(manager, "_raindrop_run", None):
        with contained(_ENDING):
            run.prompt_ended(manager, kwargs.get("response"), args[0] if args else kwargs["error"])
    return wrapped(*args, **kwargs)


def _on_run_managers(wrapper: Any, method: str, since: str = "") -> list[Seam]:
    managers = ("CallbackManagerForLLMRun", "AsyncCallbackManagerForLLMRun")
    return [Seam(_MANAGERS, f"{manager}.{method}", wrapper, since) for manager in managers]


@followed
def _on_text_model(call: Invocation) -> Work | None:
    found = [manager._raindrop_run for manager in call["run_managers"] if hasattr(manager, "_raindrop_run")]
    return batch_scope(found).work() if found else None


@followed
def _on_retrieval(call: Invocation) -> Work:
    """LangChain does not tell its handlers when a retriever is cancelled or interrupted."""
    around = Scope()

    def end(result: Any, error: BaseException | None) -> None:
        around.end()
        if not error:
            return
        for run_id, run in list(runs.by_id.items()):
            if run.in_caller and run.in_caller.previous is around:
                _default_handler().on_retriever_error(error, run_id=run_id)

    return around.active(), end


def _enter_body(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """LangChain prepares a context of its own for each run's body, so a scope set here never reaches the caller."""
    with contained("entering a LangChain run"):
        runs.enter(getattr(args[0].get("callbacks"), "parent_run_id", None))
    return wrapped(*args, **kwargs)


SEAMS = (
    Seam(_MANAGERS, "_configure", _add_handler),
    *seams(_on_model_start, _MANAGERS, "CallbackManager.on_chat_model_start", "CallbackManager.on_llm_start"),
    *seams(
        _on_async_model_start,
        _MANAGERS,
        "AsyncCallbackManager.on_chat_model_start",
        "AsyncCallbackManager.on_llm_start",
    ),
    *_on_run_managers(_on_token, "on_llm_new_token"),
    *_on_run_managers(_on_token, "on_stream_event", since="1.4"),
    *_on_run_managers(_on_model_end, "on_llm_end"),
    *_on_run_managers(_on_model_error, "on_llm_error"),
    *seams(
        _on_text_model, "langchain_core.language_models.llms", "BaseLLM._generate_helper", "BaseLLM._agenerate_helper"
    ),
    *seams(_on_retrieval, "langchain_core.retrievers", "BaseRetriever.invoke", "BaseRetriever.ainvoke"),
    Seam("langchain_core.runnables.config", "_set_config_context", _enter_body),
    Seam("langgraph._internal._runnable", "_set_config_context", _enter_body),
)
