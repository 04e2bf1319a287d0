"""Anthropic Messages, also as Bedrock and Vertex serve it."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

from raindrop.formats import billing, parts
from raindrop.formats.changes import SERVER, Change, History, ServerState, apply, key_of
from raindrop.formats.model import Message, Request, Response
from raindrop.formats.parts import grow, string
from raindrop.formats.reader import Reader
from raindrop.tools.jsonio import Json, objects
from raindrop.tools.model import NO_TOOLS, Offered, Tool, ToolList, Unknown

NAME = "anthropic"

_UNSEEN_THREAD = Unknown("anthropic.thread")
_CLOUD_PATH = re.compile(r"/models?/(.+)[/:](invoke(?:-with-response-stream)?|rawPredict|streamRawPredict)$").search
_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_CHANGES = ("tool_addition", "tool_removal")
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class _Turn(msgspec.Struct):
    """What one request of a thread says about its tools."""

    previous: str | None
    tools: Offered
    changes: list[Change]
    servers: list[Tool]


class Anthropic(Reader):
    name = NAME
    dialect_name = "anthropic"
    history = History()

    def read_route(self, request: Request, fields: Json, path: str) -> None:
        super().read_route(request, fields, path)
        if request.model is None and (match := _CLOUD_PATH(unquote(path))):
            request.model = match[1]
            request.stream = request.stream or "stream" in match[2]

    def read_other_tools(self, request: Request, fields: Json) -> None:
        thread = fields.get("thread")
        changes = list(self._read_changes(fields.get("messages")))
        remote = fields.get("mcp_servers")
        servers = self.read_tools([{**server, "type": "mcp_server"} for server in remote]) if remote else []
        if not (changes or servers or thread):
            return
        if servers or any(change.tools for change in changes):
            request.clean = False
        previous = str(thread.get("previous_message_id")) if thread and thread["type"] != "create" else None
        turn = _Turn(previous, request.tools, changes, servers)
        self._offer(request, turn)
        request.turn = turn if thread else None

    def _offer(self, request: Request, turn: _Turn) -> ServerState:
        """Set the request's list, and return what the server knew before.

        A thread's later turns inherit its first one's tools.
        """
        before = self.history.before(turn.previous)
        tools = before.tools if turn.tools is NO_TOOLS else turn.tools
        if not before.whole:
            tools = _UNSEEN_THREAD
        changes = [*before.changes, *turn.changes]
        if turn.servers and isinstance(tools, ToolList):
            # A server with a toolset is already in the list; one without offers all its tools.
            listed = set(map(key_of, [*tools.tools, *(tool for change in changes for tool in change.tools)]))
            tools = apply(tools, [Change("define", [tool for tool in turn.servers if key_of(tool) not in listed])])
        request.tools = apply(tools, changes)
        request.carried = turn.previous is not None
        return before

    def _read_changes(self, messages: Any) -> Iterator[Change]:
        for block in _change_blocks(messages):
            if block["type"] == "compaction":
                yield Change("reset")
            elif block["type"] == "tool_reference":
                yield Change("reveal", key=(None, block["tool_name"]))
            elif "definition" in (tool := block["tool"]):
                yield Change("define", self.read_tools([tool["definition"]]))
            else:
                adding = block["type"] == "tool_addition"
                if change := read_reference(tool.get("name"), tool.get("server_name"), adding=adding):
                    yield change
                    if adding:
                        yield Change("reveal", key=change.key)

    def redact_others(self, fields: Json) -> None:
        self.redact_tools(fields, "mcp_servers")
        for block in _change_blocks(fields.get("messages")):
            if "definition" in block.get("tool", ()):
                [block["tool"]["definition"]] = self.dialect.redact([block["tool"]["definition"]])

    def read_prompt(self, fields: Json) -> tuple[list[Json], list[Message]]:
        messages = parts.turns(fields["messages"], lambda message: _read_content(message.get("content")))
        return _read_content(fields["system"]) if "system" in fields else [], messages

    def fold(self, response: Response, reply: Json, events: Iterator[Json]) -> None:
        blocks: dict[int, Json] = reply.setdefault("streamed", {})
        for event in events:
            kind = event.get("type")
            if kind == "content_block_delta":
                delta = event["delta"]
                if key := _DELTAS.get(delta["type"]):
                    grow(blocks[event["index"]], key, delta[key])
                elif delta["type"] in ("signature_delta", "compaction_delta"):
                    blocks[event["index"]].update({key: value for key, value in delta.items() if key != "type"})
            elif kind == "content_block_start":
                block = blocks[event["index"]] = {**event["content_block"]}
                if block["type"] == "fallback":
                    reply["model"] = block["to"]["model"]
            elif kind == "content_block_stop" and event.get("incomplete"):
                del blocks[event["index"]]
            elif kind == "message_start":
                reply.update(event["message"], streamed=blocks)
                blocks.update(enumerate(objects(reply.get("content"))))
            elif kind == "message_delta":
                # The counts are running totals: the later one wins.
                counts = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
                reply["usage"] = {**(reply.get("usage") or {}), **counts}
                reply["stop_reason"] = event["delta"].get("stop_reason")
            elif kind == "message_stop":
                response.complete = True
        if blocks:
            reply["content"] = list(blocks.values())

    def read_summary(self, request: Request, response: Response, reply: Json) -> None:
        response.id = string(reply.get("id"))
        response.model = string(reply.get("model"))
        if usage := reply.get("usage"):
            response.usage, response.billing = read_usage(usage), billing.of_anthropic(usage)

    def read_output(self, request: Request, response: Response, reply: Json) -> None:
        if "content" in reply:
            response.messages = [parts.answer(_read_content(reply["content"]), reply.get("stop_reason"))]

    def remember(self, request: Request, response: Response, reply: Json) -> None:
        if (turn := request.turn) is not None:
            before = self._offer(request, turn)  # Again, as the previous turn may have ended only now.
            if response.id and isinstance(request.tools, ToolList):
                # The server's own tool search, in the reply, loads tools too.
                changes = [*turn.changes, *self._read_changes([reply])]
                self.history.keep(response.id, before, changes, None if turn.tools is NO_TOOLS else turn.tools)


def read_usage(usage: Json) -> dict[str, int]:
    for step in usage.get("iterations") or ():
        if step["type"] == "compaction":  # These tokens are billed, but left out of the totals.
            usage = usage | {key: parts.total(usage.get(key), step.get(key)) for key in _COUNTS}
    cache_read = usage.get("cache_read_input_tokens")
    cache_write = usage.get("cache_creation_input_tokens")
    input_tokens = parts.total(usage.get("input_tokens"), cache_read, cache_write)
    reasoning = (usage.get("output_tokens_details") or {}).get("thinking_tokens")
    return parts.usage(input_tokens, usage.get("output_tokens"), cache_read, cache_write, reasoning)


def read_reference(name: str | None, server: str | None, *, adding: bool) -> Change | None:
    """A change by reference. An MCP server stays in the list when only one of its tools is withdrawn."""
    if server and name and not adding:
        return None
    if not (server or name):
        raise ValueError("a tool reference names nothing")
    return Change("enable" if adding else "disable", key=(SERVER, server) if server else (None, name))


def _change_blocks(messages: Any) -> Iterator[Json]:
    """The blocks that change the tools. A compaction's own changes start again from the request's `tools`."""
    for block in parts.blocks(messages):
        if (kind := block.get("type")) in _CHANGES:
            yield block
        elif kind == "compaction" and block.get("tool_changes") is not None:
            yield block
            yield from block["tool_changes"]
        elif kind in ("tool_result", "tool_search_tool_result") and type(found := block.get("content")) is not str:
            found = found.get("tool_references") if type(found) is dict else found
            yield from (each for each in objects(found) if each.get("type") == "tool_reference")


def _read_content(content: Any) -> list[Json]:
    if type(content) is not list:
        return parts.text(content)
    found = []
    for block in content:
        kind = block["type"]
        if kind == "text":
            found += parts.text(block.get("text"))
        elif kind == "tool_use":
            found.append(parts.tool_call(block.get("id"), block.get("name"), _input(block), **_toolset(block)))
        elif kind == "tool_result":
            result = parts.result_of(_read_content(block.get("content")))
            failed = block.get("is_error")
            found.append(parts.tool_result(block.get("tool_use_id"), result, failed=failed, **_toolset(block)))
        elif kind in ("thinking", "redacted_thinking"):
            found += parts.reasoning(block.get("thinking"), parts.state(NAME, block, "signature", "data"))
        elif kind.endswith("_tool_use"):
            wire = {**parts.other(block, "partial_json"), "input": parts.arguments(_input(block))}
            found.append(parts.server_call(block.get("id"), block.get("name"), wire))
        elif kind.endswith("_tool_result"):
            found.append(parts.server_result(block.get("tool_use_id"), parts.other(block)))
        elif kind in ("image", "document") and (source := block["source"])["type"] in ("base64", "url", "file"):
            where = {"data": source.get("data"), "uri": source.get("url"), "file": source.get("file_id")}
            found.append(parts.media(kind, source.get("media_type"), **where))
        elif kind not in _CHANGES:
            found.append(parts.other(block, "tool_changes"))
    return found


def _toolset(block: Json) -> Json:
    """The extra fields for a toolset's member, such as the browser's `screenshot`, which no list names by itself."""
    if not (name := string(block.get("toolset_name"))):
        return {}
    return {"namespace": name, "state": {NAME: {"toolset_name": name}}}


def _input(block: Json) -> Any:
    return string(block.get("partial_json")) or block.get("input")


FORMAT = Anthropic()
