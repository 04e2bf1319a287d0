"""What a request and its response put on a span, apart from the tools, and into their run's event."""

from raindrop.context.bindings import Summary
from raindrop.formats.model import Message, Request, Response
from raindrop.records import attributes as names
from raindrop.records.privacy import Privacy
from raindrop.tools.jsonio import Json, dumps, encodable

_CALLS = ("tool_call", "server_tool_call")


def describe(request: Request, response: Response, privacy: Privacy) -> Json:
    attributes = request.parameters | response.usage | response.billing
    if response.model:
        attributes[names.RESPONSE_MODEL] = encodable(response.model)
    if response.id:
        attributes[names.RESPONSE_ID] = encodable(response.id)
    if request.stream:
        attributes["gen_ai.request.stream"] = True
    if reasons := finish_reasons(response):
        attributes[names.FINISH_REASONS] = reasons
    if (privacy.tools or privacy.messages) and (called := called_tools(response.messages)):
        attributes[names.TOOLS_CALLED] = called
    if withheld := privacy.withheld:
        attributes[names.WITHHELD] = withheld
    if privacy.messages:
        attributes |= _messages(request, response, privacy)
    else:
        attributes.pop(names.STOP_SEQUENCES, None)
    return attributes


def summarise(summary: Summary, request: Request, response: Response, privacy: Privacy) -> None:
    """Add one call to the summary of its run."""
    summary.model = response.model or request.model or summary.model
    summary.finish_reason = next(iter(finish_reasons(response)), summary.finish_reason)
    for name, count in response.usage.items():
        summary.usage[name] = summary.usage.get(name, 0) + count
    if privacy.messages:
        asked = [message for message in request.messages if message["role"] == "user"]
        summary.input = summary.input or _text(asked[-1:])
        summary.output = _text(response.messages[:1]) or summary.output


def finish_reasons(response: Response) -> tuple[str, ...]:
    return tuple(encodable(str(reason)) for answer in response.messages if (reason := answer.get("finish_reason")))


def called_tools(answers: list[Message]) -> tuple[str, ...]:
    parts = (part for answer in answers for part in answer["parts"])
    return tuple(encodable(part["name"]) for part in parts if part["type"] in _CALLS and part.get("name"))


def _messages(request: Request, response: Response, privacy: Privacy) -> Json:
    attributes: Json = {}
    contents = {
        names.SYSTEM: request.system,
        names.INPUT_MESSAGES: request.messages,
        names.OUTPUT_MESSAGES: response.messages,
    }
    for name, messages in contents.items():
        if not messages:
            continue
        original = dumps(messages)
        text = privacy.messages_json(messages) if privacy.edits else original
        if text:
            attributes[name] = text
        if text != original:
            attributes[names.EDITED] = True
    return attributes


def _text(messages: list[Message]) -> str | None:
    parts = (part for message in messages for part in message["parts"])
    return "".join(part["content"] for part in parts if part["type"] == "text") or None
