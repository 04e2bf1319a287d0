"""The cohere SDK, v2 and v1. Its body exists only inside `request` and `stream`, as what `get_request_body` returns."""

from typing import Any

from raindrop.calls.call import ModelCall, may_capture
from raindrop.calls.taps import tap_response
from raindrop.capture.wrappers import Invocation, Work, after, followed, seams
from raindrop.context import frames
from raindrop.context.activation import Activation, follow
from raindrop.formats import format_for
from raindrop.guard import contained
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop.sdks import posts

_MODULE = "cohere.core.http_client"


class _Send(frames.Frame):
    """One request, retries included."""

    call: ModelCall | None = None
    body = b""

    def __init__(self, given: Invocation) -> None:
        super().__init__("scope", frames.current())
        self.http, self.base_url = given.instance, given.kwargs.get("base_url")
        self.path = given.args[0] if given.args else given.kwargs.get("path")

    def yielded(self, response: Any) -> None:
        call, self.call = self.call, None
        with contained("reading a response"):
            if call:  # the AWS and OCI clients change the address as they send
                call.sending(self.body, *posts.locate(str(response.request.url))[1:])
                tap_response(call, response)

    def end(self, response: Any, error: BaseException | None) -> None:
        if self.call and error:
            posts.fail(self.call, error)
        else:
            self.yielded(response)


def _begin(given: Invocation) -> Work | None:
    """The SDK retries by calling `request` again from inside itself."""
    if not may_capture(given.instance) or given.kwargs.get("method") != "POST" or given.kwargs.get("retries"):
        return None
    return Activation(send := _Send(given)), send.end


def _follow_stream(given: Invocation, manager: Any) -> None:
    """`stream` is a `contextmanager`, whose generator sends the request and yields the response."""
    if work := _begin(given):
        manager.gen = follow(*work, lambda: manager.gen, (), {})


def _read_body(given: Invocation, bodies: Any) -> None:
    if isinstance(send := frames.current(), _Send) and send.call is None and format_for(f"/{send.path}"):
        url = f"{send.http.get_base_url(send.base_url).rstrip('/')}/{send.path}"
        send.body = posts.as_bytes(bodies[0])
        send.call = posts.begin_post("cohere", send.http, url, send.body)


INTEGRATION = Integration(
    name="cohere",
    distribution="cohere",
    module="cohere",
    requires="5.21",
    seams=[
        Seam(_MODULE, "get_request_body", after(_read_body)),
        *seams(followed(_begin), _MODULE, "HttpClient.request", "AsyncHttpClient.request"),
        *seams(after(_follow_stream), _MODULE, "HttpClient.stream", "AsyncHttpClient.stream"),
    ],
    senders=posts.senders("cohere.base_client", "_client_wrapper.httpx_client"),
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
