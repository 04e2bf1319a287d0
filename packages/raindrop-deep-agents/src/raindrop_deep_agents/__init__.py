"""Tool capture for Deep Agents. A deep agent is a LangGraph graph, so raindrop-langchain does the work."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import raindrop_langchain
from raindrop.factory import RaindropIntegration
from raindrop.plugins import Integration, hookimpl

if TYPE_CHECKING:
    from raindrop_deep_agents.handler import RaindropDeepAgentsHandler

__all__ = ["RaindropDeepAgents", "RaindropDeepAgentsHandler", "create_raindrop_deep_agents"]


class RaindropDeepAgents(RaindropIntegration):
    """Captures the runs that have `handler` among their callbacks, with their subagents."""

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
        super().__init__(
            api_key, user_id, convo_id, project_id, tracing_enabled, event_name=event_name, endpoint=endpoint, **options
        )

    @functools.cached_property
    def handler(self) -> "RaindropDeepAgentsHandler":
        from raindrop_deep_agents.handler import RaindropDeepAgentsHandler

        return RaindropDeepAgentsHandler(factory=self)


create_raindrop_deep_agents = RaindropDeepAgents


def __getattr__(name: str) -> Any:
    if name != "RaindropDeepAgentsHandler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from raindrop_deep_agents.handler import RaindropDeepAgentsHandler

    return RaindropDeepAgentsHandler


INTEGRATION = dataclasses.replace(
    raindrop_langchain.INTEGRATION,
    name=RaindropDeepAgents.integration,
    distribution="deepagents",
    module="deepagents",
    requires="0.7",
    package="raindrop-deep-agents",
)


@hookimpl
def raindrop_integration() -> Integration:
    return INTEGRATION
