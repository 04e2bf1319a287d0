"""Bedrock InvokeModel, whose body is in the format of the model's maker."""

import re
from collections.abc import Iterator

import msgspec

from raindrop.formats import get_format, parts
from raindrop.formats.bedrock_converse import BedrockReader
from raindrop.formats.model import LATEST, Message, Request, Response
from raindrop.formats.parts import MALFORMED, grow, string
from raindrop.formats.reader import read_parameters
from raindrop.tools.jsonio import Json, loads, objects
from raindrop.tools.model import NO_TOOLS, Unknown

_UNKNOWN_BODY = Unknown("bedrock.unknown_body")
_READ_FIELDS = {"tools", "toolConfig", "tool_choice", "parallel_tool_calls", "functions", "function_call"}
_ABOUT_TOOLS = re.compile("tool|function", re.IGNORECASE).search
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

# How Titan, Llama, Mistral, Cohere, AI21 and older Claude models spell the same few things.
_LISTS = ("results", "outputs", "generations", "completions", "choices")
_TEXTS = ("outputText", "generation", "completion", "text")
_REASONS = ("completionReason", "stop_reason", "finish_reason")
_INPUT_COUNTS = ("inputTokenCount", "inputTextTokenCount", "prompt_token_count", "prompt_tokens")
_OUTPUT_COUNTS = (
    "outputTokenCount",
    "totalOutputTextTokenCount",
    "tokenCount",
    "generation_token_count",
    "completion_tokens",
)
_METRICS = "amazon-bedrock-invocationMetrics"


class BedrockInvoke(BedrockReader):
    """Hands a body of a known format to its reader. In any other, tools may be anywhere, even in the prompt."""

    name = "bedrock-invoke"

    def read_request(self, body: bytes, path: str = "", sent_ns: int = LATEST) -> Request:
        keys = _keys(body)
        if (family := _family(keys, path)) is None:
            return super().read_request(body, path, sent_ns)
        request = get_format(family).read_request(body, path, sent_ns)
        request.family = family
        self.read_route(request, {}, path)
        if request.tools is NO_TOOLS and any(map(_ABOUT_TOOLS, keys - _READ_FIELDS)):
            request.tools = _UNKNOWN_BODY
        return request

    def read_response(self, request: Request, payload: bytes | list[Json]) -> Response:
        if request.family is None:
            return super().read_response(request, payload)
        response = get_format(request.family).read_response(request, payload)
        if not response.usage:  # Bedrock adds its own count to a stream's last event.
            response.usage = super().read_response(request, payload).usage
        return response

    def redact(self, request: Request, body: bytes) -> bytes:
        return get_format(request.family).redact(request, body) if request.family else super().redact(request, body)

    def read_other_tools(self, request: Request, fields: Json) -> None:
        request.tools = _UNKNOWN_BODY

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        prompt = parts.text(fields.get("prompt") or fields.get("inputText"))
        return [], [{"role": "user", "parts": prompt}] if prompt else []

    def read_settings(self, fields: Json) -> Json:
        return read_parameters(fields.get("textGenerationConfig", fields))

    def decode(self, payload: bytes | list[Json]) -> Json | list[Json]:
        reply = super().decode(payload)
        return _flat(reply) if isinstance(reply, dict) else reply

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        for event in map(_flat, events):
            grow(reply, "streamed", _first(event, _TEXTS))
            reply.update(
                {key: event[key] for key in (*_REASONS, *_INPUT_COUNTS, *_OUTPUT_COUNTS) if event.get(key) is not None}
            )
            response.complete = response.complete or _METRICS in event or bool(_first(event, _REASONS))

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.id = string(reply.get("id")) or None
        response.usage = parts.usage(_first(reply, _INPUT_COUNTS), _first(reply, _OUTPUT_COUNTS))

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        if text := parts.text(_first(reply, ("streamed", *_TEXTS))):
            response.messages = [parts.answer(text, _first(reply, _REASONS))]


def _keys(body: bytes) -> set[str]:
    """The top-level keys. `_split` skips the values unparsed, and `loads` takes the odd JSON that it refuses."""
    for parse in (_split, loads):
        try:
            return set(parse(body).keys())
        except MALFORMED:
            continue
    return set()


def _family(keys: set[str], path: str) -> str | None:
    """The name of the format that a body with these keys is written in, if we know it."""
    if "messages" not in keys:
        return "cohere-v1" if "message" in keys and "cohere." in path else None
    if "anthropic_version" in keys:
        return "anthropic"
    if keys & {"schemaVersion", "inferenceConfig", "toolConfig"} or "amazon.nova" in path:
        return None if "tools" in keys else "bedrock-converse"
    return "anthropic" if "anthropic." in path else "openai-chat"


def _flat(reply: Json) -> Json:
    """A reply with its first candidate and its counts lifted to the top."""
    candidate = next((found[0] for key in _LISTS if (found := objects(reply.get(key)))), {})
    nested = objects([candidate, candidate.get("data"), reply.get("usage"), reply.get(_METRICS)])
    return {key: value for each in (*nested, reply) for key, value in each.items()}


def _first(fields: Json, keys: tuple[str, ...]) -> object:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


FORMAT = BedrockInvoke()
