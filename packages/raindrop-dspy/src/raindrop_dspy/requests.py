"""DSPy's model calls. It sends them with an HTTP client of its own, which no SDK seam sees."""

from typing import Any

from raindrop.calls.call import ModelCall
from raindrop.calls.taps import Tap
from raindrop.capture.scopes import ModelFrame, wanted
from raindrop.capture.wrappers import Invocation, Work, followed, seams
from raindrop.context import frames
from raindrop.context.activation import UNSET, Activation
from raindrop.context.overrides import read_tools
from raindrop.formats import parts
from raindrop.formats.model import Request, Response
from raindrop.plugins import Seam
from raindrop.sdks import posts
from raindrop.tools.jsonio import Json

NAME = "dspy"


class _LMFrame(ModelFrame):
    """One call of an LM. DSPy retries above its transport, so the attempts are joined here."""

    attempt: ModelCall | None = None  # sent, and not answered with success
    status: int | None = None
    tap: Tap | None = None

    def answered(self, response: Any, error: BaseException | None) -> None:
        self.status = None if error else response.status
        if self.attempt and self.status and self.status < 300:
            self.tap, self.attempt = Tap(self.attempt), None
            response._chunks = self.tap.around(response._chunks)


@followed
def _on_execute(call: Invocation) -> Work | None:
    if not wanted(NAME):
        return None
    frame = _LMFrame(NAME)

    def end(result: Any, error: BaseException | None) -> None:
        if frame.attempt:
            frame.attempt.finish(status=frame.status, error=error)
        if frame.tap:
            frame.tap.end(error)
        responses, cache_hit = ((), False) if result is UNSET else (result.responses, result.cache_hit)
        frame.close(lambda: _describe(call["call"].request, responses), error=error, cache_hit=cache_hit)

    return Activation(frame), end


@followed
def _on_send(call: Invocation) -> Work | None:
    frame, request = frames.current(), call.args[0]
    if not isinstance(frame, _LMFrame) or request.method != "POST" or not posts.locate(request.url)[0]:
        return None
    if frame.tap:
        frame.tap.end()
    frame.attempt = frame.attempt or posts.begin_post(NAME, call.instance, request.url, request.body)
    return Activation(frame), frame.answered


def declaration(tool: Any) -> dict[str, Any]:
    if tool.type == "builtin":
        return {"type": tool.name, **(tool.config or {})}
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _describe(request: Any, responses: Any) -> tuple[Request, Response]:
    """A cache hit, or an engine that is the program's own."""
    tools = read_tools(map(declaration, request.tools))
    asked = Request(tools=tools, model=request.model, system=parts.text(request.system))
    asked.messages = [{"role": message.role, "parts": list(map(_part, message.parts))} for message in request.messages]
    answers = [parts.answer(list(map(_part, each.message.parts)), each.finish_reason) for each in responses]
    sent = sum(response.usage.input_tokens or 0 for response in responses)
    received = sum(response.usage.output_tokens or 0 for response in responses)
    return asked, Response(messages=answers, usage=parts.usage(sent or None, received or None), complete=bool(answers))


def _part(part: Any) -> Json:
    if part.type == "tool_call":
        return parts.tool_call(part.id, part.name, part.input)
    if part.type == "tool_result":
        return parts.tool_result(part.id, "".join(getattr(each, "text", "") for each in part.content))
    return {"type": "text", "content": part.text} if part.type == "text" else {"type": part.type}


SEAMS = [
    *seams(_on_execute, "dspy.clients.execution", "execute", "aexecute"),
    Seam("dspy._vendor.lm15.transports._sync", "StdlibTransport.stream", _on_send),
    Seam("dspy._vendor.lm15.transports._async", "StdlibAsyncTransport._do_stream", _on_send),
]
