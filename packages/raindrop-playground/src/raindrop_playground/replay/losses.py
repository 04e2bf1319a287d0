"""Telling the user what could not come along, with like losses on one line."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from raindrop.formats import get_writer
from raindrop.formats.writers.anthropic import Anthropic
from raindrop.formats.writers.base import Prompt
from raindrop.tools import Finding
from raindrop.tools.jsonio import Json
from raindrop_playground.replay.patching import merge_fields
from raindrop_playground.replay.rules.outgoing import inside, objects
from raindrop_playground.replay.source import HELD_FIELDS, Source

_MOST_NAMES = 8
_CACHE_MARKERS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
# A new body accounts for these fields through its model, messages, tools and choice.
_MODEL = ("model", "stream", "stream_options", "anthropic_version", "schemaVersion")
_PROMPT = ("messages", "input", "contents", "system", "instructions", "systemInstruction", "inputText", "images")
_TOOLS = ("tools", "functions", "tool_choice", "function_call", "parallel_tool_calls", "web_search_options")
_REWRITTEN: Json = dict.fromkeys(_MODEL + _PROMPT + _TOOLS + HELD_FIELDS)
_REWRITTEN["toolConfig"] = dict.fromkeys(("tools", "toolChoice", "functionCallingConfig"))


def grouped(findings: Iterable[Finding]) -> list[str]:
    """One line for each thing that is said, with all the tools that it is said of."""
    tools: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for finding in findings:
        tools[finding.rule, finding.message] += [finding.tool] if finding.tool else []
    return [f"{listed(names) + ': ' if names else ''}{message} [{rule}]" for (rule, message), names in tools.items()]


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMES
    return ", ".join(distinct[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def other_fields(source: Source, body: Json) -> Json:
    """What the recorded body says beyond its draft."""
    writer = (get_writer(str(source.format)) or Anthropic)()
    rest = merge_fields(body, writer.write(Prompt(model="", parameters=source.parameters)) | _REWRITTEN, {})
    return {key: value for key, value in rest.items() if value not in (None, {}, [], "") and (key, value) != ("n", 1)}


def field_names(fields: Json) -> Iterator[str]:
    for key, value in fields.items():
        nested = isinstance(value, dict) and key.endswith(("Config", "options"))
        yield from (f"{key}.{inner}" for inner in value) if nested else [key]


def marks_left_out(body: Json) -> list[str]:
    """A draft has no place for what a recorded body notes on its blocks and tools, so a new body lacks it."""
    counts = Counter[str]()
    waiting = [body.get(key) for key in ("system", "messages", "input", "tools")]
    waiting.append(inside(body, "toolConfig").get("tools"))
    while waiting:
        for block in objects(waiting.pop()):
            waiting += (block.get(key) for key in ("content", "output", "image_url") if key in block)
            counts.update(f"Cache markers ({key})" for key in _CACHE_MARKERS if block.get(key))
            if block.get("detail") not in (None, "auto"):
                counts["Images' detail settings"] += 1
            if block.get("citations"):
                counts["Citations"] += 1
    return [f"{what} are left out: {count} in the recorded request." for what, count in counts.items()]
