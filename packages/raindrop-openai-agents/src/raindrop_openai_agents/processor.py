"""The tracing processor. It has a module of its own because its base class imports the SDK."""

from typing import Any

from agents.tracing import TracingProcessor

from raindrop.capture.scopes import Declarations
from raindrop.factory import Raindrop, RaindropIntegration
from raindrop_openai_agents.models import NAME


class _Factory(RaindropIntegration):
    integration = NAME


class RaindropTracingProcessor(TracingProcessor):
    """While it is registered with the SDK, runs are captured with its user, tools and client.

    The seams do the recording, since the SDK calls no processor once its own tracing is switched off.
    """

    def __init__(
        self,
        user_id: str | None = None,
        convo_id: str | None = None,
        *,
        client: Raindrop | None = None,
        tools: Declarations | None = None,
        factory: RaindropIntegration | None = None,
    ) -> None:
        self.factory = factory or _Factory(None, user_id, convo_id, client=client, tools=tools)

    def on_trace_start(self, *args: Any, **kwargs: Any) -> None:
        pass

    on_trace_end = on_span_start = on_span_end = on_trace_start

    def force_flush(self) -> None:
        self.factory.flush()

    def shutdown(self) -> None:
        self.factory.shutdown()
