"""A change: edits that are stated once, and applied to each recorded call's own request."""

import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from raindrop.formats.writers.history import CALL, RESULT, edit_parts
from raindrop.records.record import SpanRecord
from raindrop.tools import Tool, ToolError, parse
from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json, dumps
from raindrop_playground.replay.bodies import Composer
from raindrop_playground.replay.drafts import Draft
from raindrop_playground.replay.losses import listed
from raindrop_playground.replay.preparing import Forced, Prepared, prepare_from
from raindrop_playground.replay.recordings import Recordings
from raindrop_playground.replay.source import Source
from raindrop_playground.replay.targets import ReplayError, get_provider, resolve


@dataclass(frozen=True)
class _Declared:
    """A tool with the declaration that it came in, whose shape says how to convert it."""

    tool: Tool
    declaration: Any
    shape: str

    @classmethod
    def each(cls, declarations: Sequence[Any]) -> "list[_Declared]":
        found = []
        for declaration in declarations:
            tools = parse([declaration])
            for tool in tools:
                shape = tools.origins[tool.qualified_name]
                if shape == "mcp" and tool.provider_options:
                    # No client sends a model these fields, such as annotations, so leaving them out is no loss.
                    found.append(cls.written(replace(tool, provider_options=None), shape))
                else:
                    found.append(cls(tool, declaration, shape) if len(tools) == 1 else cls.written(tool, shape))
        return found

    @classmethod
    def written(cls, tool: Tool, shape: str) -> "_Declared":
        return cls(tool, dialect(shape).write_tools([tool])[0], shape)

    def is_among(self, names: Collection[str]) -> bool:
        return self.tool.name in names or self.tool.qualified_name in names


@dataclass(frozen=True, kw_only=True)
class Arms:
    """One call's request without the change and with it."""

    unchanged: Prepared
    changed: Prepared
    old_names: Mapping[str, str]  # of the tools that the change renames in this call

    @property
    def refusals(self) -> list[str]:
        return list(dict.fromkeys(self.changed.refusals + self.unchanged.refusals))

    def decision(self, called: Collection[str]) -> frozenset[str]:
        """The tools that a run of the changed request called, under their recorded names."""
        return frozenset(self.old_names.get(name, name) for name in called)


@dataclass(frozen=True, kw_only=True, eq=False)
class Change:
    """Declarations may be in any shape. Every field names a tool as it was recorded, and renaming comes last."""

    tools: Sequence[Any] | None = None  # replaces the whole list
    edit: Sequence[Any] = ()  # each replaces the tool of its name, in its place; one with no schema amends it
    add: Sequence[Any] = ()  # each is appended, in the calls that have no tool of its name
    without: Collection[str] = ()
    only_called: bool = False  # leaves out the tools that the call's agent never called
    rename: Mapping[str, str] = field(default_factory=dict)
    choice: str | None = None  # auto, none, required, a tool's name, or JSON
    system: str | None = None
    model: str | None = None
    provider: str | None = None
    parameters: Json = field(default_factory=dict)  # in a draft's words, such as `max_tokens`; None removes one
    extra_body: Json = field(default_factory=dict)
    repair: bool = False

    base_url: str | None = None  # with `key_env`, it serves both arms unless there is a `provider`
    key_env: str | None = None
    allow_side_effects: bool = False

    def __post_init__(self) -> None:
        for name in ("tools", "edit", "add", "without"):
            if isinstance(getattr(self, name), str | Mapping):
                raise ReplayError(f"`{name}` takes a list, even of one.")
        if self.provider:
            get_provider(self.provider)
        try:
            _ = self._tools, self._edits, self._additions
        except ToolError as error:
            raise ReplayError(f"The tools cannot be read: {error}") from None

    def describe(self) -> list[str]:
        """Each edit in a few words, which hold no credential. It is empty if there is no edit."""
        edits = {
            "tools": self._tools is not None and (listed(each.tool.name for each in self._tools) or "none"),
            "edit": listed(self._edits),
            "add": listed(each.tool.name for each in self._additions),
            "without": listed(self.without),
            "rename": listed(f"{old} to {new}" for old, new in self.rename.items()),
            "choice": self.choice,
            "provider": self.provider,
            "model": self.model,
            "set": listed([*self.parameters, *self.extra_body]),
        }
        flags = {"only called tools": self.only_called, "system prompt": self.system is not None, "repair": self.repair}
        return [f"{name} {what}" for name, what in edits.items() if what] + [name for name in flags if flags[name]]

    @property
    def named_tools(self) -> set[str]:
        """The tools that it edits, leaves out or renames."""
        return {*self._edits, *self.without, *self.rename}

    @property
    def only_tools(self) -> set[str]:
        """Some names, if the change can touch only the calls that had a tool of one of them."""
        if dataclasses.replace(self, edit=(), without=(), rename={}).describe():
            return set()
        names = self.named_tools
        return names | {name.rpartition(".")[2] for name in names}  # A name may start with its namespace.

    def prepare(self, call: SpanRecord, recordings: Recordings) -> Prepared:
        """The changed request. Raises `ReplayError` if the change cannot be applied."""
        source = Source(call)
        return self._prepare(source, self._apply(source, recordings), recordings, Forced())

    def arms(self, call: SpanRecord, recordings: Recordings, *, even_if_same: bool = False) -> Arms | None:
        """Both requests, or None if the change makes no difference. Raises `ReplayError` if it cannot be applied.

        What an edit forces on the changed request, such as dropping signed thinking, is done to both.
        """
        source = Source(call)
        draft = self._apply(source, recordings)
        try:
            if not (even_if_same or Composer(draft, source, get_provider(draft.provider), recordings).edited):
                return None
        except ToolError as error:
            raise ReplayError(f"The tools cannot be sent: {error}.") from None
        changed = self._prepare(source, draft, recordings, Forced())
        draft = source.draft()
        draft.allow_side_effects = self.allow_side_effects
        if not self.provider:
            draft.base_url, draft.key_env = self.base_url, self.key_env
        forced = changed.forced if changed.provider == source.provider else Forced()
        old_names = {new: tool.name for tool in self._before_renaming(source) if (new := self._new_name(tool))}
        return Arms(unchanged=self._prepare(source, draft, recordings, forced), changed=changed, old_names=old_names)

    def misses(self, call: SpanRecord) -> Iterator[tuple[str, str]]:
        """The field and the tool of each edit that finds nothing to do in this call."""
        tools = self._before_renaming(Source(call), with_additions=False)
        offered = {name for tool in tools for name in (tool.name, tool.qualified_name)}
        added = {each.tool.name for each in self._additions}
        renamed = {new for old, new in self.rename.items() if old in offered}
        yield from (("edit", name) for name in self._edits if name not in offered | renamed)
        yield from (("add", name) for name in sorted(added & offered))
        yield from (("without", name) for name in self.without if name not in offered | added)
        yield from (("rename", name) for name in self.rename if name not in offered | added)

    def _prepare(self, source: Source, draft: Draft, recordings: Recordings, forced: Forced) -> Prepared:
        prepared = prepare_from(source, draft, recordings, forced=forced, find_target=self._find_target)
        if prepared.moved and self.provider != draft.provider:
            # The prompt may have been meant for a private server alone.
            prepared.refusals.append(f"Give --base-url, or --provider {draft.provider} to send it there all the same.")
        return prepared

    @functools.cached_property
    def _find_target(self) -> Any:
        """All calls share a target, and with it the cloud credentials that are slow to find."""
        return functools.cache(resolve)

    @functools.cached_property
    def _tools(self) -> list[_Declared] | None:
        return None if self.tools is None else _Declared.each(self.tools)

    @functools.cached_property
    def _edits(self) -> dict[str, _Declared]:
        return {each.tool.qualified_name: each for each in _Declared.each(self.edit)}

    @functools.cached_property
    def _additions(self) -> list[_Declared]:
        return _Declared.each(self.add)

    def _before_renaming(self, source: Source, *, with_additions: bool = True) -> list[Tool]:
        tools = source.tools or [] if self._tools is None else [each.tool for each in self._tools]
        return tools + [each.tool for each in self._additions if with_additions]

    def _apply(self, source: Source, recordings: Recordings) -> Draft:
        draft = source.draft()
        draft.provider, draft.model = self.provider or draft.provider, self.model or draft.model
        draft.base_url, draft.key_env, draft.extra_body = self.base_url, self.key_env, self.extra_body
        draft.repair, draft.allow_side_effects = self.repair, self.allow_side_effects
        parameters = draft.parameters | self.parameters
        draft.parameters = {name: value for name, value in parameters.items() if value is not None}
        if self.system is not None:
            _set_system(draft, self.system)
        if self.choice:
            draft.choice = _choice(self.choice, draft.choice, {tool.name for tool in self._before_renaming(source)})
        if self._tools is not None or self.edit or self.add or self.without or self.only_called or self.rename:
            self._set_tools(draft, self._listed(source, draft, recordings))
        return draft

    def _listed(self, source: Source, draft: Draft, recordings: Recordings) -> list[_Declared]:
        """The new list, before any renaming."""
        if self._tools is not None:
            tools = self._tools
        elif source.tools is None or draft.tools is None:
            raise ReplayError("The tools of this call are unknown, so only the whole list can be replaced.")
        else:
            tools = [_Declared(*pair, "canonical") for pair in zip(source.tools, draft.tools, strict=True)]
        offered = {name for each in tools for name in (each.tool.name, each.tool.qualified_name)}
        tools = [self._edited(each) for each in tools]
        if self.only_called:
            # The calls of a provider's own tool, such as a toolset, may go by other names.
            called = recordings.ever_called(source.record)
            tools = [each for each in tools if each.tool.type != "function" or each.is_among(called)]
        tools += [each for each in self._additions if each.tool.qualified_name not in offered]
        return [each for each in tools if not each.is_among(self.without)]

    def _edited(self, old: _Declared) -> _Declared:
        """A file may name a renamed tool in either way. The tool keeps its namespace, and stays deferred."""
        tool, renamed = old.tool, self._new_name(old.tool)
        names = (tool.qualified_name, tool.name, None if renamed in self.rename else renamed)
        if (new := next((self._edits[name] for name in names if name in self._edits), None)) is None:
            return old
        deferred = tool.defer_loading if new.tool.defer_loading is None else new.tool.defer_loading
        placed = replace(new.tool, name=tool.name, namespace=tool.namespace, defer_loading=deferred)
        if placed.type == "function" and placed.input_schema is None:
            # Whoever writes only a name and a description wants new wording, and not a tool without parameters.
            stated = {"description": placed.description, "strict": placed.strict, "defer_loading": deferred}
            placed = replace(tool, **{name: value for name, value in stated.items() if value is not None})
        if dumps(placed) == dumps(tool):
            return old
        return new if placed == new.tool else _Declared.written(placed, "canonical")

    def _new_name(self, tool: Tool) -> str | None:
        return self.rename.get(tool.qualified_name) or self.rename.get(tool.name)

    def _set_tools(self, draft: Draft, tools: list[_Declared]) -> None:
        """Renames tools in the list, the choice and the history."""
        draft.tools, names = [], {}
        for each in tools:
            if new := self._new_name(each.tool):
                names[each.tool.name] = names[each.tool.qualified_name] = new
                each = _Declared.written(replace(each.tool, name=new), each.shape)
            draft.tools.append(each.declaration)
        if not names:
            return

        def rename(part: Json) -> Json:
            name = ".".join(filter(None, (part.get("namespace"), part.get("name"))))
            return part | {"name": names[name]} if part["type"] in (CALL, RESULT) and name in names else part

        draft.messages = edit_parts(draft.messages, rename)
        if isinstance(choice := draft.choice, dict):
            if choice.get("toolName") in names:
                choice["toolName"] = names[choice["toolName"]]
            if allowed := choice.get("allowed"):
                left = {name for each in tools for name in (each.tool.name, each.tool.namespace)}
                choice["allowed"] = [names.get(name, name) for name in allowed if name in left]


def _set_system(draft: Draft, text: str) -> None:
    """The prompt stays where the call had it: in its own field, or in the messages that open the conversation."""
    parts = [{"type": "text", "content": text}] if text else []
    opening = len(list(takewhile(lambda message: message["role"] == "system", draft.messages)))
    if draft.system or not opening:
        draft.system = parts
    else:
        draft.messages[:opening] = [{"role": "system", "parts": parts}] if parts else []


def _choice(given: str, recorded: Json | None, tools: Collection[str]) -> Any:
    if given.startswith("{"):
        return given
    is_mode = given in ("auto", "none", "required") or (given == "any" and given not in tools)
    kept = {key: value for key, value in (recorded or {}).items() if key == "parallel"}
    return kept | ({"type": given} if is_mode else {"type": "tool", "toolName": given})
