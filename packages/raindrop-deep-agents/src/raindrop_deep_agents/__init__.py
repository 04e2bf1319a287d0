"""Tool capture for Deep Agents. A deep agent is a LangGraph graph, so raindrop-langchain does the work."""

__lazy_modules__ = ["raindrop_langchain.handler"]

import copy

import raindrop_langchain
from raindrop.factory import common_order
from raindrop.plugins import hookimpl
from raindrop_langchain.handler import RaindropCallbackHandler as RaindropDeepAgentsHandler

__all__ = ["RaindropDeepAgents", "RaindropDeepAgentsHandler", "create_raindrop_deep_agents"]


class RaindropDeepAgents(raindrop_langchain.RaindropLangchain):
    """Captures the runs that have `handler` among their callbacks, with each subagent under its `task` tool span."""

    integration = "deep-agents"
    positional = common_order(without=("disable_auto_instrument", "event_id"))


create_raindrop_deep_agents = RaindropDeepAgents

INTEGRATION = copy.replace(
    raindrop_langchain.INTEGRATION,
    name=RaindropDeepAgents.integration,
    distribution="deepagents",
    module="deepagents",
    requires="0.7",
    package="raindrop-deep-agents",
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
