"""Anthropic's Messages API."""

from typing import Any

from raindrop.tools.dialects.base import Dialect, mode_of
from raindrop.tools.jsonio import Json, present
from raindrop.tools.model import ChoiceMode, Tool, ToolChoice


class Anthropic(Dialect):
    provider = "anthropic"
    schema_key = "input_schema"
    defers = True

    def read_entry(self, entry: Json) -> list[Tool]:
        return [self.read_function(entry)] if entry.get("type") in (None, "custom") else super().read_entry(entry)

    def read_choice_value(self, value: Any, body: Json) -> ToolChoice | None:
        serial = value.get("disable_parallel_tool_use")
        parallel = None if serial is None else not serial
        if value["type"] == "tool":
            return ToolChoice(ChoiceMode.SPECIFIC_FUNCTION, str(value["name"]), parallel=parallel)
        return ToolChoice(mode_of(value["type"]), parallel=parallel)

    def write_function(self, tool: Tool) -> Json:
        return self.spec(tool, self.options(tool))

    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        mode = choice.mode or ChoiceMode.ZERO_OR_MORE  # the parallel flag has no place outside a choice
        kind = "any" if mode is ChoiceMode.ONE_OR_MORE else mode.value
        serial = None if choice.parallel is None or kind == "none" else not choice.parallel
        return present(type=kind, name=choice.name, disable_parallel_tool_use=serial)
