"""What each target can express. What it refuses is in `rules`."""

import re

import msgspec
from msgspec.structs import replace

from raindrop.providers import APIS
from raindrop.tools.dialects import dialect
from raindrop.tools.model import ChoiceMode, Tool, ToolChoice, ToolError
from raindrop.tools.parsing import dialect_of_type

NONE, AUTO, REQUIRED, SPECIFIC = ChoiceMode


class Target(msgspec.Struct, frozen=True, kw_only=True):
    modes: tuple[ChoiceMode, ...] = tuple(ChoiceMode)
    subset: bool = False  # a choice can list the allowed tools
    parallel: bool = False  # parallel calls can be switched
    namespaces: bool = False
    strict: bool = False  # a tool can be marked strict
    name_characters: str = "A-Za-z0-9_-"
    name_start: str | None = None
    name_length: int = 64
    needs_schema: bool = False
    needs_description: bool = False

    def accepts(self, name: str) -> bool:
        start = f"(?=[{self.name_start}])" if self.name_start else ""
        return bool(re.fullmatch(f"{start}[{self.name_characters}]{{1,{self.name_length}}}", name))


# A service that copies OpenAI's API and states no rule for names is held to OpenAI's.
_OPENAI = Target(subset=True, parallel=True, strict=True)
_GEMINI = Target(subset=True, name_characters="A-Za-z0-9_.:-", name_start="A-Za-z_", name_length=128)
TARGETS = {
    "canonical": Target(subset=True, parallel=True, namespaces=True, strict=True),
    "mcp": Target(modes=(), name_characters="A-Za-z0-9_.-", name_length=128, needs_schema=True),
    "openai": _OPENAI,
    "openai-responses": replace(_OPENAI, namespaces=True),
    "openai-functions": Target(modes=(NONE, AUTO, SPECIFIC)),
    "azure": _OPENAI,
    "anthropic": Target(parallel=True, strict=True, name_length=128, needs_schema=True),
    "bedrock": Target(modes=(AUTO, REQUIRED, SPECIFIC), strict=True, needs_schema=True),
    "gemini": _GEMINI,
    "gemini-interactions": _GEMINI,
    "vertex": _GEMINI,
    "cohere": Target(modes=(NONE, AUTO, REQUIRED), needs_schema=True),
    "ollama": Target(modes=(AUTO,), name_characters="A-Za-z0-9_.:-", name_length=128),
    "perplexity": Target(
        modes=(NONE, AUTO, REQUIRED), parallel=True, strict=True, needs_schema=True, needs_description=True
    ),
    "deepseek": Target(strict=True),
    "xai": Target(parallel=True, strict=True),
    "mistral": Target(parallel=True, strict=True, needs_schema=True),
    "groq": Target(parallel=True, strict=True),
    "compatible": _OPENAI,  # any other copy of Chat Completions, which need not refuse what OpenAI does
}


def target_name(name: str) -> str:
    """The key in `TARGETS` for a target, or for a provider's API, such as `openrouter`, that follows one."""
    if name in TARGETS:
        return name
    if name in APIS:
        return APIS[name].dialect
    raise ToolError(f"unknown target {name!r}; choose from {', '.join(sorted(TARGETS))}")


def with_owner(tool: Tool) -> Tool:
    """The tool with its likely provider, if its document names none. Vercel's dotted ids are not wire types."""
    if tool.type == "function" or tool.provider or not tool.id or "." in tool.id:
        return tool
    return replace(tool, provider=dialect(dialect_of_type(tool.id)).provider)


def chosen_names(choice: ToolChoice) -> tuple[str, ...]:
    return (choice.name,) if choice.name else choice.allowed or ()


def names_of(tool: Tool) -> set[str]:
    """What a choice may call this tool. A provider's own tool also answers to its type without the version."""
    names = {tool.name, tool.qualified_name, tool.namespace or tool.name}
    if tool.name == tool.id:
        stem = re.sub(r"(_use)?(_preview)?(_\d{4}_\d\d_\d\d)?$", "", tool.name, count=1)
        names |= {stem, f"{stem}_preview", f"{stem}_use", f"{stem}_use_preview"}
    return names
