"""What the dialects share. The base class is the flat shape, `{"type": ..., "name": ..., ...}`."""

from typing import Any

from raindrop.tools.credentials import redact
from raindrop.tools.jsonio import Json, present
from raindrop.tools.model import ChoiceMode, Tool, ToolChoice

MODES = {
    "none": ChoiceMode.NONE,
    "auto": ChoiceMode.ZERO_OR_MORE,
    "mode_unspecified": ChoiceMode.ZERO_OR_MORE,
    "validated": ChoiceMode.ZERO_OR_MORE,
    "zero_or_more": ChoiceMode.ZERO_OR_MORE,
    "any": ChoiceMode.ONE_OR_MORE,
    "one_or_more": ChoiceMode.ONE_OR_MORE,
    "required": ChoiceMode.ONE_OR_MORE,
}
CACHE_MARKERS = ("cache_control", "cacheControl")


def mode_of(word: str) -> ChoiceMode:
    return MODES[word.lower()]


def without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


class Dialect:
    """Reading takes whatever was on the wire. Writing takes tools that `convert` has fitted to the target."""

    provider = ""  # owns this dialect's provider-defined tools and `providerOptions`
    schema_key = "parameters"
    choice_key = "tool_choice"
    defers = False  # has `defer_loading`

    def read_tools(self, entries: Any) -> list[Tool]:
        """The tools in a request's `tools` value. An entry that makes no sense is kept, with the id `unknown`."""
        tools: list[Tool] = []
        read = self.read_entry
        for entry in entries if isinstance(entries, list | tuple) else [entries] if entries else ():
            try:
                tools += read(entry)
            except (AttributeError, KeyError, TypeError):
                tools.append(self.read_builtin("unknown", entry if isinstance(entry, dict) else {}))
        return tools

    def read_entry(self, entry: Json) -> list[Tool]:
        if entry["type"] == "function":
            return [self.read_function(entry, ("type",))]
        return [self.read_builtin(entry["type"], without(entry, "type"))]

    def read_function(self, spec: Json, skip: tuple[str, ...] = ()) -> Tool:
        """`skip` names keys of `spec` that only mark its shape."""
        name, description, schema = spec["name"], spec.get("description"), spec.get(self.schema_key)
        if not isinstance(name, str):
            raise TypeError("its name is not a string")
        strict = spec.get("strict")
        # Nearly every tool has a name, a description, a schema, perhaps `strict`, and nothing else.
        usual_size = len(skip) + (4 if isinstance(strict, bool) else 3)
        if len(spec) == usual_size and schema is not None and isinstance(description, str):
            return Tool(type="function", name=name, description=description, input_schema=schema, strict=strict)
        rest = spec.copy()
        for key in ("name", *skip, *CACHE_MARKERS):
            rest.pop(key, None)
        return Tool(
            type="function",
            name=name,
            description=rest.pop("description") if isinstance(description, str) else None,
            input_schema=None if schema is None else rest.pop(self.schema_key),
            strict=_take_flag(rest, "strict"),
            defer_loading=_take_flag(rest, "defer_loading") if self.defers else None,
            provider_options={self.provider: redact(rest)} if rest else None,
        )

    def read_builtin(self, kind: str, fields: Json, provider: str | None = None) -> Tool:
        if not isinstance(kind, str):
            raise TypeError("its type is not a string")
        args = redact(without(fields, *CACHE_MARKERS))
        # A name equal to the id stays in `args`, or writing could not tell that it was declared.
        named = isinstance(args.get("name"), str) and args["name"] != kind
        return Tool(
            type="provider-defined",
            id=kind,
            name=args.pop("name") if named else kind,
            defer_loading=_take_flag(args, "defer_loading"),
            args=args,
            provider=provider or self.provider,
        )

    def read_choice(self, body: Json) -> ToolChoice | None:
        """The choice in a request body; None if it sends none, or one that makes no sense."""
        try:
            value = self.find_choice(body)
            return None if value is None else self.read_choice_value(value, body)
        except (AttributeError, KeyError, TypeError):
            return None

    def find_choice(self, body: Json) -> Any:
        return body.get(self.choice_key)

    def read_choice_value(self, value: Any, body: Json) -> ToolChoice | None:
        return None

    def redact(self, entries: Any) -> Any:
        """The same wire shape, less credentials."""
        return redact(entries)

    def owns(self, tool: Tool) -> bool:
        """Whether this provider-defined tool can be written here."""
        return tool.provider == self.provider

    def write_tools(self, tools: list[Tool]) -> list[Json]:
        return [self.write_function(tool) if tool.type == "function" else self.write_builtin(tool) for tool in tools]

    def write_function(self, tool: Tool) -> Json:
        return {"type": "function", **self.spec(tool, self.options(tool))}

    def write_builtin(self, tool: Tool) -> Json:
        name = None if tool.name == tool.id else tool.name
        return present(type=tool.id, name=name, defer_loading=tool.defer_loading) | (tool.args or {})

    def options(self, tool: Tool) -> Json:
        return (tool.provider_options or {}).get(self.provider) or {}

    def spec(self, tool: Tool, options: Json) -> Json:
        schema = {self.schema_key: tool.input_schema}
        fields = present(
            name=tool.name, description=tool.description, **schema, strict=tool.strict, defer_loading=tool.defer_loading
        )
        return fields | without(options, *fields)

    def write_choice(self, choice: ToolChoice, tools: list[Tool]) -> Any:
        return None

    def write_body(self, tools: list[Json], value: Any, parallel: bool | None) -> Json:
        """The request fields that carry written tools and a written choice."""
        return present(tools=tools, **{self.choice_key: value})


def _take_flag(fields: Json, key: str) -> bool | None:
    return bool(fields.pop(key)) if isinstance(fields.get(key), bool) else None
