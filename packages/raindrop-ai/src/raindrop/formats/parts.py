"""The pieces of a neutral message, and of usage. Each checks its types, since the wire may hold anything."""

from collections.abc import Callable, Iterable
from typing import Any

from raindrop.formats.model import Message
from raindrop.tools.jsonio import Json, loads, objects, present

MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What reading JSON of the wrong shape raises."""

_ROLES = {"developer": "system", "model": "assistant", "chatbot": "assistant", "function": "tool"}


class Pieces(list[str]):
    """Streamed text. It is joined once, by `string`, since adding to a string each time takes quadratic time."""


def grow(holder: Json, key: str, piece: Any) -> None:
    """Add a piece of streamed text to `holder[key]`."""
    if type(piece) is str:
        held = holder.get(key)
        if type(held) is Pieces:
            held.append(piece)
        else:
            holder[key] = Pieces((held, piece) if type(held) is str else (piece,))


def string(value: Any) -> str | None:
    """The text of a string or of streamed pieces; None for anything else."""
    if type(value) is Pieces:
        return "".join(value)
    return value if type(value) is str else None


def blocks(messages: Any) -> list[Json]:
    """The content blocks of all these messages."""
    return [block for message in objects(messages) for block in objects(message.get("content"))]


def part(kind: str, **fields: Any) -> Json:
    """A part with the fields that are not None."""
    return present(type=kind, **fields)


def text(content: Any) -> list[Json]:
    """A text part, or none if there is no text."""
    content = string(content)
    return [{"type": "text", "content": content}] if content else []


def reasoning(content: Any, state: Json | None = None) -> list[Json]:
    content = string(content) or None
    return [part("reasoning", content=content, state=state)] if content or state else []


def state(format_name: str, source: Json, *keys: str) -> Json | None:
    """The fields of `source` that only this format's provider accepts."""
    fields = {key: string(value) or value for key in keys if (value := source.get(key))}
    return {format_name: fields} if fields else None


def arguments(value: Any) -> Any:
    """A call's arguments, parsed if they came as JSON text. Text that is no JSON stays as the model wrote it."""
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
    result = part("tool_call_response", id=string(call_id) or None, name=string(name), is_error=bool(failed) or None)
    return {**result, **present(**more), "response": response}


def result_of(parts: list[Json]) -> Any:
    """A tool's result that came as parts: plain text if that is all it is."""
    if len(parts) == 1 and parts[0]["type"] == "text":
        return parts[0]["content"]
    return parts or ""


def server_call(call_id: Any, name: Any, wire: Json) -> Json:
    return part("server_tool_call", id=string(call_id), name=string(name) or "", server_tool_call=wire)


def server_result(call_id: Any, wire: Json) -> Json:
    return part("server_tool_call_response", id=string(call_id), server_tool_call_response=wire)


def media(modality: str | None, mime_type: Any = None, *, data: Any = None, uri: Any = None, file: Any = None) -> Json:
    """Inline data, a link or an uploaded file. Without a modality, the media type gives it."""
    if isinstance(link := uri or data, str) and link.startswith("data:") and ";base64," in link[:200]:
        mime_type, _, data = link.removeprefix("data:").partition(";base64,")
    if modality is None:
        family = str(mime_type).partition("/")[0]
        modality = family if family in ("image", "audio", "video") else "document"
    described = {"modality": modality, "mime_type": string(mime_type)}
    if data:
        return part("blob", **described, content=string(data))
    if uri:
        return part("uri", **described, uri=string(uri))
    return part("file", **described, file_id=string(file))


def other(wire: Json, *declarations: str) -> Json:
    """A part of a kind that has no neutral form, less the fields in which it may declare tools."""
    kept = {key: value for key, value in wire.items() if key not in ("tools", "cache_control", *declarations)}
    kind = string(wire.get("type"))
    return {**kept, "type": kind if kind and kind not in ("text", "tool_call", "server_tool_call") else "unknown"}


def turns(given: Any, read: Callable[[Json], list[Json]]) -> list[Message]:
    """A conversation whose messages have `role` and `content`. `read` gives the parts of any but plain text."""
    messages: list[Message] = []
    for message in given:
        role = message["role"]
        content = message.get("content")
        if type(content) is list and len(content) == 1 and type(block := content[0]) is dict and len(block) == 1:
            content = block.get("text")  # Bedrock spells plain text as `[{"text": ...}]`.
        # Most messages of a long conversation are a role and a text, and need none of the general reader's work.
        if content and type(content) is str and len(message) == 2 and role in ("user", "assistant"):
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
            current = [each]
            messages.append({"role": role, "parts": current})
        else:
            current.append(each)


def answer(parts: list[Json], finish_reason: Any) -> Message:
    reason = finish_reason if type(finish_reason) is str else str(finish_reason or "")
    return {"role": "assistant", "parts": parts, "finish_reason": reason}


def usage(
    input_tokens: Any, output_tokens: Any, cache_read: Any = None, cache_write: Any = None, reasoning: Any = None
) -> dict[str, int]:
    """Usage attributes. The input includes the tokens read from and written to a cache, and the output reasoning."""
    counts = {
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": output_tokens,
        "gen_ai.usage.cache_read.input_tokens": cache_read,
        "gen_ai.usage.cache_write.input_tokens": cache_write,
        # This is the conventions' older name, which Phoenix reads.
        "gen_ai.usage.cache_creation.input_tokens": cache_write,
        "gen_ai.usage.reasoning.output_tokens": reasoning,
    }
    return {name: int(count) for name, count in counts.items() if _is_number(count) and 0 <= count < 2**53}


def openai_usage(counts: Json, input_key: str, output_key: str) -> dict[str, int]:
    """Chat Completions and Responses differ only in what they call the two totals."""
    input_tokens = counts.get(input_key)
    output_tokens = counts.get(output_key)
    input_details = counts.get(input_key + "_details") or {}
    cache_read = input_details.get("cached_tokens", counts.get("prompt_cache_hit_tokens"))
    reasoning = (counts.get(output_key + "_details") or {}).get("reasoning_tokens")
    # xAI's Chat API leaves reasoning out of the output, which shows in its grand total.
    if reasoning and counts.get("total_tokens") == total(input_tokens, output_tokens, reasoning):
        output_tokens = total(output_tokens, reasoning)
    return usage(input_tokens, output_tokens, cache_read, input_details.get("cache_write_tokens"), reasoning)


def total(*counts: Any) -> Any:
    """The sum of the counts that are present; None if none is."""
    numbers = [count for count in counts if _is_number(count)]
    return sum(numbers) if numbers else None


def _is_number(value: Any) -> bool:
    return type(value) is int or type(value) is float
