"""The anthropic SDK: Messages, on Anthropic and its cloud clients."""

from typing import Any

from raindrop.calls.call import may_capture
from raindrop.calls.httpx_taps import tap_response
from raindrop.formats.model import Format
from raindrop.guard import contained
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop.sdks import anthropic_span, batches, stainless
from raindrop.sdks.stainless import EXCHANGE, Exchange


class _Attempt(Exchange):
    """One send by a client that has middleware.

    Middleware may send other bodies, several at once, or some after `request` is over, so each send is a call of its
    own. A failed attempt is left with the `request` around it, and a later one with the same bytes takes over its call.
    """

    def __init__(self, client: Any, wire_format: Format) -> None:
        super().__init__("anthropic", client, wire_format)
        self.outer = stainless.active(client)
        self.sent: object = None
        self.failed_response: Any = None
        self.error: BaseException | None = None

    def sending(self, request: Any) -> None:
        self.sent = request.url, request.content
        if outer := self.outer:
            self.call = outer.call
            outer.call = None
            if retried := next((each for each in outer.failed if each.sent == self.sent), None):
                outer.failed.remove(retried)
                self.call = retried.call
        super().sending(request)

    def answered(self, result: Any) -> Any:
        with contained("reading a response"):
            response = result[0]
            self.failed_response = response if response.status_code >= 300 else None
            self.received(response)
        return result

    def close(self, error: BaseException | None) -> None:
        self.error = error
        if self.call and self.outer and self.outer.open:
            self.outer.failed.append(self)
        else:
            self.give_up(None)

    def give_up(self, raised: BaseException | None) -> None:
        """End a failed attempt that will not be retried.

        `raised` is what the caller got, which may be about another one.
        """
        if self.call and self.failed_response is not None:
            tap_response(
                self.call,
                self.failed_response,
                raised if getattr(raised, "response", None) is self.failed_response else None,
            )
        elif self.call:
            self.call.finish(error=self.error)
        self.call = self.failed_response = self.error = None


def _attempt_for(client: Any, args: Any, kwargs: Any) -> _Attempt | None:
    if getattr(client, "_middleware", None) and may_capture(client):
        wire_format = stainless.model_route(args[0] if args else kwargs.get("options"))
        return _Attempt(client, wire_format) if wire_format else None
    return None


def _on_attempt(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    if (attempt := _attempt_for(instance, args, kwargs)) is None:
        return wrapped(*args, **kwargs)
    with attempt:
        return attempt.answered(wrapped(*args, **kwargs))


def _on_async_attempt(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    attempt = _attempt_for(instance, args, kwargs)
    return wrapped(*args, **kwargs) if attempt is None else _await_attempt(attempt, wrapped, args, kwargs)


async def _await_attempt(attempt: _Attempt, wrapped: Any, args: Any, kwargs: Any) -> Any:
    with attempt:
        return attempt.answered(await wrapped(*args, **kwargs))


INTEGRATION = Integration(
    name="anthropic",
    distribution="anthropic",
    module="anthropic",
    requires="0.49",
    seams=[
        *stainless.seams("anthropic"),
        *batches.ANTHROPIC_SEAMS,
        Seam("anthropic._base_client", "SyncAPIClient._attempt_request", _on_attempt, since="2.25"),
        Seam("anthropic._base_client", "AsyncAPIClient._attempt_request", _on_async_attempt, since="2.25"),
        Seam(
            "anthropic._base_client",
            "start_api_call_span",
            anthropic_span.on_start_span,
            since="2.25",
            when=EXCHANGE.get,
        ),
    ],
    private=[Private("anthropic._base_client", "_middleware", since="2.25")],
    senders=stainless.senders("anthropic"),
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
