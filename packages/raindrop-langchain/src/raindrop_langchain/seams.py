"""Seams in LangChain's callback managers: they add our handler where a run has none, and follow models without it.

A model run with any handler pays for a protocol check and for the dispatch of every token, which together cost more
than all that we do.
"""

import functools
from typing import TYPE_CHECKING, Any

from raindrop.capture.bindings import Binding
from raindrop.capture.scopes import wanted
from raindrop.guard import contained, report
from raindrop.plugins import Seam
from raindrop_langchain import runs
from raindrop_langchain.models import ModelRun

if TYPE_CHECKING:
    from raindrop_langchain.handler import Tracer

_MANAGERS = "langchain_core.callbacks.manager"
_STARTING = "starting a LangChain model run"


@functools.cache
def _ambient() -> "Tracer":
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


def _ours(manager: Any) -> "list[Tracer]":
    return [handler for handler in manager.handlers if isinstance(handler, type(_ambient()))]


def _take_ours(manager: Any) -> list[Binding] | None:
    """The bindings of our handlers; None if it has no handler of ours. A program's subclass stays, to hear the rest."""
    try:
        if manager.handlers == [_ambient()]:  # most runs
            manager.handlers = []
            return []
        if ours := _ours(manager):
            plain = [handler for handler in ours if handler.__module__ == _ambient().__module__]
            manager.handlers = [handler for handler in manager.handlers if handler not in plain]
            return [handler.binding for handler in ours if handler.binding]
    except Exception as failure:
        report(_STARTING, failure)
    return None


def _started(bindings: list[Binding] | None, managers: list[Any], args: Any, event: Any) -> list[Any]:
    if bindings is not None and managers:
        try:
            prompts = args[1] if len(args) > 1 else event.get("messages") or event.get("prompts")
            ModelRun(managers, bindings, prompts, event.get("invocation_params") or {})
        except Exception as failure:
            report(_STARTING, failure)
    return managers


def _on_model_start(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _started(_take_ours(manager), wrapped(*args, **kwargs), args, kwargs)


async def _on_async_model_start(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _started(_take_ours(manager), await wrapped(*args, **kwargs), args, kwargs)


async def _on_async_text(wrapped: Any, model: Any, args: Any, kwargs: Any) -> Any:
    """A text model starts each prompt's run in a task of its own. Nest them here, as a sync batch does."""
    with contained(_STARTING):
        earlier = None
        for run in (manager._raindrop_run for manager in args[2] if hasattr(manager, "_raindrop_run")):
            if earlier:
                (run.scope or run).parent = earlier
            run.borrow_context()
            earlier = run
    return await wrapped(*args, **kwargs)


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
    Seam("langchain_core.language_models.llms", "BaseLLM._agenerate_helper", _on_async_text),
    Seam("langchain_core.runnables.config", "_set_config_context", _enter_body),
    Seam("langgraph._internal._runnable", "_set_config_context", _enter_body),
)
