"""A provider's prompt cache, kept by its documented rules, to answer behind `support.provider.Provider`.

It shares no code with the product, and counts tokens in a way of its own.
"""

import bisect
import json
from dataclasses import dataclass

from support.provider import Raw

LEAST_TOKENS, BLOCK_TOKENS, LOOK_BACK_BLOCKS = 1024, 128, 20
BYTES_PER_TOKEN = 4
ANSWER = "Noted."


@dataclass
class Block:
    text: str
    seconds: int = 0  # how long its marker asks for; 0 without one
    is_tool: bool = False


@dataclass
class Entry:
    """The beginning of a prompt."""

    text: str
    seconds: int
    used: float


def tokens(text):
    return len(text) // BYTES_PER_TOKEN


def joined(blocks):
    return "".join(block.text for block in blocks)


def _seconds(marker):
    return 0 if not marker else 3600 if marker.get("ttl") == "1h" else 300


def _blocks(entries, is_tool=False):
    """Anthropic puts a marker in a block, and Bedrock after it."""
    blocks = []
    for entry in entries:
        if "cachePoint" in entry:
            blocks[-1].seconds = _seconds(entry["cachePoint"])
        elif not entry.get("defer_loading"):
            shown = {key: value for key, value in entry.items() if key != "cache_control"}
            blocks.append(Block(json.dumps(shown), _seconds(entry.get("cache_control")), is_tool))
    return blocks


def blocks_of(format, body):
    """The prompt, in the order in which the model reads it."""
    if format == "openai-chat":
        return _blocks(body.get("tools", ()), is_tool=True) + _blocks(body["messages"])
    config = body.get("toolConfig", {})
    choice = body.get("tool_choice") or config.get("toolChoice")
    is_default = choice in (None, {"type": "auto"}, {"auto": {}})
    blocks = _blocks(config.get("tools") or body.get("tools", ()), is_tool=True) + _blocks(body.get("system", ()))
    blocks.append(Block(json.dumps(None if is_default else choice).ljust(48)))
    for message in body["messages"]:
        blocks += _blocks(message["content"])
    blocks[-1].seconds = blocks[-1].seconds or _seconds(body.get("cache_control"))
    return blocks


class PromptCache:
    """`now` is its clock, in seconds. `used` holds, for each request, the entries that it read or wrote."""

    def __init__(self):
        self.now, self.entries, self.used = 0, {}, []

    def __call__(self, request):
        blocks = blocks_of(request.format, request.json)
        size, read = tokens(joined(blocks)), self.match(request.format, blocks, self.entries.values())
        used = [Entry(text, seconds, self.now) for text, seconds in self._beginnings(request.format, blocks)]
        self.used.append(used)
        if read in self.entries:
            self.entries[read].used = self.now
        self.entries |= {entry.text: Entry(entry.text, entry.seconds, self.now) for entry in used}
        if request.format == "openai-chat":
            return _openai(request, size, tokens(read) // BLOCK_TOKENS * BLOCK_TOKENS)
        written = max((tokens(entry.text) - tokens(read) for entry in used), default=0)
        for_an_hour = max([0, *(tokens(entry.text) - tokens(read) for entry in used if entry.seconds == 3600)])
        answer = _anthropic if request.format == "anthropic" else _bedrock
        return answer(request, size - tokens(read) - written, tokens(read), written, for_an_hour)

    def match(self, format, blocks, entries):
        """The longest beginning of the prompt that can be read from these entries."""
        alive = {entry.text for entry in entries if self.now - entry.used <= entry.seconds}
        if format == "openai-chat":
            prompt = joined(blocks)
            shared = max((_shared_beginning(prompt, text) for text in alive), key=len, default="")
            return shared if tokens(shared) >= LEAST_TOKENS else ""
        marked = [end for end, block in enumerate(blocks, 1) if block.seconds]
        ends = {end - back for end in marked for back in range(min(LOOK_BACK_BLOCKS, end))}
        return max((text for end in ends if (text := joined(blocks[:end])) in alive), key=len, default="")

    def _beginnings(self, format, blocks):
        if format == "openai-chat":
            wanted = [(joined(blocks), 300)]
        else:
            wanted = [(joined(blocks[:end]), block.seconds) for end, block in enumerate(blocks, 1) if block.seconds]
        return [(text, seconds) for text, seconds in wanted if tokens(text) >= LEAST_TOKENS]


def _shared_beginning(one, other):
    return one[: bisect.bisect(range(1, len(one) + 1), False, key=lambda length: not other.startswith(one[:length]))]


def _openai(request, size, read):
    usage = {"prompt_tokens": size, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": read}}
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ANSWER}}
    return Raw({"id": "chatcmpl-1", "model": request.json["model"], "choices": [choice], "usage": usage})


def _anthropic(request, fresh, read, written, for_an_hour):
    usage = {
        "input_tokens": fresh,
        "output_tokens": 3,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {
            "ephemeral_1h_input_tokens": for_an_hour,
            "ephemeral_5m_input_tokens": written - for_an_hour,
        },
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.json["model"]}
    return Raw({**message, "content": [{"type": "text", "text": ANSWER}], "stop_reason": "end_turn", "usage": usage})


def _bedrock(request, fresh, read, written, for_an_hour):
    usage = {
        "inputTokens": fresh,
        "outputTokens": 3,
        "totalTokens": fresh + read + written + 3,
        "cacheReadInputTokens": read,
        "cacheWriteInputTokens": written,
        "cacheDetails": [
            {"ttl": "1h", "inputTokens": for_an_hour},
            {"ttl": "5m", "inputTokens": written - for_an_hour},
        ],
    }
    message = {"role": "assistant", "content": [{"text": ANSWER}]}
    return Raw({"output": {"message": message}, "stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 1}})
