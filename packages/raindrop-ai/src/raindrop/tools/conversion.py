"""Write tools and a choice for a target, and account for everything that could not come along."""

import hashlib
import re
from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import replace

from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json, dumps
from raindrop.tools.model import REDACTED, Tool, ToolChoice, ToolError
from raindrop.tools.parsing import parse, parse_choice
from raindrop.tools.rules import AUTO, NONE, REQUIRED, Finding, chosen_names, strict_fault, target_named, with_owner

# An unset `strict` means "off" everywhere but in Responses, where it means "on if the schema allows".
_KEEP_UNSET = ("openai-responses", "canonical")


class Conversion(msgspec.Struct, frozen=True, kw_only=True):
    tools: list[Json]  # the target's array
    choice: Any  # the target's value, or None
    body: Json  # the request fields that carry both; empty when there are no tools
    losses: list[Finding]
    renamed: dict[str, str]  # from a tool's qualified name to the name sent

    def original_name(self, sent: str) -> str:
        return next((name for name, new in self.renamed.items() if new == sent), sent)


def convert(declarations: Any, to: str, choice: Any = None, *, source: str | None = None) -> Conversion:
    """Convert declarations and a choice, each in any shape. `source` names their dialect, if you know it.

    For `Tool` objects, `source` is the dialect that they were first read from.
    """
    fitter = _Fitter(to)
    parsed = parse(declarations, source)
    wanted = parse_choice(choice, source) or parsed.choice
    tools: list[Tool] = parsed
    if to != "canonical":
        fitted = (fitter.fit(tool, source or parsed.origins.get(tool.qualified_name)) for tool in parsed)
        tools = [tool for tool in fitted if tool]
        if wanted:
            tools, wanted = fitter.fit_choice(wanted, tools, parsed)
        tools, wanted = fitter.rename(tools, wanted)
    writer = fitter.dialect
    written = writer.write_tools(tools)
    value = wanted and writer.write_choice(wanted, tools)
    body = writer.write_body(written, value, wanted.parallel if wanted else None) if written else {}
    return Conversion(tools=written, choice=value, body=body, losses=fitter.losses, renamed=fitter.renamed)


class _Fitter:
    """Changes canonical tools and choices no more than one target needs."""

    def __init__(self, name: str) -> None:
        self.name, self.target, self.dialect = name, target_named(name), dialect(name)
        self.losses: list[Finding] = []
        self.renamed: dict[str, str] = {}

    def lose(self, tool: Tool | None, rule: str, message: str) -> None:
        self.losses.append(Finding(tool.qualified_name if tool else None, rule, message))

    def fit(self, tool: Tool, origin: str | None) -> Tool | None:
        tool = with_owner(tool)
        if tool.type != "function" and not self.dialect.owns(tool):
            self.lose(tool, "provider", f"left out: it is defined by {tool.provider or 'another provider'}")
            return None
        if (tool.args or tool.provider_options) and REDACTED in dumps([tool.args, self.dialect.options(tool)]):
            self.lose(tool, "credential", f"a credential reads {REDACTED}: fill it in before sending")
        if tool.defer_loading is not None and not self.dialect.defers and tool.provider != self.dialect.provider:
            if tool.defer_loading:
                self.lose(tool, "defer-loading", f"{self.name} cannot defer loading: the tool is always visible")
            tool = replace(tool, defer_loading=None)
        if tool.provider_options and (dropped := self._foreign_options(tool)):
            self.lose(tool, "options", f"{self.name} has no place for {', '.join(dropped)}")
        if tool.type != "function":
            return tool
        if self.name == "bedrock" and tool.description == "":
            tool = replace(tool, description=None)
        return tool if origin == self.name else self._fit_function(tool, origin)

    def _foreign_options(self, tool: Tool) -> list[str]:
        return [
            f"{owner}'s {key}"
            for owner, options in (tool.provider_options or {}).items()
            if owner != self.dialect.provider
            for outer, fields in options.items()
            for key, value in (
                fields.items() if outer == "function" and isinstance(fields, dict) else [(outer, fields)]
            )
            if value is not None and key not in ("type", "namespace")  # spelling; namespaces are reported by `rename`
        ]

    def _fit_function(self, tool: Tool, origin: str | None) -> Tool:
        schema, strict, description = tool.input_schema, tool.strict, tool.description
        if strict is None and self.name == "openai-responses" and origin not in _KEEP_UNSET:
            strict = False
            schema = {} if schema is None else schema
        # A canonical document may have come from Responses, so there it stays unset.
        unset = strict is None and (origin, self.name) == ("canonical", "openai-responses")
        if unset and (fault := strict_fault(tool, self.target)):
            self.lose(tool, "strict", f"strict is unset, so Responses may turn it on and edit the schema: {fault}")
        if not schema and (self.target.needs_schema or (schema is not None and origin not in _KEEP_UNSET)):
            schema = {"type": "object", "properties": {}}
        elif schema and "type" not in schema and (self.target.needs_schema or origin not in _KEEP_UNSET):
            schema = {"type": "object", **schema}  # arguments are always an object, so this narrows nothing
        # A canonical document may have come from this very target, so its `strict` stands wherever there is one.
        foreign = origin != "canonical" or self.target.strict is None
        if strict and foreign and (fault := strict_fault(tool, self.target)):
            self.lose(tool, "strict", f"strict is off at {self.name}: {fault}")
            strict = False if self.name == "openai-responses" else None
        if self.target.needs_description:
            description = description or ""
        return replace(
            tool, input_schema=schema, strict=strict if self.target.strict else None, description=description
        )

    def fit_choice(
        self, choice: ToolChoice, tools: list[Tool], given: list[Tool]
    ) -> tuple[list[Tool], ToolChoice | None]:
        """What the target cannot say in its choice is said, where possible, by sending fewer tools."""
        target, name = self.target, self.name
        if not target.modes:
            if choice != ToolChoice(AUTO):
                self.lose(None, "choice", f"{name} has no tool choice")
            return tools, None
        if choice.native and self.dialect.provider not in choice.native:
            self.lose(
                None, "choice", f"{name} has no {dumps(*choice.native.values())}: it became {choice.mode.value!r}"
            )
            choice = replace(choice, native=None)
        if choice.parallel is not None and not target.parallel:
            if not choice.parallel:
                self.lose(None, "parallel", f"{name} cannot forbid parallel calls")
            choice = replace(choice, parallel=None)
        if choice.name or choice.allowed is not None:
            tools, choice = self._fit_names(choice, tools, given)
        if choice.mode is NONE and NONE not in target.modes:
            self.lose(None, "choice", f"{name} has no tool choice 'none': no tools are sent")
            return [], None
        if choice.mode not in target.modes:
            self.lose(None, "choice", f"{name} cannot require a call: the model may answer in text")
            choice = replace(choice, mode=AUTO)
        elif choice.mode not in (NONE, AUTO) and not tools:
            self.lose(None, "choice", "a call is required, but there are no tools")
        return tools, None if target.modes == (AUTO,) else choice

    def _fit_names(self, choice: ToolChoice, tools: list[Tool], given: list[Tool]) -> tuple[list[Tool], ToolChoice]:
        names = chosen_names(choice)
        wanted, known = set(names), {name for tool in given for name in _names(tool)}
        if given and (missing := [name for name in names if name not in known]):
            raise ToolError(f"the tool choice names {missing[0]!r}, which is not among the tools")
        chosen = [tool for tool in tools if not wanted.isdisjoint(_names(tool))]
        if not names or (given and not chosen):
            self.lose(None, "choice", f"{self.name} has none of the tools that the choice allows: no call is allowed")
            return tools, ToolChoice(NONE)
        if choice.mode in self.target.modes and (choice.name or self.target.subset):
            left = {name for tool in chosen for name in _names(tool)} if given else wanted
            return tools, replace(choice, allowed=choice.allowed and tuple(name for name in names if name in left))
        self.lose(None, "choice", f"{self.name} cannot name tools in this choice: only {', '.join(names)} is sent")
        return chosen, replace(choice, mode=REQUIRED if choice.name else choice.mode, name=None, allowed=None)

    def rename(self, tools: list[Tool], choice: ToolChoice | None) -> tuple[list[Tool], ToolChoice | None]:
        """Give refused names, and members of namespaces that the target lacks, names that no other tool has."""
        taken = Counter(tool.name for tool in tools)
        result, sent = [], dict[str, list[str]]()
        for tool in tools:
            flatten = tool.namespace and not self.target.namespaces
            clashes = flatten and taken[tool.name] > 1
            name = tool.name
            if clashes or (tool.type == "function" and not self.target.accepts(name)):
                name = self.renamed.get(tool.qualified_name) or self._free_name(tool, bool(clashes), taken)
                self.lose(tool, "name", f"renamed to {name}")
            if flatten:
                self.lose(tool, "namespace", f"{self.name} has no namespaces")
            if flatten or name != tool.name:
                self.renamed[tool.qualified_name] = name
            for old in _names(tool) if flatten or name != tool.name else (name,):
                sent.setdefault(old, []).append(name)
            result.append(replace(tool, name=name, namespace=None if flatten else tool.namespace))
        if choice and choice.name:
            if len(set(sent.get(choice.name, ()))) > 1:
                raise ToolError(f"the tool choice {choice.name!r} could mean any of {', '.join(sent[choice.name])}")
            choice = replace(choice, name=sent.get(choice.name, [choice.name])[0])
        if choice and choice.allowed:
            allowed = dict.fromkeys(new for old in choice.allowed for new in sent.get(old, [old]))
            choice = replace(choice, allowed=tuple(allowed))
        return result, choice

    def _free_name(self, tool: Tool, qualify: bool, taken: Counter[str]) -> str:
        target = self.target
        stem = re.sub(f"[^{target.name_characters}]", "_", f"{tool.namespace}__{tool.name}" if qualify else tool.name)
        name = stem = stem if target.accepts(stem[0]) else f"_{stem}"
        digest = tool.qualified_name
        while name in taken or len(name) > target.name_length or not name.strip("_"):
            digest = hashlib.sha256(digest.encode(errors="surrogatepass")).hexdigest()
            name = f"{stem[: target.name_length - 9]}_{digest[:8]}"
        taken[name] = 1
        return name


def _names(tool: Tool) -> set[str]:
    """What a choice may call this tool."""
    return {tool.name, tool.qualified_name, tool.namespace or tool.name}
