"""The xai-sdk, which speaks gRPC. A chat sends through its `_stub`, so we stand in for that object.

The SDK has a span of its own open by then. On a provider that we share, it gets our tool attributes and ours is not
made, as with any other instrumentation.
"""

import os
import pkgutil
from typing import Any
from weakref import WeakKeyDictionary

from raindrop.calls.call import ModelCall, may_capture
from raindrop.calls.taps import Tap
from raindrop.capture.wrappers import Invocation, after, seams
from raindrop.guard import contained
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop.sdks import posts
from raindrop.tools.jsonio import Json, encode

_NAME = "xai-sdk"
_SENDING_METHODS = ("sample", "sample_batch", "stream", "stream_batch", "parse", "_defer")

# A gRPC channel does not tell its address or its key, so they are noted for each stub as its client is made.
_accounts: WeakKeyDictionary[Any, tuple[str, str | None]] = WeakKeyDictionary()


def _note_account(made: Invocation, result: object) -> None:
    scheme = "http" if made["use_insecure_channel"] else "https"
    _accounts[made.instance.chat._stub] = f"{scheme}://{made['api_host']}", made["api_key"]


def _as_json(message: Any) -> Json:
    """A protobuf message as JSON data.

    protobuf is slow to import and comes only with the SDK, so it is looked up here. Python 3.13 ignores
    `__lazy_modules__`.
    """
    to_dict = pkgutil.resolve_name("google.protobuf.json_format:MessageToDict")
    fields: Json = to_dict(message, preserving_proto_field_name=True)
    return fields


def _events(chunks: list[Any]) -> list[Json]:
    return [_as_json(chunk) for chunk in chunks]


def _finish(call: ModelCall, answer: Any) -> None:
    call.finish(encode(_as_json(answer)))


class _Stub:
    """A blocking `ChatStub` that records its calls."""

    _wrapper = staticmethod(posts.wrapper)

    def __init__(self, stub: Any) -> None:
        self._stub = stub
        # These are keyed by request id. One that is never fetched ends with the chat.
        self._deferred: dict[str, Tap] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stub, name)

    def GetCompletion(self, request: Any) -> Any:
        return self._send("GetCompletion", request, _finish)

    def GetCompletionChunk(self, request: Any) -> Any:
        """This returns at once, for both kinds of stub, and any failure comes with the first chunk."""
        chunks = self._stub.GetCompletionChunk(request)
        with contained("starting a call"):
            if call := self._begin("GetCompletionChunk", request):
                return Tap(call, _events).around(chunks)
        return chunks

    def StartDeferredCompletion(self, request: Any) -> Any:
        return self._send("StartDeferredCompletion", request, self._await_result)

    def GetDeferredCompletion(self, request: Any) -> Any:
        return self._polled(request, self._stub.GetDeferredCompletion(request))

    def _send(self, method: str, request: Any, answer: posts.Answer) -> Any:
        send = self._wrapper(lambda *invocation: self._begin(method, request), answer)
        return send(getattr(self._stub, method), None, (request,), {})

    def _begin(self, method: str, request: Any) -> ModelCall | None:
        if not may_capture(self._stub):
            return None
        origin, key = _accounts.get(self._stub, ("", None))
        headers = {"api-key": key or os.environ.get("XAI_API_KEY", "")}
        url = f"{origin}/xai_api.Chat/{method}"
        return posts.begin_post(_NAME, self._stub, url, _as_json(request), headers=headers)

    def _await_result(self, call: ModelCall, started: Any) -> None:
        self._deferred[started.request_id] = Tap(call)

    def _polled(self, request: Any, poll: Any) -> Any:
        with contained("reading a response"):
            result = _as_json(poll) if request.request_id in self._deferred else {}
            if result.get("status") in ("DONE", "EXPIRED", "FAILED"):
                tap = self._deferred.pop(request.request_id)
                tap.add(encode(result.get("response") or {"error": {"type": result["status"]}}))
                tap.end(exhausted=True)
        return poll


class _AsyncStub(_Stub):
    _wrapper = staticmethod(posts.async_wrapper)

    async def GetDeferredCompletion(self, request: Any) -> Any:
        return self._polled(request, await self._stub.GetDeferredCompletion(request))


def _seams(package: str, stand_in: type[_Stub]) -> list[Seam]:
    def on_send(wrapped: Any, chat: Any, args: Any, kwargs: Any) -> Any:
        with contained("starting a call"):
            if not isinstance(chat._stub, _Stub) and may_capture(chat._stub):
                chat._stub = stand_in(chat._stub)
        return wrapped(*args, **kwargs)

    return [
        Seam(f"{package}.client", "Client._init", after(_note_account)),
        *seams(on_send, f"{package}.chat", *(f"Chat.{method}" for method in _SENDING_METHODS)),
    ]


INTEGRATION = Integration(
    name=_NAME,
    distribution="xai-sdk",
    module="xai_sdk",
    requires="1.21",
    seams=[*_seams("xai_sdk.sync", _Stub), *_seams("xai_sdk.aio", _AsyncStub)],
    private=[Private("xai_sdk.chat", "_stub")],
    senders=posts.senders("xai_sdk.client", "chat._stub"),
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
