"""The anthropic SDK: Messages, on Anthropic and its cloud clients."""

from typing import Any

from opentelemetry import trace

from raindrop.guard import contained
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop.sdks import stainless


def _on_native_span(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """The SDK traces its calls itself. On a provider that we share, our span takes the place of that one.

    The SDK is handed our span's ids and nothing to write on, so it goes on sending `traceparent`.
    """
    with contained("the anthropic SDK's own span"):
        exchange = stainless.EXCHANGE.get()
        options = args[2] if len(args) > 2 else kwargs["options"]
        if exchange and stainless.format_for(options.url.partition("?")[0]) and (call := exchange.begin()):
            theirs = exchange.client.open_telemetry.get("tracer_provider") or trace.get_tracer_provider()
            for shared in call.span.route.providers:
                if shared.provider is theirs:
                    live = call.span.live.get(shared) or trace.get_current_span()  # or a third instrumentation's
                    return trace.NonRecordingSpan(live.get_span_context())
    return wrapped(*args, **kwargs)


INTEGRATION = Integration(
    name="anthropic",
    distribution="anthropic",
    module="anthropic",
    requires="0.49",
    seams=[
        *stainless.seams("anthropic"),
        Seam("anthropic._base_client", "start_api_call_span", _on_native_span, optional=True),
    ],
    senders=stainless.senders("anthropic"),
)


@hookimpl
def raindrop_integration() -> Integration:
    return INTEGRATION
