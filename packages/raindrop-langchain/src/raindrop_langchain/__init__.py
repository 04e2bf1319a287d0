"""Tool capture for LangChain and LangGraph."""

import functools
import inspect
from typing import TYPE_CHECKING, Any, ClassVar

from raindrop.capture.scopes import wanted
from raindrop.factory import RaindropIntegration, by_position, lazy_export
from raindrop.guard import contained
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop_langchain import runs

if TYPE_CHECKING:
    from raindrop_langchain.handler import RaindropCallbackHandler, Tracer

__all__ = ["RaindropCallbackHandler", "RaindropLangchain", "create_raindrop_langchain"]

_MANAGERS = "langchain_core.callbacks.manager"


class RaindropLangchain(RaindropIntegration):
    """Captures the runs that have `handler` among their callbacks."""

    integration = runs.NAME
    positional: ClassVar[tuple[str, ...]] = (
        *("api_key", "user_id", "convo_id", "project_id", "trace_chains", "trace_retrievers"),
        *("filter_langgraph_internals", "event_name", "tracing_enabled", "bypass_otel_for_tools", "endpoint"),
    )

    @by_position
    def __init__(
        self,
        *args: object,
        trace_chains: bool = True,
        trace_retrievers: bool = True,
        filter_langgraph_internals: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._detail = (trace_chains, trace_retrievers, filter_langgraph_internals)

    @functools.cached_property
    def handler(self) -> "RaindropCallbackHandler":
        from raindrop_langchain.handler import RaindropCallbackHandler

        return RaindropCallbackHandler(None, None, *self._detail, factory=self)


create_raindrop_langchain = RaindropLangchain
__getattr__ = lazy_export(__name__, "RaindropCallbackHandler", "raindrop_langchain.handler:RaindropCallbackHandler")


@functools.cache
def _ambient() -> "Tracer":
    """The handler of runs that have none of ours, while `raindrop.init` or the like is listening."""
    from raindrop_langchain.handler import Tracer

    return Tracer()


def _add_handler(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    manager = wrapped(*args, **kwargs)
    with contained("adding the LangChain handler"):
        if wanted(runs.NAME):
            for handler in manager.handlers:
                if isinstance(handler, type(_ambient())):
                    return manager
            manager.add_handler(_ambient())
    return manager


def _enter_body(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """LangChain prepares a context of its own for each run's body, so a frame set here never reaches the caller."""
    with contained("entering a LangChain run"):
        runs.enter(getattr(args[0].get("callbacks"), "parent_run_id", None))
    return wrapped(*args, **kwargs)


def _hear_tokens_directly(hear: Any, wrapped: Any, manager: Any, args: Any, kwargs: Any) -> None:
    """LangChain's dispatch of each token would be half our cost on a stream. If nobody else listens, it is skipped."""
    wrapped(*args, **kwargs)
    with contained("starting a LangChain model run"):
        if len(manager.handlers) == 1:
            listener = getattr(type(manager.handlers[0]), "on_llm_new_token", None)
            if listener is type(_ambient()).on_llm_new_token:
                manager.on_llm_new_token = functools.partial(hear, [manager.run_id])


def _declare(tool: Any) -> list[Any] | None:
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_tool

    known = isinstance(tool, BaseTool | type) or inspect.isroutine(tool)
    return [convert_to_openai_tool(tool)] if known else None


INTEGRATION = Integration(
    name=runs.NAME,
    distribution="langchain-core",
    module="langchain_core",
    requires="1.0",
    package="raindrop-langchain",
    seams=(
        Seam(_MANAGERS, "_configure", _add_handler),
        *(
            Seam(_MANAGERS, f"{kind}CallbackManagerForLLMRun.__init__", functools.partial(_hear_tokens_directly, hear))
            for kind, hear in (("", runs.on_token), ("Async", runs.on_async_token))
        ),
        Seam("langchain_core.runnables.config", "_set_config_context", _enter_body),
        Seam("langgraph._internal._runnable", "_set_config_context", _enter_body),
    ),
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
