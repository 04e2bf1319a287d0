"""Seams in LangChain's callback managers: they add our handler where a run has none, and follow models without it.

A model run with any handler pays for a protocol check and for the dispatch of every token, which together cost more
than all that we do.
"""

import functools
from typing import TYPE_CHECKING, Any

from raindrop.capture.scopes import wanted
from raindrop.capture.wrappers import Invocation, Work, followed, seams
from raindrop.context import frames
from raindrop.context.activation import Activation
from raindrop.context.bindings import Binding
from raindrop.context.frames import Frame
from raindrop.guard import contained, report
from raindrop.plugins import Seam
from raindrop_langchain import runs
from raindrop_langchain.models import ModelRun, text_frame

if TYPE_CHECKING:
    from raindrop_langchain.handler import Tracer

_MANAGERS = "langchain_core.callbacks.manager"
_STARTING = "starting a LangChain model run"


@functools.cache
def _ambient() -> Tracer:
    """The handler of runs that have none of ours, while `raindrop.init` or the like is listening."""
    from raindrop_langchain.handler import Tracer

    return Tracer()


def _add_handler(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    manager = wrapped(*args, **kwargs)
    try:
        if wanted(runs.NAME) and not (manager.handlers and _ours(manager)):
            manager.add_handler(_ambient())
    except Exception as failure:
        report("adding the LangChain handler", failure)
    return manager


def _ours(manager: Any) -> list[Tracer]:
    return [handler for handler in manager.handlers if isinstance(handler, type(_ambient()))]


def _take_ours(manager: Any) -> list[Binding] | None:
    """The bindings of our handlers; None if it has no handler of ours. A program's subclass stays, to hear the rest."""
    try:
        if manager.handlers == [_ambient()]:  # most runs
            manager.handlers, manager._raindrop_bindings = [], []
        elif ours := _ours(manager):
            plain = [handler for handler in ours if handler.__module__ == _ambient().__module__]
            manager.handlers = [handler for handler in manager.handlers if handler not in plain]
            manager._raindrop_bindings = [handler.binding for handler in ours if handler.binding]
    except Exception as failure:
        report(_STARTING, failure)
    return getattr(manager, "_raindrop_bindings", None)  # a text model may start several runs with one manager


def _started(bindings: list[Binding] | None, managers: list[Any], args: Any, event: Any) -> list[Any]:
    if bindings is not None and managers:
        try:
            prompts = args[1] if len(args) > 1 else event.get("messages") or event.get("prompts")
            run = ModelRun(managers, bindings, prompts, event.get("invocation_params") or {})
            if event.get("batch_size", 1) <= len(managers):  # a text model's batch starts a run for each prompt
                run.borrow_context()
        except Exception as failure:
            report(_STARTING, failure)
    return managers


def _on_model_start(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _started(_take_ours(manager), wrapped(*args, **kwargs), args, kwargs)


async def _on_async_model_start(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _started(_take_ours(manager), await wrapped(*args, **kwargs), args, kwargs)


@followed
def _on_text(call: Invocation) -> Work | None:
    found = [manager._raindrop_run for manager in call["run_managers"] if hasattr(manager, "_raindrop_run")]
    return (Activation(text_frame(found)), lambda result, error: None) if found else None


@followed
def _on_retrieval(call: Invocation) -> Work:
    """LangChain does not tell its handlers when a retriever is cancelled or interrupted."""
    around = Frame("scope", frames.current())

    def end(result: Any, error: BaseException | None) -> None:
        for run_id, run in list(runs.by_id.items()) if error else ():
            if run.lease and run.lease.behind is around:
                _ambient().on_retriever_error(error, run_id=run_id)

    return Activation(around), end


def _enter_body(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """LangChain prepares a context of its own for each run's body, so a frame set here never reaches the caller."""
    with contained("entering a LangChain run"):
        runs.enter(getattr(args[0].get("callbacks"), "parent_run_id", None))
    return wrapped(*args, **kwargs)


SEAMS = (
    Seam(_MANAGERS, "_configure", _add_handler),
    *(
        Seam(_MANAGERS, f"{manager}.on_{run}_start", wrapper)
        for manager, wrapper in (("CallbackManager", _on_model_start), ("AsyncCallbackManager", _on_async_model_start))
        for run in ("chat_model", "llm")
    ),
    *seams(_on_text, "langchain_core.language_models.llms", "BaseLLM._generate_helper", "BaseLLM._agenerate_helper"),
    *seams(_on_retrieval, "langchain_core.retrievers", "BaseRetriever.invoke", "BaseRetriever.ainvoke"),
    Seam("langchain_core.runnables.config", "_set_config_context", _enter_body),
    Seam("langgraph._internal._runnable", "_set_config_context", _enter_body),
)
