"""What each target can express, and what it would refuse."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json
from raindrop.tools.model import ChoiceMode, Tool, ToolChoice, ToolError
from raindrop.tools.parsing import dialect_of_type, parse, parse_choice
from raindrop.tools.schemas import anthropic_strict_faults, openai_strict_faults, type_faults

NONE, AUTO, REQUIRED, SPECIFIC = ChoiceMode


class Finding(msgspec.Struct, frozen=True):
    """A loss in a conversion, or a rule that is broken. `tool` is None if it concerns the list or the choice."""

    tool: str | None
    rule: str
    message: str

    def __str__(self) -> str:
        return f"{self.tool + ': ' if self.tool else ''}{self.message} [{self.rule}]"


class Target(msgspec.Struct, frozen=True, kw_only=True):
    modes: tuple[ChoiceMode, ...] = tuple(ChoiceMode)
    subset: bool = False  # a choice can list the allowed tools
    parallel: bool = False  # parallel calls can be switched
    namespaces: bool = False
    strict: Callable[[Json], Iterator[str]] | None = None  # None: there is no strict mode
    name_characters: str = "A-Za-z0-9_-"
    name_start: str | None = None
    name_length: int = 64
    needs_schema: bool = False
    needs_description: bool = False
    plain_root: bool = False  # no anyOf, oneOf or allOf at the schema's root
    max_description: int | None = None
    max_tools: int | None = None
    max_strict: int | None = None

    def accepts(self, name: str) -> bool:
        start = f"(?=[{self.name_start}])" if self.name_start else ""
        return bool(re.fullmatch(f"{start}[{self.name_characters}]{{1,{self.name_length}}}", name))


def _any_schema(schema: Json) -> Iterator[str]:
    yield from ()


# A service that copies OpenAI's API and states no rule for names is held to OpenAI's.
_OPENAI = Target(subset=True, parallel=True, strict=openai_strict_faults, plain_root=True)
_GEMINI = Target(subset=True, name_characters="A-Za-z0-9_.:-", name_start="A-Za-z_", name_length=128, max_tools=512)
TARGETS = {
    "canonical": Target(subset=True, parallel=True, namespaces=True),
    "mcp": Target(modes=(), name_characters="A-Za-z0-9_.-", name_length=128, needs_schema=True),
    "openai": _OPENAI,
    "openai-responses": replace(_OPENAI, namespaces=True),
    "openai-functions": Target(modes=(NONE, AUTO, SPECIFIC), plain_root=True),
    "azure": replace(_OPENAI, max_description=1024, max_tools=128),
    "anthropic": Target(
        parallel=True,
        strict=anthropic_strict_faults,
        name_length=128,
        needs_schema=True,
        plain_root=True,
        max_strict=20,
    ),
    "bedrock": Target(modes=(AUTO, REQUIRED, SPECIFIC), strict=anthropic_strict_faults, needs_schema=True),
    "gemini": _GEMINI,
    "gemini-interactions": _GEMINI,
    "cohere": Target(modes=(NONE, AUTO, REQUIRED), needs_schema=True),
    "ollama": Target(modes=(AUTO,), name_characters="A-Za-z0-9_.:-", name_length=128),
    "perplexity": Target(
        modes=(NONE, AUTO, REQUIRED), parallel=True, strict=_any_schema, needs_schema=True, needs_description=True
    ),
    "deepseek": Target(strict=openai_strict_faults),
    "xai": Target(parallel=True, strict=_any_schema, max_tools=128),
    "mistral": Target(parallel=True, strict=_any_schema, needs_schema=True),
}


def target_named(name: str) -> Target:
    if name not in TARGETS:
        raise ToolError(f"unknown target {name!r}; choose from {', '.join(sorted(TARGETS))}")
    return TARGETS[name]


def with_owner(tool: Tool) -> Tool:
    """The tool with its likely provider, if its document names none. Vercel's dotted ids are not wire types."""
    if tool.type == "function" or tool.provider or not tool.id or "." in tool.id:
        return tool
    return replace(tool, provider=dialect(dialect_of_type(tool.id)).provider)


def strict_fault(tool: Tool, target: Target) -> str | None:
    """Why this tool cannot be strict at the target."""
    if target.strict is None:
        return "there is no strict mode"
    return next(target.strict(tool.input_schema or {}), None)


def check(declarations: Any, target: str, choice: Any = None) -> list[Finding]:
    """The rules of `target` that these tools break as they stand, in whatever shape they are written."""
    rules = target_named(target)
    tools = parse(declarations)
    choice = parse_choice(choice) or tools.choice
    names = Counter(tool.qualified_name if rules.namespaces else tool.name for tool in tools if tool.name != tool.id)
    found = [Finding(name, "duplicate", f"{count} tools have this name") for name, count in names.items() if count > 1]
    if target == "canonical":
        return found
    for tool in tools:
        found += (Finding(tool.qualified_name, *fault) for fault in _tool_faults(with_owner(tool), target, rules))
    for what, count, limit in (
        ("tools", len(tools), rules.max_tools),
        ("strict tools", sum(bool(tool.strict) for tool in tools), rules.max_strict),
    ):
        if limit and count > limit:
            found.append(Finding(None, "count", f"{count} {what}; {target} takes {limit}"))
    if choice:
        found += (Finding(None, "choice", fault) for fault in _choice_faults(choice, tools, target, rules))
    return found


def _tool_faults(tool: Tool, name: str, target: Target) -> Iterator[tuple[str, str]]:
    if tool.type != "function":
        if not dialect(name).owns(tool):
            yield "provider", f"this tool is defined by {tool.provider or 'another provider'}"
        return
    if not target.accepts(tool.name):
        start = f", the first of [{target.name_start}]" if target.name_start else ""
        yield "name", f"a name is at most {target.name_length} characters of [{target.name_characters}]{start}"
    if tool.description is None and target.needs_description:
        yield "description", "a description is required"
    if tool.description == "" and name == "bedrock":
        yield "description", "the description must be left out, not empty"
    if target.max_description and len(tool.description or "") > target.max_description:
        yield "description", f"the description is over {target.max_description} characters"
    if tool.strict and (fault := strict_fault(tool, target)):
        yield "strict", f"it cannot be strict: {fault}"
    schema = tool.input_schema
    if not schema:
        if target.needs_schema:
            yield "schema-root", 'a schema of type "object" is required'
        return
    if schema.get("type") != "object":
        yield "schema-root", f'the schema\'s type must be "object", not {schema.get("type")!r}'
    if target.plain_root:
        yield from (
            ("schema-root", f"{key} at the schema's root") for key in ("anyOf", "oneOf", "allOf") if key in schema
        )
    if fault := next(type_faults({**schema, "type": None}), None):
        yield "schema-type", fault


def _choice_faults(choice: ToolChoice, tools: list[Tool], name: str, target: Target) -> Iterator[str]:
    if choice.mode not in target.modes:
        yield f"{name} has no tool choice {choice.mode.value!r}"
    if choice.allowed is not None and not target.subset:
        yield f"{name} cannot limit a choice to some of the tools"
    if choice.parallel is False and not target.parallel:
        yield f"{name} cannot forbid parallel calls"
    if choice.mode is REQUIRED and not tools:
        yield "a call is required, but there are no tools"
    offered = {name for tool in tools for name in (tool.name, tool.qualified_name, tool.namespace)}
    for chosen in chosen_names(choice):
        if chosen not in offered:
            yield f"the choice names {chosen!r}, which is not among the tools"


def chosen_names(choice: ToolChoice) -> tuple[str, ...]:
    return (choice.name,) if choice.name else choice.allowed or ()
