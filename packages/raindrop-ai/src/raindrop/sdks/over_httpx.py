"""SDKs whose request is final only when it reaches httpx: mistralai, openrouter and huggingface_hub.

Their hooks may still change the address, the headers or the body. So an SDK's own seam only marks one call, retries
included, and says whose it is. The seam in httpx then hands each attempt to that `Exchange`.
"""

from collections.abc import Callable
from contextvars import ContextVar
from operator import attrgetter
from typing import Any

from raindrop.calls.call import begin_call, may_capture
from raindrop.guard import contained
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop.sdks import exchanges, posts

EXCHANGE: ContextVar["Exchange | None"] = ContextVar("raindrop.over_httpx", default=None)


class Exchange(exchanges.Exchange):
    current = EXCHANGE
    failed_response: Any = None  # This is the response to the last attempt, if that failed. The SDK may yet retry.

    def __init__(self, integration: str, client: object, provider: str) -> None:
        self.integration = integration
        self.client = client
        self.provider = provider

    def sending(self, request: Any) -> bool:
        """False if the request is no attempt at a model call, as when a hook fetches a token."""
        with contained("reading a request"):
            url = str(request.url)
            if request.method == "POST" and (wire_format := posts.format_at(url)):
                self.call = self.call or begin_call(self.integration, self.client, wire_format, self.provider)
                if self.call:
                    self.failed_response = None
                    self.call.sending(posts.content_of(request) or b"", url, request.headers)
                    self.within(self.call)
                    return True
        return False

    def attempt(self, wrapped: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        response = wrapped(*args, **kwargs)
        self._received(response)
        return response

    async def async_attempt(self, wrapped: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        response = await wrapped(*args, **kwargs)
        self._received(response)
        return response

    def _received(self, response: Any) -> None:
        with contained("reading a response"):
            if response.status_code >= 300:
                self.failed_response = response
            elif call := self.call:
                self.call = None
                posts.tap_response(call, response)

    def close(self, error: BaseException | None) -> None:
        call = self.call
        failed_response = self.failed_response
        self.call = None
        self.failed_response = None
        if call and failed_response is not None:
            posts.tap_response(call, failed_response, error)
        elif call:
            call.finish(error=error)


def _wrappers(integration: str, provider: str, sender: Callable[[Any], object]) -> tuple[Any, Any]:
    """For a method that makes one call, and for its async twin. `sender` gives the object that `wrap` marks."""

    def exchange_for(instance: Any) -> Exchange | None:
        with contained("starting a call"):
            if may_capture(client := sender(instance)):
                return Exchange(integration, client, provider)
        return None

    def on_call(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if (exchange := exchange_for(instance)) is None:
            return wrapped(*args, **kwargs)
        with exchange:
            return wrapped(*args, **kwargs)

    def on_async_call(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        exchange = exchange_for(instance)
        return wrapped(*args, **kwargs) if exchange is None else exchange.around(wrapped, args, kwargs)

    return on_call, on_async_call


def _speakeasy(name: str, requires: str, providers: dict[str, str]) -> Integration:
    """An SDK from the Speakeasy generator. `providers` has the module of each of its clients' base classes."""
    # A client's resources are objects of their own, which share its configuration.
    shared = "sdk_configuration"
    seams = []
    for module, provider in providers.items():
        on_call, on_async_call = _wrappers(name, provider, attrgetter(shared))
        seams += [Seam(module, "BaseSDK.do_request", on_call), Seam(module, "BaseSDK.do_request_async", on_async_call)]
    return Integration(
        name=name,
        distribution=name,
        module=name,
        requires=requires,
        seams=seams,
        senders=posts.senders(tuple(providers), shared),
    )


def _huggingface() -> Integration:
    sync_module = "huggingface_hub.inference._client"
    async_module = "huggingface_hub.inference._generated._async_client"
    on_call, on_async_call = _wrappers("huggingface-hub", "huggingface", lambda client: client)
    return Integration(
        name="huggingface-hub",
        distribution="huggingface-hub",
        module="huggingface_hub",
        requires="1.0",
        seams=[
            Seam(sync_module, "InferenceClient._inner_post", on_call),
            Seam(async_module, "AsyncInferenceClient._inner_post", on_async_call),
        ],
        senders=posts.senders((sync_module, async_module)),
    )


_MISTRAL_CLIENTS = {
    "mistralai.client.basesdk": "mistral_ai",
    "mistralai.azure.client.basesdk": "azure.ai.inference",
    "mistralai.gcp.client.basesdk": "gcp.vertex_ai",
}
INTEGRATIONS = [
    _speakeasy("mistralai", "2.9.2", _MISTRAL_CLIENTS),  # Older ones pin an OpenTelemetry that is too old for us.
    _speakeasy("openrouter", "1.3", {"openrouter.basesdk": "openrouter"}),
    _huggingface(),
]
raindrop_integration = hookimpl(lambda: INTEGRATIONS)
