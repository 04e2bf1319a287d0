"""Seams in LangChain's callback managers: they add our handler where a run has none, and call it directly for models.

A model run with any handler pays for a protocol check and for the dispatch of every token, which together cost more
than all that our handler does.
"""

import functools
from typing import TYPE_CHECKING, Any

from raindrop.capture.scopes import wanted
from raindrop.guard import contained
from raindrop.plugins import Seam
from raindrop_langchain import runs

if TYPE_CHECKING:
    from raindrop_langchain.handler import Tracer

_MANAGERS = "langchain_core.callbacks.manager"
_TOKENS = ("on_llm_new_token", "on_stream_event")
_EVENTS = (*_TOKENS, "on_llm_end", "on_llm_error")


@functools.cache
def _ambient() -> "Tracer":
    """The handler of runs that have none of ours, while `raindrop.init` or the like is listening."""
    from raindrop_langchain.handler import Tracer

    return Tracer()


def _add_handler(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    manager = wrapped(*args, **kwargs)
    with contained("adding the LangChain handler"):
        if wanted(runs.NAME) and not (manager.handlers and _ours(manager)):
            manager.add_handler(_ambient())
    return manager


def _ours(manager: Any) -> "list[Tracer]":
    return [handler for handler in manager.handlers if isinstance(handler, type(_ambient()))]


def _take_ours(manager: Any) -> "list[Tracer]":
    """The handlers to call directly. A program's subclass may listen for more, so LangChain goes on calling those."""
    with contained("starting a LangChain model run"):
        if manager.handlers == [_ambient()]:  # most runs
            manager.handlers = []
            return [_ambient()]
        ours = _ours(manager)
        if ours and all(handler.__module__ == _ambient().__module__ for handler in ours):
            manager.handlers = [handler for handler in manager.handlers if handler not in ours]
            return ours
    return []


def _started(ours: "list[Tracer]", managers: list[Any], args: Any, event: Any) -> list[Any]:
    """There is one manager for each prompt."""
    if not ours:
        return managers
    with contained("starting a LangChain model run"):
        prompts = args[1] if len(args) > 1 else event.get("messages") or event.get("prompts")
        for manager, prompt in zip(managers, prompts, strict=False):
            ids = {"run_id": manager.run_id, "parent_run_id": manager.parent_run_id}
            for handler in ours:
                handler.start_model(prompt, {**event, **ids, "metadata": manager.metadata})
            for name in _EVENTS:
                setattr(manager, name, functools.partial(_hear_once, manager, name))
    return managers


def _hear_once(manager: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for a method of one run's manager, until the first token or the end."""
    for heard in _TOKENS if name in _TOKENS else _EVENTS:
        vars(manager).pop(heard, None)
    getattr(_ambient(), name)(*args, **{**kwargs, "run_id": manager.run_id})
    return getattr(manager, name)(*args, **kwargs)


def _on_model_start(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _started(_take_ours(manager), wrapped(*args, **kwargs), args, kwargs)


async def _on_async_model_start(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _started(_take_ours(manager), await wrapped(*args, **kwargs), args, kwargs)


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
    Seam("langchain_core.runnables.config", "_set_config_context", _enter_body),
    Seam("langgraph._internal._runnable", "_set_config_context", _enter_body),
)
