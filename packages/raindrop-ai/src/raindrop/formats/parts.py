"""The pieces of a neutral message, and of usage. Each checks its types, since the wire may hold anything."""

from collections.abc import Callable, Iterable
from typing import Any

from raindrop.formats.model import Message
from raindrop.tools.jsonio import Json, loads

MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What reading JSON of the wrong shape raises."""

_ROLES = {"developer": "system", "model": "assistant", "chatbot": "assistant", "function": "tool"}
_USAGE = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.reasoning.output_tokens",
)


class Pieces(list[str]):
    """Streamed text, joined once when it is read."""


def grow(holder: Json, key: str, piece: Any) -> None:
    if type(piece) is str:
        held = holder.get(key)
        if type(held) is Pieces:
            held.append(piece)
        else:
            holder[key] = Pieces((held, piece) if type(held) is str else (piece,))


def string(value: Any) -> str | None:
    return value if type(value) is str else "".join(value) if type(value) is Pieces else None


def blocks(messages: Any) -> list[Json]:
    """The content blocks of all these messages."""
    return [
        block
        for message in (messages if type(messages) is list else ())
        if type(message) is dict and type(content := message.get("content")) is list
        for block in content
        if type(block) is dict
    ]


def part(kind: str, **fields: Any) -> Json:
    found = {"type": kind}
    for key, value in fields.items():
        if value is not None:
            found[key] = value
    return found


def text(content: Any) -> list[Json]:
    """A text part, or none if there is no text."""
    content = content if type(content) is str else string(content)
    return [{"type": "text", "content": content}] if content else []


def reasoning(content: Any, state: Json | None = None) -> list[Json]:
    content = string(content) or None
    return [part("reasoning", content=content, state=state)] if content or state else []


def state(format_name: str, source: Json, *keys: str) -> Json | None:
    """The fields of `source` that only this format's provider accepts."""
    fields = {key: string(value) or value for key in keys if (value := source.get(key))}
    return {format_name: fields} if fields else None


def arguments(value: Any) -> Any:
    written = string(value)
    if written is None:
        return {} if value is None else value
    try:
        return loads(written) if written else {}
    except (ValueError, RecursionError):
        return written


def tool_call(call_id: Any, name: Any, given: Any, **more: Any) -> Json:
    return part("tool_call", id=string(call_id) or None, name=string(name) or "", arguments=arguments(given), **more)


def tool_result(call_id: Any, response: Any, name: Any = None, *, failed: Any = False, **more: Any) -> Json:
    result = part("tool_call_response", id=string(call_id), name=string(name), is_error=bool(failed) or None, **more)
    result["response"] = response
    return result


def outcome(parts: list[Json]) -> Any:
    """A tool's result that came as parts: plain text if that is all it is."""
    return parts[0]["content"] if len(parts) == 1 and parts[0]["type"] == "text" else parts or ""


def server_call(call_id: Any, name: Any, wire: Json) -> Json:
    return part("server_tool_call", id=string(call_id), name=string(name) or "", server_tool_call=wire)


def server_result(call_id: Any, wire: Json) -> Json:
    return part("server_tool_call_response", id=string(call_id), server_tool_call_response=wire)


def media(modality: str | None, mime_type: Any = None, *, data: Any = None, uri: Any = None, file: Any = None) -> Json:
    """Inline data, a link or an uploaded file. Without a modality, the media type gives it."""
    if isinstance(link := uri or data, str) and link.startswith("data:") and ";base64," in link[:200]:
        (mime_type, _, data), uri = link[5:].partition(";base64,"), None
    if modality is None:
        family = str(mime_type).partition("/")[0]
        modality = family if family in ("image", "audio", "video") else "document"
    kind, key, value = ("blob", "content", data) if data else ("uri", "uri", uri) if uri else ("file", "file_id", file)
    return part(kind, modality=modality, mime_type=string(mime_type), **{key: string(value)})


def other(wire: Json, *declarations: str) -> Json:
    """A part of a kind that has no neutral form, less the fields in which it may declare tools."""
    kept = {key: value for key, value in wire.items() if key not in ("tools", "cache_control", *declarations)}
    kind = string(wire.get("type"))
    return {**kept, "type": kind if kind and kind not in ("text", "tool_call", "server_tool_call") else "unknown"}


def turns(given: Any, read: Callable[[Json], list[Json]]) -> list[Message]:
    """A conversation whose messages have `role` and `content`. `read` gives the parts of any but plain text."""
    messages: list[Message] = []
    for message in given:
        role, content = message["role"], message.get("content")
        if type(content) is list and len(content) == 1 and type(block := content[0]) is dict and len(block) == 1:
            content = block.get("text")
        if content and type(content) is str and len(message) == 2 and role in ("user", "assistant"):  # most are
            messages.append({"role": role, "parts": [{"type": "text", "content": content}]})
        else:
            add_turn(messages, role, read(message))
    return messages


def add_turn(messages: list[Message], role: str, parts: Iterable[Json], *, merge: bool = False) -> None:
    """Append one turn. Each tool result becomes a message of its own; `merge` continues a turn of the same role."""
    role = _ROLES.get(role) or role.lower()
    current = messages[-1]["parts"] if merge and messages and messages[-1]["role"] == role else None
    for each in parts:
        if each["type"] == "tool_call_response":
            messages.append({"role": "tool", "parts": [each]})
            current = None
        elif current is None:
            messages.append({"role": role, "parts": (current := [each])})
        else:
            current.append(each)


def answer(parts: list[Json], finish_reason: Any) -> Message:
    reason = finish_reason if type(finish_reason) is str else str(finish_reason or "")
    return {"role": "assistant", "parts": parts, "finish_reason": reason}


def usage(sent: Any, received: Any, cached: Any = None, stored: Any = None, reasoned: Any = None) -> dict[str, int]:
    """Usage attributes. `sent` includes the cached and stored tokens, and `received` the reasoning."""
    counts = {}
    for at, count in enumerate((sent, received, cached, stored, reasoned)):
        if count is not None and (type(count) is int or type(count) is float) and 0 <= count < 2**53:
            counts[_USAGE[at]] = int(count)
    return counts


def openai_usage(counts: Json, sent: str, received: str) -> dict[str, int]:
    """Chat Completions and Responses differ only in what they call the two totals."""
    of_sent, of_received = counts.get(sent + "_details") or {}, counts.get(received + "_details") or {}
    cached = of_sent.get("cached_tokens", counts.get("prompt_cache_hit_tokens"))
    stored, reasoned = of_sent.get("cache_write_tokens"), of_received.get("reasoning_tokens")
    return usage(counts.get(sent), counts.get(received), cached, stored, reasoned)


def total(*counts: Any) -> Any:
    """The sum of the counts that are present; None if none is."""
    found = None
    for count in counts:
        if count is not None and type(count) in (int, float):
            found = count + (found or 0)
    return found
