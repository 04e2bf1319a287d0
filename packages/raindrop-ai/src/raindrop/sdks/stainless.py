"""The seam that the SDKs of openai, anthropic and several others share, since one generator wrote them all.

`request` is one logical call, retries included. Inside it, `_build_request` makes each attempt's final bytes, and
`_process_response` receives the answer.
"""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from raindrop.calls.call import ModelCall, begin_call, may_capture
from raindrop.context import bindings, scopes
from raindrop.formats import format_for
from raindrop.formats.model import Format, Response
from raindrop.guard import contained
from raindrop.patching import patch
from raindrop.plugins import Seam
from raindrop.records import credentials
from raindrop.records.attributes import CACHE_HIT
from raindrop.sdks import exchanges, posts

EXCHANGE: ContextVar["Exchange | None"] = ContextVar("raindrop.exchange", default=None)


class Exchange(exchanges.Exchange):
    """One `request` to a model route. That is one call, unless middleware sends more than retries."""

    current = EXCHANGE
    open = True

    def __init__(self, sdk: str, client: Any, wire_format: Format) -> None:
        self.sdk = sdk
        self.client = client
        self.format = wire_format
        self.failed: list[Any] = []  # The attempts of anthropic's middleware that may yet be retried.

    def close(self, error: BaseException | None) -> None:
        """End the calls that got no successful answer."""
        self.open = False
        while self.failed:
            self.failed.pop(0).give_up(error)
        if (call := self.call) is None:
            return
        if call.body is None:  # It was begun for anthropic's own span, and then middleware sent nothing.
            if not (call.started and call.span.otel_spans):
                return
            if error is None:
                call.attributes[CACHE_HIT] = True
                call.end(Response())
        super().close(error)
        call.finish()

    def begin(self) -> ModelCall | None:
        if self.call is None:
            self.call = begin_call(self.sdk, self.client, self.format, provider_of(self.sdk, self.client.__class__))
        return self.call

    def sending(self, request: Any) -> None:
        """Called with each attempt's HTTP request. The first one begins the call."""
        url = str(request.url)
        wire_format = posts.format_at(url)
        if wire_format and (call := self.begin()):
            call.format = wire_format  # Bedrock's client turns Messages into InvokeModel.
            call.sending(request.content, url, request.headers)
            self.within(call)

    def received(self, response: Any) -> None:
        """Called with the response. A success goes to a tap, and a failure is left for `close`."""
        if (call := self.call) and response.status_code < 300:
            self.call = None
            posts.tap_response(call, response)


def model_route(options: Any) -> Format | None:
    """The wire format of the request that the SDK's options describe; None if that is no POST to a model."""
    with contained("routing a request"):
        return format_for(options.url) if options.method.lower() == "post" else None
    return None


def active(client: Any) -> Exchange | None:
    """The exchange that this client is in the middle of, if any."""
    exchange = EXCHANGE.get()
    return exchange if exchange is not None and exchange.client is client else None


def seams(package: str, name: str = "") -> list[Seam]:
    """The seams of one such SDK.

    `name` is that of the integration and its provider, if it differs from the package's.
    """
    sdk = name or package

    def on_request(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if may_capture(client) and (wire_format := model_route(args[1] if len(args) > 1 else kwargs.get("options"))):
            with Exchange(sdk, client, wire_format):
                return wrapped(*args, **kwargs)
        return wrapped(*args, **kwargs)

    def on_async_request(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if may_capture(client) and (wire_format := model_route(args[1] if len(args) > 1 else kwargs.get("options"))):
            return Exchange(sdk, client, wire_format).around(wrapped, args, kwargs)
        return wrapped(*args, **kwargs)

    module = f"{package}._base_client"
    return [
        Seam(module, "SyncAPIClient.request", on_request),
        Seam(module, "AsyncAPIClient.request", on_async_request),
        Seam(module, "BaseClient._build_request", _on_build, when=_is_watched),
        Seam(module, "SyncAPIClient._process_response", _on_response, when=EXCHANGE.get),
        Seam(module, "AsyncAPIClient._process_response", _on_response, when=EXCHANGE.get),
    ]


def _is_watched() -> object:
    return EXCHANGE.get() or scopes.CURRENT.get()


def _on_build(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    request = wrapped(*args, **kwargs)
    if exchange := active(client):
        with contained("reading a request"):
            exchange.sending(request)
    elif scope := scopes.current():
        # Any other request's error may quote its key and end this scope, and openai's errors do not hold the headers.
        with contained("reading a request"):
            scope.keep_out(credentials.of_request(str(request.url), request.headers))
    return request


def _on_response(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if exchange := active(client):
        with contained("reading a response"):
            exchange.received(kwargs["response"])
    return wrapped(*args, **kwargs)


def senders(package: str) -> Callable[[Any], list[Any]]:
    """Make an `Integration.senders` for one such SDK.

    It also arranges that the copies of a wrapped client stay wrapped.
    """

    def find(client: Any) -> list[Any]:
        classes = type(client).__mro__
        if not any(each.__module__ == f"{package}._base_client" for each in classes):
            return []
        for each in classes:  # The cloud clients redefine both names, and one is a class-level alias of the other.
            for name in ("copy", "with_options"):
                if name in vars(each):
                    patch(each, name, bindings.carry)
        return [client]

    return find


_CLOUDS = {
    "Azure": "azure.ai.openai",
    "Foundry": "azure.ai.inference",
    "Bedrock": "aws.bedrock",
    "Vertex": "gcp.vertex_ai",
}


@functools.lru_cache(maxsize=64)
def provider_of(sdk: str, client_type: type) -> str:
    """The provider that a client's class names, as `AzureOpenAI` does, or else the SDK's own."""
    lineage = " ".join(each.__name__ for each in client_type.__mro__)
    return next((provider for word, provider in _CLOUDS.items() if word in lineage), sdk)
