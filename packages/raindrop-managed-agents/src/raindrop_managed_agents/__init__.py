"""Tool capture for Anthropic's and OpenAI's hosted agents.

Their model is called from the maker's servers, so the list is the agent's definition, marked as a catalog.
"""

import functools
import inspect
from typing import Any

from raindrop.capture.bindings import binding_for
from raindrop.capture.scopes import wanted
from raindrop.factory import RaindropIntegration
from raindrop.guard import contained
from raindrop.plugins import Integration, Seam, hookimpl

__all__ = ["RaindropManagedAgents", "create_raindrop_managed_agents"]

_NAME = "managed-agents"


class RaindropManagedAgents(RaindropIntegration):
    """`wrap(client)` captures the sessions of an `Anthropic` or `OpenAI` client, and its own model calls."""

    integration = _NAME


create_raindrop_managed_agents = RaindropManagedAgents


def _on_method(maker: str, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    binding = binding_for(_NAME, instance._client)
    result = wrapped(*args, **kwargs)
    if not wanted(_NAME, binding):
        return result

    def observed(result: Any) -> Any:
        with contained("reading a hosted agent's session"):
            from raindrop_managed_agents.streams import observe

            observe(maker, result, args[0] if args else kwargs.get("session_id"), binding)
        return result

    async def awaited() -> Any:
        return observed(await result)

    return awaited() if inspect.isawaitable(result) else observed(result)


def _integration(maker: str, resources: str, requires: str) -> Integration:
    wrapper = functools.partial(_on_method, maker)
    methods = [("sessions", f"Sessions.{name}") for name in ("create", "retrieve", "update")] + [
        ("events", "Events.stream")
    ]
    return Integration(
        name=f"{_NAME} ({maker})",
        distribution=maker,
        module=maker,
        requires=requires,
        capture="catalog (agent.config)",
        package="raindrop-managed-agents",
        seams=[
            Seam(f"{resources}.{module}", prefix + name, wrapper, since=requires)
            for module, name in methods
            for prefix in ("", "Async")
        ],
    )


INTEGRATIONS = [
    _integration("anthropic", "anthropic.resources.beta.sessions", "2.25"),
    _integration("openai", "openai.resources.beta.agents.sessions", "3.77"),
]
raindrop_integration = hookimpl(lambda: INTEGRATIONS)
