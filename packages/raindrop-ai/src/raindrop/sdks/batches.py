"""Batches whose requests are inline. Once a batch is accepted, each request gets a span that is marked as submitted.

The answers come hours later, and often to another process, so no span waits for them.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from raindrop.calls.call import begin_call, may_capture
from raindrop.calls.httpx_taps import content_of
from raindrop.formats import get_format
from raindrop.formats.model import Response
from raindrop.guard import contained
from raindrop.plugins import Seam
from raindrop.sdks.stainless import provider_of
from raindrop.tools.jsonio import Json, encodable, encode, loads, objects

BATCH_ID = "raindrop.batch.id"
REQUEST_ID = "raindrop.batch.request_id"  # The program's own name for one request, by which it finds the answer.

_GEMINI_METHOD = ":batchGenerateContent"


def _record(
    requests: Iterable[tuple[object, Json]],
    *,
    integration: str,
    client: object,
    format_name: str,
    provider: str,
    url: str,
    headers: Mapping[str, Any],
    batch_id: object,
    model: str | None = None,
) -> None:
    """`requests` holds each one's id and body. `model` is the batch's, if its requests need not name one."""
    for request_id, body in requests:
        if (call := begin_call(integration, client, get_format(format_name), provider)) is None:
            return
        for name, value in ((BATCH_ID, batch_id), (REQUEST_ID, request_id)):
            if isinstance(value, str):
                call.attributes[name] = encodable(value)
        call.sending(encode(body), url, headers)
        call.request.model = call.request.model or model
        call.end(Response(complete=False, outcome="submitted"))


def _on_anthropic_response(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    with contained("reading a batch"):
        options = kwargs["options"]
        response = kwargs["response"]
        is_batch = options.url.partition("?")[0].endswith("/v1/messages/batches") and options.method.lower() == "post"
        if is_batch and response.status_code < 300 and may_capture(client):
            entries = objects(loads(response.request.content).get("requests"))
            _record(
                ((entry.get("custom_id"), entry["params"]) for entry in entries),
                integration="anthropic",
                client=client,
                format_name="anthropic",
                provider=provider_of("anthropic", client.__class__),
                url=str(response.request.url),
                headers=response.request.headers,
                batch_id=loads(content_of(response) or b"{}").get("id"),  # A streamed answer is the program's to read.
            )
    return wrapped(*args, **kwargs)


def _gemini_accepted(api_client: Any, request: Any, response: Any) -> Any:
    with contained("reading a batch"):
        inline = request.data["batch"].get("inputConfig", {}).get("requests", {})  # The others are in a file.
        entries = objects(inline.get("requests"))
        _record(
            (((entry.get("metadata") or {}).get("key"), entry["request"]) for entry in entries),
            integration="google-genai",
            client=api_client,
            format_name="gemini",
            provider="gcp.gemini",
            url=request.url,
            headers=request.headers,
            batch_id=loads(response.response_stream[0]).get("name"),
            model=request.url.partition(_GEMINI_METHOD)[0].rpartition("/")[2],
        )
    return response


def _gemini_batch(api_client: Any, args: Any, kwargs: Any) -> Any:
    """The HTTP request, if it submits a batch that somebody may record."""
    with contained("routing a request"):
        request = args[0] if args else kwargs["http_request"]
        return request if _GEMINI_METHOD in request.url and may_capture(api_client) else None
    return None


def _on_gemini_request(wrapped: Any, api_client: Any, args: Any, kwargs: Any) -> Any:
    request = _gemini_batch(api_client, args, kwargs)
    response = wrapped(*args, **kwargs)
    return _gemini_accepted(api_client, request, response) if request else response


async def _on_async_gemini_request(wrapped: Callable[..., Any], api_client: Any, args: Any, kwargs: Any) -> Any:
    request = _gemini_batch(api_client, args, kwargs)
    response = await wrapped(*args, **kwargs)
    return _gemini_accepted(api_client, request, response) if request else response


ANTHROPIC_SEAMS = [
    Seam("anthropic._base_client", "SyncAPIClient._process_response", _on_anthropic_response),
    Seam("anthropic._base_client", "AsyncAPIClient._process_response", _on_anthropic_response),
]
GEMINI_SEAMS = [
    Seam("google.genai._api_client", "BaseApiClient._request", _on_gemini_request),
    Seam("google.genai._api_client", "BaseApiClient._async_request", _on_async_gemini_request),
]
