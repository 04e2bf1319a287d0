"""The canonical forms of a tool, a list of tools and a tool choice."""

import enum
import hashlib
from collections.abc import Iterable
from typing import Any, Literal, final

import msgspec

from raindrop.tools.jsonio import Json, dumps, loads

REDACTED = "[redacted]"


class ToolError(ValueError):
    """A declaration, a choice or a file of them cannot be read. The message says where and why."""

    def __init__(self, message: str, cause: str | None = None) -> None:
        super().__init__(message)
        self.cause = cause or message  # the why without the where


class Tool(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """One tool. Encoded, it is one document of `ai.prompt.tools`, with its keys in this order."""

    type: Literal["function", "provider-defined"]
    id: str | None = None
    name: str
    description: str | None = None
    input_schema: Any = None
    args: Any = None
    strict: bool | None = None
    namespace: str | None = None
    defer_loading: bool | None = None
    provider: str | None = None
    provider_options: Json | None = None

    @property
    def qualified_name(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name

    def to_json(self) -> str:
        return dumps(self)


@final
class ToolList:
    """A known list of tools, perhaps empty, with its recorded form. Lists are shared between calls: never edit one.

    It has no length and is always true, so that "no tools" cannot be mistaken for "unknown".
    """

    __slots__ = ("__weakref__", "_tools", "digest", "documents", "encoded", "size")

    def __init__(self, tools: Iterable[Tool] = (), *, documents: Iterable[str] = ()) -> None:
        """From tools, or from their documents, which are then parsed only if somebody asks for `tools`."""
        self._tools = tuple(tools)
        self.documents = tuple(documents or map(dumps, self._tools))
        text = "\n".join(self.documents).encode()
        self.size = len(text)
        self.digest = hashlib.sha256(text).hexdigest()[:32]
        self.encoded: bytes | None = None  # the attribute as OTLP protobuf, kept here by the exporter

    @classmethod
    def restored(cls, tools: Iterable[Tool], documents: Iterable[str], digest: str) -> "ToolList":
        """A list read back from a store, which need not be encoded and hashed again."""
        found = cls()
        found._tools, found.documents, found.digest = tuple(tools), tuple(documents), digest
        found.size = sum(map(len, found.documents))
        return found

    @property
    def tools(self) -> tuple[Tool, ...]:
        if not self._tools:
            self._tools = tuple(msgspec.convert(loads(document), Tool) for document in self.documents)
        return self._tools

    @property
    def names(self) -> list[str]:
        return [tool.name for tool in self.tools]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ToolList) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"ToolList({self.names})"


@final
class Unknown(msgspec.Struct, frozen=True):
    """The model's tools could not be seen, for a reason such as `gemini.cached_content`."""

    reason: str


Offered = ToolList | Unknown
NO_TOOLS = ToolList()


class ChoiceMode(enum.StrEnum):
    """The values are those of `type` in `ai.prompt.toolChoice`."""

    NONE = "none"
    ZERO_OR_MORE = "auto"
    ONE_OR_MORE = "required"
    SPECIFIC_FUNCTION = "tool"


class ToolChoice(msgspec.Struct, frozen=True, omit_defaults=True, rename={"mode": "type", "name": "toolName"}):
    """Which tools the model may or must call."""

    mode: ChoiceMode | None = None  # None for a request that sets the parallel flag and makes no choice
    name: str | None = None
    allowed: tuple[str, ...] | None = None
    parallel: bool | None = None
    native: Json | None = None  # `{provider: value}`: the value as sent, where it says more than these fields can

    def to_json(self) -> str:
        """The value of `ai.prompt.toolChoice`."""
        return dumps(msgspec.structs.replace(self, native=None) if self.native else self)
