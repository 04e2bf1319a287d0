"""The cohere SDK, v2 and v1. Its body exists only inside `request` and `stream`, as what `get_request_body` returns."""

from typing import Any

from raindrop.calls.call import ModelCall
from raindrop.capture.wrappers import Invocation, Work, after, follow, followed, seams
from raindrop.context.scopes import Activation, Scope, current
from raindrop.guard import contained
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop.sdks import posts

_MODULE = "cohere.core.http_client"


class _Request(Scope):
    """One request, retries included."""

    call: ModelCall | None = None

    def __init__(self, given: Invocation) -> None:
        super().__init__()
        self.sending = posts.Sending()
        self.http = given.instance
        self.base_url = given.kwargs.get("base_url")
        self.path = given.args[0] if given.args else given.kwargs.get("path")

    def yielded(self, response: Any) -> None:
        """Called with the response, which a stream's generator yields and `returned` passes on."""
        call = self.call
        self.call = None
        with contained("reading a response"):
            if call:  # The headers are known only now, and the AWS and OCI clients change the address as they send.
                call.addressed(str(response.request.url), response.request.headers)
                posts.tap_response(call, response)

    def returned(self, response: Any, error: BaseException | None) -> None:
        self.end()
        if self.call and error:
            posts.fail(self.call, error)
        else:
            self.yielded(response)


class _WhileSending(Activation):
    """Makes a request current, and also marks its HTTP traffic as ours, so that `by_hand.py` leaves that alone."""

    def __init__(self, request: _Request) -> None:
        super().__init__(request)
        self._sending = request.sending

    def __enter__(self) -> None:
        super().__enter__()
        self._sending.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._sending.__exit__(*exception)
        super().__exit__(*exception)


def _begin(given: Invocation) -> Work | None:
    """Begin a request, unless it is a retry, which the SDK makes by calling `request` again from inside itself."""
    if not posts.may_capture(given.instance) or given.kwargs.get("method") != "POST" or given.kwargs.get("retries"):
        return None
    request = _Request(given)
    return _WhileSending(request), request.returned


def _follow_stream(given: Invocation, manager: Any) -> None:
    """`stream` is a `contextmanager`, whose generator sends the request and yields the response."""
    if work := _begin(given):
        manager.gen = follow(*work, lambda: manager.gen, (), {})


def _read_body(given: Invocation, bodies: Any) -> None:
    if isinstance(request := current(), _Request) and request.call is None:
        url = f"{request.http.get_base_url(request.base_url).rstrip('/')}/{request.path}"
        request.call = posts.begin_post("cohere", request.http, url, bodies[0])
        if request.call:
            request.sending.within(request.call)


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
    private=[Private("cohere.base_client", "_client_wrapper")],
    senders=posts.senders("cohere.base_client", "_client_wrapper.httpx_client"),
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
