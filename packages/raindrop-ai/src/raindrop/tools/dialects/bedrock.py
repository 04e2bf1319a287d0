"""Amazon Bedrock's Converse API."""

from typing import Any

from raindrop.tools.dialects.base import Dialect, mode_of, without
from raindrop.tools.jsonio import Json, present
from raindrop.tools.model import ChoiceMode, Tool, ToolChoice


class Bedrock(Dialect):
    provider = "bedrock"
    schema_key = "inputSchema"

    def read_entry(self, entry: Json) -> list[Tool]:
        spec = entry if "name" in entry else entry.get("toolSpec")
        if spec is None:
            return [self.read_builtin(kind, fields) for kind, fields in entry.items() if kind != "cachePoint"]
        schema = spec.get("inputSchema")
        return [self.read_function(spec | {"inputSchema": schema.get("json", schema)} if schema else spec)]

    def find_choice(self, body: Json) -> Any:
        return body.get("toolConfig", body).get("toolChoice")

    def read_choice_value(self, value: Any, body: Json) -> ToolChoice | None:
        if "tool" in value:
            return ToolChoice(ChoiceMode.SPECIFIC_FUNCTION, str(value["tool"]["name"]))
        return ToolChoice(mode_of(*value))

    def write_function(self, tool: Tool) -> Json:
        return {"toolSpec": self.spec(tool, self.options(tool)) | {"inputSchema": {"json": tool.input_schema}}}

    def write_builtin(self, tool: Tool) -> Json:
        return {str(tool.id): without(super().write_builtin(tool), "type")}

    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        if choice.mode is None:
            return None
        return {"any" if choice.mode is ChoiceMode.ONE_OR_MORE else choice.mode.value: present(name=choice.name)}

    def write_body(self, tools: list[Json], value: Any, parallel: bool | None) -> Json:
        return {"toolConfig": present(tools=tools, toolChoice=value)}
