"""Tool capture for the Claude Agent SDK, whose model calls are made by a subprocess."""

__lazy_modules__ = ["claude_agent_sdk", "raindrop_claude_agent_sdk.session"]

import copy
import functools
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any, cast

import claude_agent_sdk

from raindrop.capture import bindings, scopes
from raindrop.capture.bindings import Binding
from raindrop.capture.scopes import Declarations, Scope, privacy_for
from raindrop.factory import FrameworkIntegration
from raindrop.guard import contained
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop_claude_agent_sdk.session import Session

__all__ = ["RaindropClaudeAgentSDK", "create_raindrop_claude_agent_sdk"]


_NAME = "claude-agent-sdk"
_TRANSPORT = "claude_agent_sdk._internal.transport.subprocess_cli"


class RaindropClaudeAgentSDK(FrameworkIntegration):
    integration = _NAME

    def wrap[T](self, target: T, tools: Declarations | None = None) -> T:
        """Capture a `ClaudeSDKClient` that has not connected yet, or the function `query`.

        A client is returned as it is. For `query`, call the function that is returned.
        """
        if callable(target):
            binding = self.binding_with(tools)

            @functools.wraps(target)
            def query(*args: Any, **kwargs: Any) -> Any:
                return _run_with_binding(binding, target, args, kwargs)

            return cast(T, query)
        if getattr(target, "_transport", None):
            raise ValueError("wrap a ClaudeSDKClient before it connects: its requests cannot be seen afterwards")
        return super().wrap(target, tools)


create_raindrop_claude_agent_sdk = RaindropClaudeAgentSDK


class _BindingScope(Scope):
    """A scope around a wrapped client or `query`, from which the transport that connects inside gets the binding."""

    def __init__(self, binding: Binding) -> None:
        super().__init__()
        self.binding = binding


def _run_with_binding(binding: Binding, function: Any, args: Any, kwargs: Any) -> Any:
    return _BindingScope(binding).run(function, args, kwargs)


def _on_client_connect(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    binding = bindings.bound_to(instance)
    return _run_with_binding(binding, wrapped, args, kwargs) if binding else wrapped(*args, **kwargs)


async def _on_connect(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """Start a session, and have the CLI log its requests by adding a variable to its environment."""
    with contained("starting a Claude session"):
        scope = scopes.current()
        binding = scope.binding if isinstance(scope, _BindingScope) else bindings.everywhere.get(_NAME)
        if (privacy := privacy_for(_NAME, binding)) and not hasattr(instance, "_raindrop"):
            options = instance._options
            session = Session(_NAME, binding, privacy, options.env)
            instance._raindrop = session
            instance._options = copy.replace(options, env={**options.env, **session.environment})
    try:
        return await wrapped(*args, **kwargs)
    except BaseException as error:
        _close(instance, error)
        raise


def _on_write(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    with contained("reading a Claude prompt"):
        if session := getattr(instance, "_raindrop", None):
            session.sent(args[0])
    return wrapped(*args, **kwargs)


def _on_read(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    messages = wrapped(*args, **kwargs)
    session = getattr(instance, "_raindrop", None)
    return _watch(messages, session) if session else messages


async def _watch(messages: Any, session: Any) -> AsyncIterator[Any]:
    async with aclosing(messages):
        try:
            async for message in messages:
                with contained("reading a Claude message"):
                    await session.received(message)
                yield message
        except Exception as error:
            with contained("ending a Claude session"):
                session.close(error)
            raise


async def _on_close(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    try:
        return await wrapped(*args, **kwargs)
    finally:
        _close(instance)


def _close(transport: Any, error: BaseException | None = None) -> None:
    with contained("ending a Claude session"):
        if session := vars(transport).pop("_raindrop", None):
            session.close(error)


def _declare(tool: Any) -> list[Any] | None:
    """The declaration of an in-process tool. Its name lacks the server's prefix, since the server is not known here."""
    if not isinstance(tool, claude_agent_sdk.SdkMcpTool):
        return None
    schema = claude_agent_sdk._build_input_schema(tool)
    return [{"name": tool.name, "description": tool.description, "inputSchema": schema}]


INTEGRATION = Integration(
    name=_NAME,
    distribution="claude-agent-sdk",
    module="claude_agent_sdk",
    requires="0.2.205",
    package="raindrop-claude-agent-sdk",
    seams=[
        Seam("claude_agent_sdk.client", "ClaudeSDKClient.connect", _on_client_connect),
        Seam(_TRANSPORT, "SubprocessCLITransport.connect", _on_connect),
        Seam(_TRANSPORT, "SubprocessCLITransport.write", _on_write),
        Seam(_TRANSPORT, "SubprocessCLITransport.read_messages", _on_read),
        Seam(_TRANSPORT, "SubprocessCLITransport.close", _on_close),
    ],
    private=[
        Private("claude_agent_sdk", "_build_input_schema"),
        Private("claude_agent_sdk.client", "_transport"),
        Private(_TRANSPORT, "_options"),
    ],
    declare=_declare,
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
