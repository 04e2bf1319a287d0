"""OpenAI's Responses and Chat Completions APIs, and the services that copy them."""

import re
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from raindrop.tools.credentials import redact
from raindrop.tools.dialects.base import CACHE_MARKERS, Dialect, mode_of, without
from raindrop.tools.jsonio import Json, objects, present
from raindrop.tools.model import ChoiceMode, Tool, ToolChoice

# The provider's own tools, which a choice names by their type alone.
_HOSTED_TYPE = (
    r"(web_search|file_search|code_interpreter|image_generation|computer|mcp|shell|local_shell|apply_patch|tool_search"
    r"|programmatic_tool_calling|clock|video_read|x_search|openrouter:\w+)(_use)?(_preview)?(_\d{4}_\d\d_\d\d)?"
)


class _OpenAI(Dialect):
    """The two APIs choose alike, except that Chat nests each object under its type."""

    def nest(self, kind: str, **fields: Any) -> Json:
        return {"type": kind, **fields}

    def read_choice(self, body: Json) -> ToolChoice | None:
        return super().read_choice(body) or parallel_only(body)

    def read_choice_value(self, value: Any, body: Json) -> ToolChoice | None:
        parallel = _parallel_flag(body)
        if isinstance(value, str):
            return ToolChoice(mode_of(value), parallel=parallel)
        kind, fields = _unnest(value)
        if kind in ("function", "custom", "tool"):
            return ToolChoice(ChoiceMode.SPECIFIC_FUNCTION, str(fields["name"]), parallel=parallel)
        if kind == "allowed_tools":
            allowed = tuple(str(inner.get("name") or kind) for kind, inner in map(_unnest, fields["tools"]))
            return ToolChoice(mode_of(fields["mode"]), allowed=allowed, parallel=parallel)
        if re.fullmatch(_HOSTED_TYPE, kind) or any(tool.get("type") == kind for tool in objects(body.get("tools"))):
            native = {self.provider: redact(value)}
            return ToolChoice(ChoiceMode.SPECIFIC_FUNCTION, kind, parallel=parallel, native=native)
        return ToolChoice(mode_of(kind), parallel=parallel)

    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        if choice.mode is None:
            return None
        if choice.native:
            return choice.native[self.provider]
        if choice.name is not None:
            return self._references(tools, (choice.name,))[0]
        if choice.allowed is not None:
            return self.nest("allowed_tools", mode=choice.mode.value, tools=self._references(tools, choice.allowed))
        return choice.mode.value

    def _references(self, tools: list[Tool], names: tuple[str, ...]) -> list[Json]:
        by_name: dict[str, list[Json]] = {name: [] for name in names}
        for tool in tools:
            if tool.type != "function" and tool.name in by_name:
                label = present(server_label=(tool.args or {}).get("server_label"))
                custom = tool.id == "custom"
                by_name[tool.name].append(self.nest("custom", name=tool.name) if custom else {"type": tool.id, **label})
        return [each for name, found in by_name.items() for each in found or [self.nest("function", name=name)]]

    def write_body(self, tools: list[Json], value: Any, parallel: bool | None) -> Json:
        return present(tools=tools, tool_choice=value, parallel_tool_calls=parallel)


def parallel_only(body: Json) -> ToolChoice | None:
    """For a request that makes no choice: its parallel flag, if it has one."""
    parallel = _parallel_flag(body)
    return None if parallel is None else ToolChoice(parallel=parallel)


def _parallel_flag(body: Json) -> bool | None:
    flag = body.get("parallel_tool_calls")
    return flag if isinstance(flag, bool) else None


def _unnest(value: Json) -> tuple[str, Json]:
    kind = value.get("type") or "function"
    return kind, value.get(kind) or value


class Responses(_OpenAI):
    provider = "openai"
    defers = True

    def read_entry(self, entry: Json) -> list[Tool]:
        if entry["type"] == "function":
            return [self.read_function(entry, ("type",))]
        if entry["type"] != "namespace" or not entry.get("tools"):
            return super().read_entry(entry)
        about = redact(without(entry, "type", "name", "tools"))
        return [
            replace(
                tool,
                namespace=str(entry["name"]),
                provider_options={"openai": self.options(tool) | {"namespace": about}},
            )
            for tool in self.read_tools(entry["tools"])
        ]

    def write_function(self, tool: Tool) -> Json:
        return without(super().write_function(tool), "namespace")

    def write_tools(self, tools: list[Tool]) -> list[Json]:
        entries: list[Json] = []
        for name, group in groupby(tools, lambda tool: tool.namespace):
            members = list(group)
            written = super().write_tools(members)
            about = self.options(members[0]).get("namespace", {"description": ""})
            entries += [{"type": "namespace", "name": name, **about, "tools": written}] if name else written
        return entries


class Chat(_OpenAI):
    # OpenAI's own Chat API has no built-in tools or further fields: any that appear belong to another service.
    provider = "openai-compatible"

    def nest(self, kind: str, **fields: Any) -> Json:
        return {"type": kind, kind: fields}

    def read_entry(self, entry: Json) -> list[Tool]:
        kind = entry.get("type")
        if "function" in entry:
            tool = self.read_function(entry["function"])
            if kind == "function" and len(entry) == 2 and tool.provider_options is None:
                return [tool]
            outer = without(entry, "function", "type", *CACHE_MARKERS) | present(function=self.options(tool) or None)
            if kind != "function":
                outer["type"] = kind  # null stands for a type left out, which Mistral allows
            return [replace(tool, provider_options={self.provider: redact(outer)} if outer else None)]
        if kind is None:
            return [self.read_function(entry)]  # from the legacy `functions`
        if kind == "custom" and "custom" in entry:
            fields = entry["custom"]
            if "grammar" in (fields.get("format") or ()):
                fields = fields | {"format": {"type": "grammar", **fields["format"]["grammar"]}}
            return [self.read_builtin("custom", fields, "openai")]
        return super().read_entry(entry)

    def find_choice(self, body: Json) -> Any:
        return body.get("tool_choice") or body.get("function_call")

    def owns(self, tool: Tool) -> bool:
        return super().owns(tool) or (tool.provider, tool.id) == ("openai", "custom")

    def write_function(self, tool: Tool) -> Json:
        options = self.options(tool)
        entry = {"type": "function", **options, "function": self.spec(tool, options.get("function") or {})}
        return entry if entry["type"] else without(entry, "type")

    def write_builtin(self, tool: Tool) -> Json:
        entry = super().write_builtin(tool)
        if (tool.provider, tool.id) != ("openai", "custom"):
            return entry
        if "syntax" in (entry.get("format") or ()):
            entry["format"] = self.nest("grammar", **without(entry["format"], "type"))
        return {"type": "custom", "custom": without(entry, "type")}


class Mistral(Chat):
    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        value = super().write_choice(choice, tools)
        return "any" if value == "required" else value


class Functions(Chat):
    """Chat's legacy `functions` and `function_call`."""

    def owns(self, tool: Tool) -> bool:
        return False

    def write_function(self, tool: Tool) -> Json:
        return self.spec(tool, without(self.options(tool), "type", "function"))

    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        return present(name=choice.name) or (choice.mode and choice.mode.value)

    def write_body(self, tools: list[Json], value: Any, parallel: bool | None) -> Json:
        return present(functions=tools, function_call=value)
