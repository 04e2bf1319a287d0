"""Bedrock Converse. Nova's own InvokeModel body is nearly the same."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from raindrop.formats import anthropic, billing, openai_chat, parts
from raindrop.formats.changes import Change, apply
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import grow
from raindrop.formats.reader import Reader
from raindrop.tools.jsonio import Json, objects
from raindrop.tools.model import Unknown

NAME = "bedrock-converse"

_PATH = re.compile(r"/model/(.+)/((?:converse|invoke)[\w-]*)$").search
_NATIVE = "additionalModelRequestFields"  # Bedrock passes these on to the model, so they are in its maker's format.
_MEDIA = ("image", "document", "video", "audio")


class BedrockReader(Reader):
    dialect_name = "bedrock"

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        if match := _PATH(path):
            request.model = unquote(match[1])
            request.stream = match[2].endswith("stream")


class BedrockConverse(BedrockReader):
    name = NAME
    tools_within = "toolConfig"
    settings_within = "inferenceConfig"

    def read_other_tools(self, request: Request, fields: Json) -> None:
        changes = []
        if isinstance(native := fields.get(_NATIVE), dict) and (native.get("tools") or native.get("mcp_servers")):
            own = Request(tools=request.tools)
            reader = _native_reader(native)
            own.tools = apply(own.tools, [Change("define", reader.read_tools(native.get("tools") or []))])
            reader.read_other_tools(own, native)
            request.tools = own.tools
            request.clean = False
        for block in parts.blocks(fields.get("messages")):
            if (change := block.get("toolAddition", block.get("toolRemoval"))) is not None:
                name = change["tool"].get("name")
                server = change["tool"].get("serverName")
                changes.append(anthropic.read_reference(name, server, adding="toolAddition" in block))
        if changes:
            request.tools = apply(request.tools, list(filter(None, changes)))
        if ":prompt/" in (request.model or ""):
            request.tools = Unknown("bedrock.managed_prompt")

    def redact_others(self, fields: Json) -> None:
        if isinstance(native := fields.get(_NATIVE), dict):
            reader = _native_reader(native)
            reader.redact_tools(native)
            reader.redact_others(native)

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        messages = parts.turns(fields.get("messages") or (), lambda message: _read_content(message.get("content")))
        return _read_content(fields["system"]) if "system" in fields else [], messages

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        blocks: dict[tuple[int, str], Json] = reply.setdefault("streamed", {})
        for event in events:
            if piece := event.get("contentBlockDelta"):
                for kind, delta in piece["delta"].items():
                    block = blocks.setdefault((piece.get("contentBlockIndex", 0), kind), {})
                    _add_delta(block, kind, delta)
            elif piece := event.get("contentBlockStart"):
                for kind, start in piece["start"].items():
                    blocks[piece.get("contentBlockIndex", 0), kind] = {kind: {**start}}
            elif "messageStop" in event:
                response.complete = True
                reply["stopReason"] = event["messageStop"].get("stopReason")
            elif "metadata" in event:
                reply["usage"] = event["metadata"].get("usage")
        if blocks or response.complete:
            reply["output"] = {"message": {"content": list(blocks.values())}}

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        if usage := reply.get("usage"):
            cache_read = usage.get("cacheReadInputTokens", usage.get("cacheReadInputTokenCount"))
            cache_write = usage.get("cacheWriteInputTokens", usage.get("cacheWriteInputTokenCount"))
            input_tokens = parts.total(usage.get("inputTokens"), cache_read, cache_write)
            response.usage = parts.usage(input_tokens, usage.get("outputTokens"), cache_read, cache_write)
            response.billing = billing.of_bedrock(usage)

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        if "output" in reply:
            content = _read_content(reply["output"]["message"]["content"])
            response.messages = [parts.answer(content, reply.get("stopReason"))]


def _native_reader(native: Json) -> Reader:
    is_openai = any("function" in entry for entry in objects(native.get("tools")))
    return openai_chat.FORMAT if is_openai else anthropic.FORMAT


def _add_delta(block: Json, kind: str, delta: Any) -> None:
    if kind == "text":
        grow(block, kind, delta)
    elif kind == "toolUse":
        grow(block.setdefault(kind, {}), "input", delta["input"])
    elif kind == "toolResult":
        block.setdefault(kind, {}).setdefault("content", []).extend(delta)
    elif kind == "reasoningContent":
        thought = block.setdefault(kind, {}).setdefault("reasoningText", {})
        for key, piece in delta.get("reasoningText", delta).items():
            grow(thought, key, piece)


def _read_content(content: Any) -> list[Json]:
    if type(content) is not list:
        return parts.text(content)
    found = []
    for kind, value in (member for block in content for member in block.items()):
        if kind == "text":
            found += parts.text(value)
        elif kind == "toolUse" and value.get("type") == "server_tool_use":
            wire = {**value, "input": parts.arguments(value.get("input"))}
            found.append(parts.server_call(value.get("toolUseId"), value.get("name"), wire))
        elif kind == "toolUse":
            found.append(parts.tool_call(value.get("toolUseId"), value.get("name"), value.get("input")))
        elif kind == "toolResult" and value.get("type"):
            found.append(parts.server_result(value.get("toolUseId"), value))
        elif kind == "toolResult":
            blocks = value.get("content") or []
            only_json = len(blocks) == 1 and "json" in blocks[0]
            result = blocks[0]["json"] if only_json else parts.result_of(_read_content(blocks))
            found.append(parts.tool_result(value.get("toolUseId"), result, failed=value.get("status") == "error"))
        elif kind == "reasoningContent":
            thought = {**value, **value.get("reasoningText", {})}
            found += parts.reasoning(thought.get("text"), parts.state(NAME, thought, "signature", "redactedContent"))
        elif kind == "citationsContent":
            found += _read_content(value.get("content"))
        elif kind in _MEDIA and ("bytes" in (source := value.get("source", {})) or "s3Location" in source):
            mime_type = f"{'application' if kind == 'document' else kind}/{value.get('format')}"
            uri = source.get("s3Location", {}).get("uri")
            found.append(parts.media(kind, mime_type, data=source.get("bytes"), uri=uri))
        elif kind not in ("cachePoint", "toolAddition", "toolRemoval"):
            found.append(parts.other({"type": kind, kind: value}))
    return found


FORMAT = BedrockConverse()
