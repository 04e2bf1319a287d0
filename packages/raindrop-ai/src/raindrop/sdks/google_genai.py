"""The google-genai SDK, on Vertex AI and the Gemini API."""

from typing import Any

from raindrop.calls.call import ModelCall, may_capture
from raindrop.calls.taps import Tap
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop.sdks import batches, posts, sockets

_NAME = "google-genai"
_MODELS = "google.genai._api_client"
_INTERACTIONS = "google.genai._gaos.basesdk"  # The SDK has a second, generated client for these.


def _begin(api_client: Any, method: str, url: object, body: Any, headers: Any) -> ModelCall | None:
    if method.upper() != "POST":
        return None
    provider = "gcp.vertex_ai" if getattr(api_client, "vertexai", False) else "gcp.gemini"
    return posts.begin_post(_NAME, api_client, url, body, provider, headers)


def _begin_model(api_client: Any, args: Any, kwargs: Any) -> ModelCall | None:
    if not may_capture(api_client):
        return None
    request = args[0] if args else kwargs["http_request"]
    return _begin(api_client, request.method, request.url, request.data, request.headers)


def _begin_interaction(resource: Any, args: Any, kwargs: Any) -> ModelCall | None:
    request = args[1] if len(args) > 1 else kwargs["request"]
    api_client = getattr(resource, "_api_client", None)
    return _begin(api_client, request.method, request.url, posts.content_of(request) or b"", request.headers)


def _answer(call: ModelCall, response: Any) -> None:
    if isinstance(response.response_stream, list):
        call.finish(response.response_stream[0].encode())
    else:  # Any of four HTTP libraries may be beneath, so the tap goes where the SDK has split the events.
        response._raindrop_tap = Tap(call, lambda events: f"[{','.join(events)}]".encode())


def _on_events(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """Tap a stream's events while they are still text.

    Parsing them a second time costs less than the garbage collection that holding the SDK's parsed ones would cause.
    """
    chunks = wrapped(*args, **kwargs)
    if (tap := vars(instance).pop("_raindrop_tap", None)) is None:
        return chunks
    return tap.around(chunks)


INTEGRATION = Integration(
    name=_NAME,
    distribution="google-genai",
    module="google.genai",
    requires="1.30",
    seams=[
        Seam(_MODELS, "BaseApiClient._request", posts.wrapper(_begin_model, _answer)),
        Seam(_MODELS, "BaseApiClient._async_request", posts.async_wrapper(_begin_model, _answer)),
        Seam(_MODELS, "HttpResponse._iter_response_stream", _on_events),
        Seam(_MODELS, "HttpResponse._aiter_response_stream", _on_events),
        Seam(_INTERACTIONS, "BaseSDK.do_request", posts.wrapper(_begin_interaction), since="3"),
        Seam(_INTERACTIONS, "AsyncBaseSDK.do_request_async", posts.async_wrapper(_begin_interaction), since="3"),
        *batches.GEMINI_SEAMS,
        *sockets.GEMINI_SEAMS,
    ],
    private=[Private("google.genai.client", "_api_client"), *sockets.GEMINI_PRIVATE],
    senders=posts.senders("google.genai.client", "_api_client"),
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
