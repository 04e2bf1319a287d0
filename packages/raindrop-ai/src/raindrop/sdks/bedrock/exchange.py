"""One Bedrock operation, as botocore and aiobotocore both run it.

A client's `_make_request` is one logical call. Inside it, the endpoint's `_do_get_response` sends each attempt, as
the program's event handlers and the signer have left it.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from raindrop.calls.call import ModelCall, begin_call, may_capture
from raindrop.formats.model import Response
from raindrop.guard import contained
from raindrop.records import attributes as names
from raindrop.sdks import exchanges, posts
from raindrop.sdks.bedrock.streams import tap_events

type Follow = Callable[[ModelCall, Any], None]
"""Taps the HTTP library's response, whose body the caller is still to read."""

_OPERATIONS = frozenset({"Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream"})
_TOKEN_HEADERS = {
    names.INPUT_TOKENS: "x-amzn-bedrock-input-token-count",
    names.OUTPUT_TOKENS: "x-amzn-bedrock-output-token-count",
}

EXCHANGE: ContextVar["Exchange | None"] = ContextVar("raindrop.bedrock", default=None)


class Exchange(exchanges.Exchange):
    current = EXCHANGE

    def __init__(self, client: Any, operation: Any) -> None:
        self.client = client
        self.operation = operation

    def sending(self, request: Any) -> None:
        if self.call is None and (wire_format := posts.format_at(request.url)):
            self.call = begin_call("bedrock", self.client, wire_format, "aws.bedrock")
        if self.call:
            self.call.sending(_peek(request.body), request.url, request.headers)
            self.within(self.call)

    def received(self, result: Any, follow: Follow) -> None:
        call = self.call
        self.call = None
        if call is None:
            return
        with contained("reading a response"):
            http, parsed = result
            if http.status_code >= 300:  # The client raises it after we return.
                error = parsed.get("Error", {})
                call.attributes[names.STATUS_CODE] = http.status_code
                call.end(Response(error=(error.get("Code") or str(http.status_code), error.get("Message") or "")))
            elif self.operation.has_event_stream_output:
                tap_events(call, parsed.get("stream") or parsed["body"])
            elif self.operation.has_streaming_output:
                for name, header in _TOKEN_HEADERS.items():  # Some families' bodies have no counts.
                    if (count := http.headers.get(header, "")).isdecimal():
                        call.attributes[name] = int(count)
                follow(call, http.raw)
            else:
                call.finish(http._content)
            return
        call.finish()


def exchange_for(client: Any, args: Any) -> Exchange | None:
    """An exchange if this is a model call to capture.

    Every call to every AWS service comes here, so it tests cheaply first.
    """
    wanted = args and getattr(args[0], "name", None) in _OPERATIONS and may_capture(client) and senders(client)
    return Exchange(client, args[0]) if wanted else None


def on_attempt(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    if exchange := EXCHANGE.get():
        with contained("reading a request"):
            if args[1] is exchange.operation:  # A refresh of the credentials also comes here.
                exchange.sending(args[0])
    return wrapped(*args, **kwargs)


def senders(client: Any) -> list[Any]:
    service = getattr(getattr(client, "meta", None), "service_model", None)
    return [client] if getattr(service, "service_name", None) == "bedrock-runtime" else []


def _peek(body: Any) -> bytes:
    """A body's bytes.

    A file is read and rewound, as the signer has just done, and one that cannot be rewound is left alone.
    """
    if hasattr(body, "read"):
        if not (hasattr(body, "seekable") and body.seekable()):
            return b""
        file = body
        position = body.tell()
        try:
            body = file.read()
        finally:
            file.seek(position)
    return body.encode() if isinstance(body, str) else bytes(body or b"")
