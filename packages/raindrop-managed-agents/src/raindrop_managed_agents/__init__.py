"""Tool capture for Anthropic's and OpenAI's hosted agents.

Their model is called from the maker's servers, so the list is the agent's definition, marked as a catalog.
"""

__lazy_modules__ = ["raindrop_managed_agents.streams"]

import functools
import inspect
from typing import Any

from raindrop.capture.bindings import bind, binding_for
from raindrop.capture.scopes import wanted
from raindrop.factory import RaindropIntegration
from raindrop.guard import contained
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop_managed_agents.streams import observe

__all__ = ["RaindropManagedAgents", "create_raindrop_managed_agents"]

_NAME = "managed-agents"


class RaindropManagedAgents(RaindropIntegration):
    """`wrap(client)` captures the sessions of an `Anthropic` or `OpenAI` client, and its own model calls."""

    integration = _NAME


create_raindrop_managed_agents = RaindropManagedAgents


def _on_method(maker: str, method: str, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    def observed(result: Any) -> Any:
        with contained("reading a hosted agent's session"):
            binding = binding_for(_NAME, instance._client)
            # An update counts even from a client that nobody records, since it may change a session that we follow.
            if wanted(_NAME, binding) or method == "update":
                thread_id = kwargs.get("thread_id")
                session_id = kwargs.get("session_id")
                observe(maker, method, result, args[0] if args else thread_id or session_id, binding)
        return result

    async def awaited() -> Any:
        return observed(await result)

    result = wrapped(*args, **kwargs)
    return awaited() if inspect.isawaitable(result) else observed(result)


def _on_close(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """End the run when its stream is closed. The generator would not, as it stays paused while the program keeps it."""
    if listener := getattr(instance, "_raindrop_listener", None):
        listener.leave()
    return wrapped(*args, **kwargs)


def _on_copy(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """Keep the binding on the copy of a client through which Anthropic's session tool runner reads."""
    resource = wrapped(*args, **kwargs)
    with contained("following a session's tool runner"):
        if binding := binding_for(_NAME, args[0]._client):
            bind(resource._client, binding)
    return resource


def _integration(maker: str, resources: str, requires: str, *more: tuple[str, str, Any]) -> Integration:
    def on(method: str) -> Any:
        return functools.partial(_on_method, maker, method)

    methods = [(f"{resources}.sessions", f"Sessions.{name}", on(name)) for name in ("create", "retrieve", "update")]
    methods += [(f"{resources}.events", "Events.stream", on("stream")), ("_streaming", "Stream.close", _on_close)]
    methods += [(module, f"Async{name}", wrapper) for module, name, wrapper in methods]
    return Integration(
        name=f"{_NAME} ({maker})",
        distribution=maker,
        module=maker,
        requires=requires,
        capture="catalog (agent.config)",
        private=[Private(f"{maker}._resource", "_client"), Private(f"{maker}._streaming", "_iterator")],
        package="raindrop-managed-agents",
        seams=[Seam(f"{maker}.{module}", name, wrapper, since=requires) for module, name, wrapper in (*methods, *more)],
    )


def _thread_seams() -> list[tuple[str, str, Any]]:
    """Anthropic gives each sub-agent a thread, with a definition and a stream of its own."""
    on_thread = functools.partial(_on_method, "anthropic", "thread")
    threads = "resources.beta.sessions.threads"
    return [
        (f"{threads}.threads", "Threads.retrieve", on_thread),
        (f"{threads}.threads", "AsyncThreads.retrieve", on_thread),
        (f"{threads}.events", "Events.stream", on_thread),
        (f"{threads}.events", "AsyncEvents.stream", on_thread),
    ]


INTEGRATIONS = [
    _integration(
        "anthropic",
        "resources.beta.sessions",
        "2.25",
        ("lib.tools._beta_session_runner", "rejecting_non_json", _on_copy),
        *_thread_seams(),
    ),
    _integration("openai", "resources.beta.agents.sessions", "3.77"),
]
raindrop_integration = hookimpl(lambda: INTEGRATIONS)
