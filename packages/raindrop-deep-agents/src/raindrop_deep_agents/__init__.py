"""Tool capture for Deep Agents. A deep agent is a LangGraph graph, so raindrop-langchain does the work."""

import dataclasses
from typing import TYPE_CHECKING, Any

import raindrop_langchain
from raindrop.factory import lazy_export
from raindrop.plugins import hookimpl

if TYPE_CHECKING:
    from raindrop_langchain.handler import RaindropCallbackHandler as RaindropDeepAgentsHandler

__all__ = ["RaindropDeepAgents", "RaindropDeepAgentsHandler", "create_raindrop_deep_agents"]


class RaindropDeepAgents(raindrop_langchain.RaindropLangchain):
    """Captures the runs that have `handler` among their callbacks, with each subagent under its `task` tool span."""

    integration = "deep-agents"

    def __init__(
        self,
        api_key: str | None = None,
        user_id: str | None = None,
        convo_id: str | None = None,
        project_id: str | None = None,
        tracing_enabled: bool = True,
        bypass_otel_for_tools: bool = True,
        event_name: str = "ai_generation",
        endpoint: str | None = None,
        **options: Any,
    ) -> None:
        options |= {"tracing_enabled": tracing_enabled, "event_name": event_name, "endpoint": endpoint}
        super().__init__(api_key, user_id, convo_id, project_id, **options)


create_raindrop_deep_agents = RaindropDeepAgents
__getattr__ = lazy_export(__name__, "RaindropDeepAgentsHandler", "raindrop_langchain.handler:RaindropCallbackHandler")

INTEGRATION = dataclasses.replace(
    raindrop_langchain.INTEGRATION,
    name=RaindropDeepAgents.integration,
    distribution="deepagents",
    module="deepagents",
    requires="0.7",
    package="raindrop-deep-agents",
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
