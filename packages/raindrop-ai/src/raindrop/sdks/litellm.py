"""LiteLLM's own HTTP clients. Its routes through the openai SDK never reach these, and that SDK's seam has them."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from raindrop.calls.aiohttp_taps import tap_aiohttp
from raindrop.calls.call import ModelCall, may_capture
from raindrop.calls.httpx_taps import tap_response
from raindrop.calls.taps import Tap
from raindrop.capture.wrappers import Invocation, after
from raindrop.context.overrides import read_tools
from raindrop.context.scopes import Scope
from raindrop.plugins import Integration, Private, Seam, hookimpl
from raindrop.providers import standard_name
from raindrop.sdks import posts

_HANDLERS = "litellm.llms.custom_httpx.http_handler"
_AIOHTTP = "litellm.llms.custom_httpx.aiohttp_handler"
_AIOHTTP_POST = "BaseLLMAIOHTTPHandler._make_common_async_call"
_PASSTHROUGH = "litellm.passthrough.main"
_NATIVE = "litellm.rust_bridge.host.callbacks_legacy_python"


def _begin(handler: Any, args: Any, kwargs: Any) -> ModelCall | None:
    given = {**dict(zip(("url", "data", "json"), args, strict=False)), **kwargs}
    body = given.get("content") or given.get("data") or given.get("json")
    if not isinstance(body, bytes | str | dict) or not may_capture(handler):
        return None
    return _begin_route(given.get("logging_obj"), given["url"], body, given.get("headers"))


def _begin_route(logger: Any, url: str, body: Any, headers: Any) -> ModelCall | None:
    route = getattr(logger, "custom_llm_provider", None)
    provider = standard_name(route or "")
    tools = None
    if route == "ollama":  # This route writes its tools into the prompt.
        tools = logger.optional_params.get("tools", logger.optional_params.get("functions"))
    if not tools:
        return posts.begin_post("litellm", None, url, body, provider, headers)
    scope = Scope()
    scope.in_prompt = lambda: (read_tools(tools), "litellm.prompt")
    with scope.active():
        return posts.begin_post("litellm", None, url, body, provider, headers)


def _begin_passthrough(instance: Any, args: Any, kwargs: Any) -> ModelCall | None:
    request = kwargs["request"]
    logger = kwargs["litellm_logging_obj"]
    body = posts.content_of(request)  # An upload's content is a stream.
    return _begin_route(logger, request.url, body, request.headers) if body and request.method == "POST" else None


def _passed_through(call: ModelCall, answer: Any) -> None:
    """A stream comes in a holder of its response or, in older versions, as a generator that hides it."""
    response = getattr(answer, "_response", answer)
    return tap_response(call, response) if hasattr(response, "status_code") else call.finish()


def _begin_aiohttp(handler: Any, args: Any, kwargs: Any) -> ModelCall | None:
    return posts.begin_post("litellm", None, kwargs["api_base"], kwargs["data"], "openai", kwargs.get("headers"))


# Claude's Messages route is sent from Rust, which reports each step to Python with the call's logging object.
_native: WeakKeyDictionary[Any, tuple[ModelCall, Tap]] = WeakKeyDictionary()


def _begin_native(step: Invocation, result: object) -> None:
    logger, *_, sent = step.args
    url = sent.get("api_base")
    body = sent.get("complete_input_dict")
    if may_capture(None) and (call := _begin_route(logger, url, body, sent.get("headers"))):
        _native[logger] = call, Tap(call)  # A call that reports no end is ended when its logger is collected.


def _responded(call: ModelCall, tap: Tap, status: int, headers: Any, body: str, streamed: bool, sent: Any) -> None:
    if sent:
        url, sent_headers, sent_body = sent
        call.sending(sent_body, url, sent_headers)
    if not streamed:
        call.finish(body.encode(), status=status)
        tap.end()


def _ended(call: ModelCall, tap: Tap, chunks: list[bytes], error: Exception | None = None) -> None:
    tap.add(b"".join(chunks))
    tap.end(error)


def _step(name: str, read: Callable[..., None]) -> Seam:
    """A seam on one step that the Rust code reports. `read` gets the call, its tap and the step's arguments."""

    def on_step(step: Invocation, result: object) -> None:
        if begun := _native.get(step.args[0]):
            read(*begun, *step.args[1:])

    return Seam(_NATIVE, name, after(on_step), since="1.116")


INTEGRATION = Integration(
    name="litellm",
    distribution="litellm",
    module="litellm",
    requires="1.100",
    seams=[
        Seam(_HANDLERS, "HTTPHandler.post", posts.wrapper(_begin)),
        Seam(_HANDLERS, "AsyncHTTPHandler.post", posts.async_wrapper(_begin)),
        Seam(_AIOHTTP, _AIOHTTP_POST, posts.async_wrapper(_begin_aiohttp, tap_aiohttp)),
        Seam(_PASSTHROUGH, "_async_passthrough_request", posts.async_wrapper(_begin_passthrough, _passed_through)),
        Seam(_NATIVE, "pre_call", after(_begin_native), since="1.116"),
        _step("record_response", _responded),
        _step("failure_handler", lambda call, tap, error, *_: tap.end(error)),
        _step("stream_success", lambda call, tap, route, kind, body, chunks, *_: _ended(call, tap, chunks)),
        _step("stream_failure", lambda call, tap, kind, body, chunks, error, *_: _ended(call, tap, chunks, error)),
    ],
    private=[Private(_PASSTHROUGH, "_response", since="1.116")],
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
