"""Reading the model spans of other instrumentations: OpenInference, OpenLLMetry, OpenTelemetry GenAI, Vercel AI SDK."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from raindrop import tools
from raindrop.formats.memory import remembered, weight
from raindrop.records import attributes as names
from raindrop.tools.jsonio import Json, loads
from raindrop.tools.model import Offered, Tool, ToolChoice, ToolList, Unknown

Attributes = Mapping[str, Any]

TOOL_ATTRIBUTES = (names.TOOLS, names.TOOL_CHOICE, "llm.request.functions.", "gen_ai.tool.definitions", "llm.tools.")
# OpenInference, Logfire and ADK keep a raw request or response in these, and a Responses answer echoes the tools.
_RAW_ATTRIBUTES = frozenset(
    {"input.value", "output.value", "llm.invocation_parameters", "request_data", "gcp.vertex.agent.llm_request"}
)
_TOOL_KEY = re.compile(r"""["'](tools|functions|tool_?config|tool_?choice)["']""", re.IGNORECASE)

_MODEL_MARKS = ("llm.request.type", names.REQUEST_MODEL, "llm.request.model", "llm.model_name", "ai.model.id")
_PARAMETERS = "llm.invocation_parameters"
_CACHE_BYTES = 16 << 20  # Lists are cached because an agent sends the same one on span after span.


def showing_tools(attributes: Attributes) -> list[str]:
    """The names of the attributes in which another instrumentation has recorded the tools."""
    return [
        name
        for name, value in attributes.items()
        if name.startswith(TOOL_ATTRIBUTES) or (name in _RAW_ATTRIBUTES and _TOOL_KEY.search(str(value)))
    ]


def is_model_span(attributes: Attributes, *, starting: bool = False) -> bool:
    """Whether a span is a model call's.

    Agent and embedding spans name a model too, so their marks rule a span out. One that is `starting` may not name its
    model yet, so weaker marks count then.
    """
    get = attributes.get
    marks = (*_MODEL_MARKS, names.OPERATION, "llm.system", "openinference.span.kind") if starting else _MODEL_MARKS
    return (
        any(mark in attributes for mark in marks)
        and get(names.OPERATION, "chat") in (*names.MODEL_OPERATIONS, "completion", "response")
        and get("llm.request.type", "chat") in ("chat", "completion", "response")
        and get("openinference.span.kind", "LLM") == "LLM"
        and "gcp.vertex.agent.llm_request" not in attributes  # Google ADK's wrapper around its model span
        and get(names.SPAN_KIND, "llm") == "llm"
        and str(get("ai.operationId", ".doStream")).endswith((".doGenerate", ".doStream"))
    )


def read_tools(attributes: Attributes) -> Offered:
    """Few instrumentations write anything for an empty list, so finding nothing means unknown."""
    try:
        ours = names.TOOLS_CAPTURE in attributes
        documents = attributes.get(names.TOOLS)
        if isinstance(documents, list | tuple) and all(isinstance(each, str) for each in documents):
            return (read_own_list if ours else _read_foreign_list)(tuple(documents))
        declarations = _declarations(attributes)
        return Unknown("mirrored.not_recorded") if declarations is None else _tool_list(declarations, ours)
    except (ValueError, TypeError, KeyError, RecursionError):
        # A limit on the length or the number of attributes leaves a list unreadable in these ways.
        return Unknown("mirrored.truncated")


def _entry_size(found: ToolList, documents: tuple[str, ...]) -> int:
    return weight(found) + sum(map(len, documents))


@remembered(_CACHE_BYTES, _entry_size)
def read_own_list(documents: tuple[str, ...]) -> ToolList:
    """Read a list that we wrote, keeping each document's text so that the digest stays. Raises if one is no tool."""
    return ToolList([msgspec.convert(loads(document), Tool) for document in documents], documents=documents)


@remembered(_CACHE_BYTES, _entry_size)
def _read_foreign_list(documents: tuple[str, ...]) -> ToolList:
    return ToolList(tools.parse(list(map(loads, documents))))


def _tool_list(declarations: list[Any], ours: bool) -> ToolList:
    """Our own documents are already canonical."""
    return ToolList(msgspec.convert(declarations, list[Tool]) if ours else tools.parse(declarations))


def read_choice(attributes: Attributes) -> ToolChoice | None:
    try:
        if names.TOOL_CHOICE in attributes:
            return tools.parse_choice(loads(attributes[names.TOOL_CHOICE]))
        sent = loads(attributes.get(_PARAMETERS, "{}"))
        choice = sent.get("tool_choice") or sent.get("tool_config") or sent.get("toolConfig", {}).get("toolChoice")
        return tools.parse_choice(choice) if choice else None
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def indexed(attributes: Attributes, prefix: str) -> list[Json]:
    """`prefix.0.a`, `prefix.1.a` as `[{"a": ...}, {"a": ...}]`; raises `KeyError` if an index is missing."""
    entries: dict[int, Json] = {}
    for name, value in attributes.items():
        if name.startswith(prefix):
            index, _, field = name[len(prefix) :].partition(".")
            if index.isdecimal():
                entries.setdefault(int(index), {})[field] = value
    return [entries[index] for index in range(len(entries))]


def _declarations(attributes: Attributes) -> list[Any] | None:
    if (documents := attributes.get(names.TOOLS)) is not None:
        return [_parsed(document) for document in _parsed(documents)]
    if functions := indexed(attributes, "llm.request.functions."):
        return [_function(fields) for fields in functions]
    if (definitions := attributes.get("gen_ai.tool.definitions")) is not None:
        return [_parsed(definition) for definition in _parsed(definitions)]
    return [_parsed(entry["tool.json_schema"]) for entry in indexed(attributes, "llm.tools.")] or None


def _function(fields: Json) -> Json:
    """OpenLLMetry's schema is JSON text, which older versions of its JavaScript library call `arguments`."""
    fields = {"parameters" if key == "arguments" else key: value for key, value in fields.items()}
    return {key: _parsed(value) if key in ("parameters", "input_schema") else value for key, value in fields.items()}


def _parsed(value: Any) -> Any:
    return loads(value) if isinstance(value, str) else value
