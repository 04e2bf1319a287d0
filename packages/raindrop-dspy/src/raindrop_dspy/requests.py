"""DSPy's model calls. It sends them with an HTTP client of its own, which no SDK seam sees."""

from typing import Any

from raindrop.capture import scopes
from raindrop.capture.models import ModelCall, ModelScope, Request, Response, parts, read_tools
from raindrop.capture.scopes import wanted
from raindrop.capture.wrappers import UNSET, Invocation, Work, followed, seams
from raindrop.plugins import Seam
from raindrop.sdks import posts
from raindrop.tools.jsonio import Json

NAME = "dspy"


class _LMScope(ModelScope):
    """One call of an LM. DSPy retries above its transport, so the attempts are joined here."""

    attempt: ModelCall | None = None  # This call has been sent, and has had no successful answer yet.
    status: int | None = None
    tap: posts.Tap | None = None

    def answered(self, response: Any, error: BaseException | None) -> None:
        self.status = None if error else response.status
        if self.attempt and self.status and self.status < 300:
            self.tap = posts.Tap(self.attempt)
            self.attempt = None
            response._chunks = self.tap.around(response._chunks)


@followed
def _on_execute(call: Invocation) -> Work | None:
    if not wanted(NAME):
        return None
    scope = _LMScope(NAME)

    def end(result: Any, error: BaseException | None) -> None:
        if scope.attempt:
            scope.attempt.finish(status=scope.status, error=error)
        if scope.tap:
            scope.tap.end(error)
        responses, cache_hit = ((), False) if result is UNSET else (result.responses, result.cache_hit)
        scope.finish(lambda: _describe(call["call"].request, responses), error=error, cache_hit=cache_hit)

    return scope.active(), end


@followed
def _on_send(call: Invocation) -> Work | None:
    scope = scopes.current()
    request = call.args[0]
    if not isinstance(scope, _LMScope) or request.method != "POST" or not posts.format_at(request.url):
        return None
    if scope.tap:
        scope.tap.end()
    if scope.attempt is None:
        scope.attempt = posts.begin_post(NAME, call.instance, request.url, request.body, headers=dict(request.headers))
    return scope.active(), scope.answered


def declaration(tool: Any) -> dict[str, Any]:
    if tool.type == "builtin":
        return {"type": tool.name, **(tool.config or {})}
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _describe(request: Any, responses: Any) -> tuple[Request, Response]:
    """Describe a call that sent no request of DSPy's own, because the cache or the program's own engine answered."""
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
