"""DSPy's model calls. It sends them with an HTTP client of its own, which no SDK seam sees."""

from typing import Any
from urllib.parse import urlsplit

from raindrop.capture import attributes as names
from raindrop.capture import frames
from raindrop.capture.activation import UNSET, Activation, follow
from raindrop.capture.call import ModelCall
from raindrop.capture.scopes import ModelFrame, wanted
from raindrop.capture.taps import Tap
from raindrop.capture.wrappers import described
from raindrop.formats import format_for
from raindrop.formats.model import Message, Request, Response
from raindrop.guard import contained
from raindrop.plugins import Seam
from raindrop.sdks import posts

NAME = "dspy"


class _LMFrame(ModelFrame):
    """One call of an LM. DSPy retries above its transport, so the attempts are joined here."""

    attempt: ModelCall | None = None  # sent, and not answered with success
    status: int | None = None
    tap: Tap | None = None

    def sending(self, transport: Any, request: Any) -> bool:
        if request.method != "POST" or not format_for(urlsplit(request.url).path):
            return False
        if self.tap:
            self.tap.end()
        self.attempt = self.attempt or posts.begin_post(NAME, transport, request.url, request.body)
        return self.attempt is not None

    def answered(self, response: Any) -> None:
        self.status = response.status
        if self.attempt and response.status < 300:
            self.tap, self.attempt = Tap(self.attempt), None
            response._chunks = self.tap.around(response._chunks)


def _on_execute(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    if not wanted(NAME):
        return wrapped(*args, **kwargs)
    frame = _LMFrame(NAME)

    def end(result: Any, error: BaseException | None) -> None:
        if frame.attempt:
            frame.attempt.finish(status=frame.status, error=error)
        if frame.tap:
            frame.tap.end(error)
        responses, cache_hit = ((), False) if result is UNSET else (result.responses, result.cache_hit)
        frame.close(lambda: _describe(args[1].request, responses), error=error, cache_hit=cache_hit)

    return follow(Activation(frame), end, wrapped, args, kwargs)


def _sender(transport: Any, args: Any) -> _LMFrame | None:
    with contained("reading a DSPy request"):
        if isinstance(frame := frames.current(), _LMFrame) and frame.sending(transport, args[0]):
            return frame
    return None


def _answered(frame: _LMFrame | None, response: Any) -> Any:
    with contained("reading a DSPy response"):
        if frame:
            frame.answered(response)
    return response


def _on_send(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    return _answered(_sender(instance, args), wrapped(*args, **kwargs))


async def _on_async_send(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    return _answered(_sender(instance, args), await wrapped(*args, **kwargs))


def declaration(tool: Any) -> dict[str, Any]:
    if tool.type == "builtin":
        return {"type": tool.name, **(tool.config or {})}
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _describe(request: Any, responses: Any) -> tuple[Request, Response]:
    """A cache hit, or an engine that is the program's own."""
    tools = list(map(declaration, request.tools))
    read, _ = described("openai-chat", request.model, {"messages": [], "tools": tools}, None)
    read.system = [{"type": "text", "content": request.system}] if isinstance(request.system, str) else []
    read.messages = [_message(message) for message in request.messages]
    counts = {
        name: sum(getattr(response.usage, field) or 0 for response in responses)
        for name, field in ((names.INPUT_TOKENS, "input_tokens"), (names.OUTPUT_TOKENS, "output_tokens"))
    }
    answers = [{**_message(response.message), "finish_reason": response.finish_reason} for response in responses]
    return read, Response(messages=answers, usage=counts if any(counts.values()) else {}, complete=bool(answers))


def _message(message: Any) -> Message:
    return {"role": message.role, "parts": list(map(_part, message.parts))}


def _part(part: Any) -> dict[str, Any]:
    if part.type == "tool_call":
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.input}
    if part.type == "tool_result":
        text = "".join(getattr(each, "text", "") for each in part.content)
        return {"type": "tool_call_response", "id": part.id, "response": text}
    return {"type": "text", "content": part.text} if part.type == "text" else {"type": part.type}


_TRANSPORTS = "dspy._vendor.lm15.transports"
SEAMS = [
    *(Seam("dspy.clients.execution", name, _on_execute) for name in ("execute", "aexecute")),
    Seam(f"{_TRANSPORTS}._sync", "StdlibTransport.stream", _on_send),
    Seam(f"{_TRANSPORTS}._async", "StdlibAsyncTransport._do_stream", _on_async_send),
]
