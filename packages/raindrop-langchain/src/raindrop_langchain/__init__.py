"""Tool capture for LangChain and LangGraph."""

__lazy_modules__ = ["langchain_core.tools", "langchain_core.utils.function_calling", "raindrop_langchain.handler"]

import functools
import inspect
from typing import Any, ClassVar

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from raindrop.factory import RaindropIntegration, by_position
from raindrop.plugins import Integration, hookimpl
from raindrop_langchain import runs, seams
from raindrop_langchain.handler import RaindropCallbackHandler

__all__ = ["RaindropCallbackHandler", "RaindropLangchain", "create_raindrop_langchain"]


class RaindropLangchain(RaindropIntegration):
    """Captures the runs that have `handler` among their callbacks."""

    integration = runs.NAME
    positional: ClassVar[tuple[str, ...]] = (
        "api_key",
        "user_id",
        "convo_id",
        "project_id",
        "trace_chains",
        "trace_retrievers",
        "filter_langgraph_internals",
        "event_name",
        "tracing_enabled",
        "bypass_otel_for_tools",
        "endpoint",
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
        self._handler_options = (trace_chains, trace_retrievers, filter_langgraph_internals)

    @functools.cached_property
    def handler(self) -> RaindropCallbackHandler:
        return RaindropCallbackHandler(None, None, *self._handler_options, factory=self)


create_raindrop_langchain = RaindropLangchain


def _declare(tool: Any) -> list[Any] | None:
    known = isinstance(tool, BaseTool | type) or inspect.isroutine(tool)
    return [convert_to_openai_tool(tool)] if known else None


INTEGRATION = Integration(
    name=runs.NAME,
    distribution="langchain-core",
    module="langchain_core",
    requires="1.0",
    package="raindrop-langchain",
    seams=seams.SEAMS,
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
