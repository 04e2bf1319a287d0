"""Write tools and a choice for a target, and account for everything that could not come along."""

import hashlib
import re
from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import replace

from raindrop.tools import repairing
from raindrop.tools.arguments import ArgumentMap
from raindrop.tools.choices import parse_choice
from raindrop.tools.dialects import dialect
from raindrop.tools.findings import Edit, Finding
from raindrop.tools.jsonio import Json, dumps
from raindrop.tools.model import REDACTED, Tool, ToolChoice, ToolError
from raindrop.tools.parsing import Parsed, parse
from raindrop.tools.rules import Rules
from raindrop.tools.targets import AUTO, NONE, REQUIRED, TARGETS, chosen_names, names_of, target_name, with_owner

# An unset `strict` means "off" everywhere but in Responses, where it means "on if the schema allows".
_KEEP_UNSET = ("openai-responses", "canonical")


class Conversion(msgspec.Struct, frozen=True, kw_only=True):
    tools: list[Json]  # the target's array
    choice: Any  # the target's value, or None
    body: Json  # the request fields that carry both; empty when there are no tools
    losses: list[Finding]
    renamed: dict[str, str]  # from a tool's qualified name to the name sent
    edits: list[Edit] = []  # what a repair did
    argument_maps: dict[str, ArgumentMap] = {}  # by qualified name, for the tools whose arguments a repair changed

    def original_name(self, sent: str) -> str:
        return next((name for name, new in self.renamed.items() if new == sent), sent)

    def original_arguments(self, sent_name: str, arguments: Any) -> Any:
        """The decoded arguments of a call that the model made, as the original tool takes them."""
        changes = self.argument_maps.get(self.original_name(sent_name))
        return changes.back(arguments) if changes else arguments

    def sent_arguments(self, original_name: str, arguments: Any) -> Any:
        """The reverse, for the calls in a conversation's history."""
        changes = self.argument_maps.get(original_name)
        return changes.forward(arguments) if changes else arguments


def convert(
    declarations: Any,
    to: str,
    choice: Any = None,
    *,
    source: str | None = None,
    repair: bool = False,
    model: str | None = None,
) -> Conversion:
    """Convert declarations and a choice, each in any shape. `source` names their dialect, if you know it.

    For `Tool` objects, `source` is the dialect that they were first read from. With `repair`, schemas are rewritten
    until `check` finds no error that an edit can mend. `model` settles the rules that depend on it.
    """
    to = target_name(to)
    parsed = parse(declarations, source)
    fitter = _Fitter(to, model or parsed.model_at(to), repair)
    wanted = parse_choice(choice, source) or parsed.choice
    tools: list[Tool] = parsed
    repaired: list[repairing.Repaired] = []
    if to != "canonical":
        tools = fitter.fit_all(parsed, source)
        if wanted:
            tools, wanted = fitter.fit_choice(wanted, tools, parsed)
        if repair:
            repaired = repairing.repair(tools, fitter.rules)
            tools = [each.tool for each in repaired]
        tools, wanted = fitter.rename(tools, wanted)
    writer = fitter.dialect
    written = writer.write_tools(tools)
    value = wanted and writer.write_choice(wanted, tools)
    return Conversion(
        tools=written,
        choice=value,
        body=writer.write_body(written, value, wanted.parallel if wanted else None) if written else {},
        losses=fitter.losses,
        renamed=fitter.renamed,
        edits=[edit for each in repaired for edit in each.edits],
        argument_maps={each.tool.qualified_name: each.arguments for each in repaired if each.arguments},
    )


class _Fitter:
    """Changes canonical tools and choices no more than one target needs."""

    def __init__(self, name: str, model: str | None, repair: bool) -> None:
        self.name, self.target, self.dialect = name, TARGETS[name], dialect(name)
        self.rules = Rules(name, model)
        self.will_repair = repair  # then a schema is fitted to strict mode later, and `strict` is left on
        self.losses: list[Finding] = []
        self.renamed: dict[str, str] = {}

    def lose(self, tool: Tool | None, rule: str, message: str) -> None:
        self.losses.append(Finding(tool.qualified_name if tool else None, rule, message))

    def fit_all(self, given: Parsed, source: str | None) -> list[Tool]:
        origins = {name: source or origin for name, origin in given.origins.items()}
        tools = [fitted for tool in given if (fitted := self._fit(tool, origins[tool.qualified_name]))]
        for index, reason in self.rules.past_strict_totals(tools, ("strict",)).items():
            if self._may_drop_strict(origins[tools[index].qualified_name]):
                self.lose(tools[index], "strict", f"strict is off at {self.name}: {reason}")
                tools[index] = replace(tools[index], strict=None)
        return tools

    def _may_drop_strict(self, origin: str) -> bool:
        """A canonical document may have come from this very target, so its `strict` stands wherever there is one."""
        return not self.target.strict or not (self.will_repair or origin in ("canonical", self.name))

    def _fit(self, tool: Tool, origin: str) -> Tool | None:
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
        found: list[str] = []
        for owner, options in (tool.provider_options or {}).items():
            if owner == self.dialect.provider:
                continue
            if isinstance(inner := options.get("function"), dict):  # Chat has fields both in and beside `function`
                options = options | {"function": None} | inner
            # `type` is only spelling, and namespaces are reported by `rename`.
            keys = (key for key, value in options.items() if value is not None and key not in ("type", "namespace"))
            found += (f"{owner}'s {key}" for key in keys)
        return found

    def _fit_function(self, tool: Tool, origin: str) -> Tool:
        schema, strict, description = tool.input_schema, tool.strict, tool.description
        if strict is None and self.name == "openai-responses" and origin not in _KEEP_UNSET:
            strict = False
            schema = {} if schema is None else schema
        # A canonical document may have come from Responses, so there it stays unset.
        unset = strict is None and (origin, self.name) == ("canonical", "openai-responses")
        if unset and (fault := self.rules.strict_fault(tool)):
            self.lose(tool, "strict", f"strict is unset, so Responses may turn it on and edit the schema: {fault}")
        if not schema and (self.target.needs_schema or (schema is not None and origin not in _KEEP_UNSET)):
            schema = {"type": "object", "properties": {}}
        elif schema and "type" not in schema and (self.target.needs_schema or origin not in _KEEP_UNSET):
            schema = {"type": "object", **schema}  # arguments are always an object, so this narrows nothing
        if strict and self._may_drop_strict(origin) and (fault := self.rules.strict_fault(tool)):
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
            if not choice.name:  # a forced tool that the target lacks is reported below
                self.lose(None, "choice", f"{name} has no {dumps(*choice.native.values())}: it became '{choice.mode}'")
            choice = replace(choice, native=None)
        if choice.parallel is not None and not target.parallel:
            if not choice.parallel:
                self.lose(None, "parallel", f"{name} cannot forbid parallel calls")
            choice = replace(choice, parallel=None)
        if choice.mode is None:
            return tools, None if choice.parallel is None else choice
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
        wanted = set(names)
        known = {name for tool in given for name in names_of(tool)}
        if given and (missing := [name for name in names if name not in known]):
            raise ToolError(f"the tool choice names {missing[0]!r}, which is not among the tools")
        chosen = [tool for tool in tools if not wanted.isdisjoint(names_of(tool))]
        if not names or (given and not chosen):
            self.lose(None, "choice", f"{self.name} has none of the tools that the choice allows: no call is allowed")
            return tools, ToolChoice(NONE)
        if choice.mode in self.target.modes and (choice.name or self.target.subset):
            left = {name for tool in chosen for name in names_of(tool)} if given else wanted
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
            for old in names_of(tool) if flatten or name != tool.name else (name,):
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
