"""The anthropic SDK traces its calls itself. On a provider that we share, our span takes the place of that one.

The SDK is handed our span's ids, so it goes on sending `traceparent`. Our span keeps what the SDK's would have said.
"""

from collections.abc import Mapping
from typing import Any

from opentelemetry import trace

from raindrop.calls.call import ModelCall
from raindrop.formats.model import Response
from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.sdks import stainless
from raindrop.tools.jsonio import Json

# The SDK's other attributes are content, which has to pass our gate, or are ones that we write ourselves.
_KEPT = ("anthropic.", "http.", "url.", "server.", "gen_ai.conversation.", "gen_ai.request.reasoning.")
_ID_HEADERS = {
    "anthropic.request.id": "request-id",
    "anthropic.organization.id": "anthropic-organization-id",
    "anthropic.workspace.id": "anthropic-workspace-id",
}


class _StandIn(trace.NonRecordingSpan):
    """What the SDK takes for its span. It does not record, so the SDK leaves the response to us."""

    def __init__(self, call: ModelCall, span_context: trace.SpanContext) -> None:
        super().__init__(span_context)
        self._attributes_of_call = call.attributes

    def set_attribute(self, key: str, value: Any) -> None:
        if key.startswith(_KEPT):
            self._attributes_of_call[key] = value


class _Tracer:
    """Given to the SDK in place of its own, for one span."""

    def __init__(self, call: ModelCall, provider: object) -> None:
        self._call = call
        self._provider = provider

    def start_span(self, name: str, *, attributes: Mapping[str, Any], **others: object) -> trace.Span:
        call = self._call
        call.attributes |= {key: value for key, value in attributes.items() if key.startswith(_KEPT)}
        if isinstance(model := attributes.get(names.REQUEST_MODEL), str):
            call.attributes[names.REQUEST_MODEL] = model
        call.more_attributes = _describe_response
        ours = next((span for shared, span in call.span.otel_spans.items() if shared.provider is self._provider), None)
        # If we have none, another instrumentation has this call's span.
        return _StandIn(call, (ours or trace.get_current_span()).get_span_context())


def on_start_span(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for `start_api_call_span(tracer, base_url, options, ...)`."""
    with contained("the anthropic SDK's own span"):
        exchange: Any = stainless.EXCHANGE.get()
        theirs = exchange.client.open_telemetry.get("tracer_provider") or trace.get_tracer_provider()
        call = exchange.begin() if stainless.model_route(args[2]) else None
        if call and any(shared.provider is theirs for shared in call.route.providers):
            args = (_Tracer(call, theirs), *args[1:])
    return wrapped(*args, **kwargs)


def _describe_response(call: ModelCall, response: Response) -> Json:
    attributes: Json = {}
    if call.http_answer:
        status, headers = call.http_answer
        attributes[names.STATUS_CODE] = status
        attributes |= {name: headers[header] for name, header in _ID_HEADERS.items() if header in headers}
    if response.messages and (reason := response.messages[0].get("finish_reason")):
        attributes["anthropic.message.stop_reason"] = reason
    if call.request.stream and call.first_chunk_ns:
        attributes["gen_ai.response.time_to_first_chunk"] = (call.first_chunk_ns - call.start_ns) / 1e9
    return attributes
