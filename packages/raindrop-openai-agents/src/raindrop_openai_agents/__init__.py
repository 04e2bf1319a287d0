"""Tool capture for the OpenAI Agents SDK."""

__lazy_modules__ = ["raindrop_openai_agents.processor"]

import functools

from raindrop.capture import bindings
from raindrop.factory import FrameworkIntegration, common_order
from raindrop.plugins import Integration, hookimpl
from raindrop_openai_agents import models, seams
from raindrop_openai_agents.processor import RaindropTracingProcessor

__all__ = ["RaindropOpenAIAgents", "RaindropTracingProcessor", "create_raindrop_openai_agents"]


class RaindropOpenAIAgents(FrameworkIntegration):
    """Captures every run of the Agents SDK, until it is shut down or a newer one is made."""

    integration = models.NAME
    targets = ("Agent",)
    positional = common_order(without=("event_name", "event_id"))

    def _created(self) -> None:
        bindings.everywhere[self.integration] = self.binding

    @functools.cached_property
    def processor(self) -> RaindropTracingProcessor:
        """For `set_trace_processors([rd.processor])`, which also stops the SDK's own upload of traces."""
        return RaindropTracingProcessor(factory=self)

    def shutdown(self) -> bool:
        if bindings.everywhere.get(self.integration) is self.binding:
            del bindings.everywhere[self.integration]
        return super().shutdown()


create_raindrop_openai_agents = RaindropOpenAIAgents

INTEGRATION = Integration(
    name=models.NAME,
    distribution="openai-agents",
    module="agents",
    requires="0.30",
    package="raindrop-openai-agents",
    seams=seams.SEAMS,
    declare=models.declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
