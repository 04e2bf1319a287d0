"""Cohere's chat APIs. Version 1 is read only."""

from typing import Any

from raindrop.tools.dialects.base import Dialect, without
from raindrop.tools.dialects.openai import Chat
from raindrop.tools.jsonio import Json, present
from raindrop.tools.model import ChoiceMode, Tool, ToolChoice

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}


class Cohere(Chat):
    def owns(self, tool: Tool) -> bool:
        return False

    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        if choice.mode is None or choice.mode is ChoiceMode.ZERO_OR_MORE:
            return None
        return choice.mode.value.upper()


class CohereV1(Dialect):
    provider = "cohere"

    def read_entry(self, entry: Json) -> list[Tool]:
        if "name" not in entry:  # from `connectors`
            return [self.read_builtin(entry["id"], without(entry, "id"))]
        spec = without(entry, "parameter_definitions")
        if (definitions := entry.get("parameter_definitions")) is not None:
            properties = {
                name: _schema(each.get("type") or "") | present(description=each.get("description"))
                for name, each in definitions.items()
            }
            required = [name for name, each in definitions.items() if each.get("required")]
            spec["parameters"] = present(type="object", properties=properties, required=required or None)
        return [self.read_function(spec)]


def _schema(python_type: str) -> Json:
    """`List[str]` and the like, as JSON Schema. A type that is not Python's is kept as sent."""
    outer, _, inner = python_type.partition("[")
    kind = _TYPES.get(outer.lower(), python_type or None)
    return present(type=kind, items=_schema(inner[:-1]) if inner and kind == "array" else None)
