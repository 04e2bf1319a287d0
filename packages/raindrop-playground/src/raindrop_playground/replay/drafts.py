"""What the user edits: a call in neutral form, as plain JSON."""

from typing import Any, Literal, NotRequired, Self, TypedDict

import msgspec

from raindrop.formats.model import Message
from raindrop.tools import ToolError, convert, parse
from raindrop.tools.jsonio import Json
from raindrop_playground.replay.targets import ReplayError, get_provider


class Parameters(TypedDict, total=False):
    temperature: float
    top_p: float
    top_k: int
    max_tokens: int
    stop_sequences: list[str]
    seed: int
    frequency_penalty: float
    presence_penalty: float


class _Part(TypedDict):
    type: str
    id: NotRequired[str | None]
    state: NotRequired[dict[str, Json] | None]


class _Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Part]


class _Shape(TypedDict):
    system: list[_Part]
    messages: list[_Message]
    parameters: Parameters


_NEEDS = {"text": "content", "blob": "content", "uri": "uri", "file": "file_id", "tool_call": "name"}


class Draft(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Its edits are whatever differs from the draft of its source."""

    source: str | None = None
    provider: str = "openai"
    model: str = ""
    base_url: str | None = None
    key_env: str | None = None
    system: list[Json] = []
    messages: list[Message] = []
    parameters: Json = {}
    extra_body: Json = {}  # wire fields laid over the body; a null removes one
    tools: list[Any] | None = []  # declarations in any shape; None if they are unknown
    choice: Any = None
    repair: bool = False  # rewrite the tools that the provider would refuse
    allow_side_effects: bool = False

    @classmethod
    def read(cls, fields: Any) -> Self:
        try:
            return msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            raise ReplayError(f"This is not a draft: {error}") from None

    def check(self) -> None:
        """Raises unless the writers can rely on the shape of the messages and parameters."""
        try:
            msgspec.convert({name: getattr(self, name) for name in _Shape.__annotations__}, _Shape)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise ReplayError(f"The draft cannot be read: {error}") from None
        if unknown := self.parameters.keys() - Parameters.__annotations__.keys():
            raise ReplayError(f"There is no parameter {min(unknown)!r}. A provider's own fields go in the extra body.")
        for number, parts in enumerate([self.system, *(message["parts"] for message in self.messages)]):
            for part in parts:
                if (key := _NEEDS.get(part["type"])) and not isinstance(part.get(key), str):
                    where = f"message {number}" if number else "the instructions"
                    raise ReplayError(f"A {part['type']} part of {where} has no {key}.")


def shaped(declarations: Any, provider: str) -> list[Json]:
    """Each tool alone in the provider's own shape, for an editor. One that it cannot take stays canonical."""
    dialect = get_provider(provider).dialect
    found = []
    try:
        tools = parse(declarations)
        for tool in tools:
            alone = parse([tool])
            alone.origins[tool.qualified_name] = tools.origins[tool.qualified_name]
            conversion = convert(alone, dialect)
            declaration = next(iter(conversion.tools), None) or msgspec.to_builtins(tool)
            [declaration] = declaration.get("functionDeclarations") or [declaration]
            found.append(
                {"name": tool.qualified_name, "declaration": declaration, "losses": [*map(str, conversion.losses)]}
            )
    except ToolError as error:
        raise ReplayError(f"The tools cannot be read: {error}") from None
    return found
