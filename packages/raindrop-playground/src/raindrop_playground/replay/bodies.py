"""From a draft to a request body: the recorded one with the edits applied where possible, or else a new one."""

import functools
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from raindrop.formats import get_format
from raindrop.formats.model import Message
from raindrop.formats.writers.base import Prompt
from raindrop.formats.writers.history import CALL, RESULT, edit_parts, link, results_first, unpaired
from raindrop.providers import Api, owner
from raindrop.tools import Finding, ToolError, convert, parse, parse_choice
from raindrop.tools.conversion import Conversion
from raindrop.tools.dialects import dialect
from raindrop.tools.jsonio import Json, dumps
from raindrop.tools.model import REDACTED, Tool, ToolList
from raindrop.tools.parsing import Parsed
from raindrop_playground.replay import lists, losses
from raindrop_playground.replay.drafts import Draft
from raindrop_playground.replay.patching import (
    freeze,
    merge_fields,
    patch_history,
    same_in_order,
    spelling,
)
from raindrop_playground.replay.recordings import Recordings
from raindrop_playground.replay.source import Source
from raindrop_playground.replay.targets import ReplayError, writer_for


class Composer:
    """Makes one body. Afterwards its fields say what happened on the way."""

    def __init__(self, draft: Draft, source: Source | None, provider: Api, recordings: Recordings) -> None:
        self.recordings, self.draft, self.source, self.provider = recordings, draft, source, provider
        self.foreign = source is not None and owner(source.provider) != owner(provider)
        self.model = _model_name(draft.model, provider) if self.foreign else draft.model
        self.writer = writer_for(provider)(self.model, reasoning_key=provider.reasoning_key)
        self.dialect = dialect(provider.dialect)
        self.format = provider.format
        self.warnings: list[str] = []
        self.faults: list[str] = []
        self.conversion: Conversion | None = None  # of the tools, if they had to be written
        self.is_chat = True  # false for the bodies of InvokeModel and Ollama's generate, which no writer knows
        self.patched = False  # the body is the recorded one, perhaps with edits

        self.choice = parse_choice(draft.choice)
        self.tools_edited = self.choice_edited = self.prompt_edited = True
        if source:
            self.tools_edited = self._tools_differ(source)
            self.choice_edited = self.choice != (source.choice and msgspec.structs.replace(source.choice, native=None))
            self.choice = self.choice if self.choice_edited else source.choice
            prompts = [(each.system, each.messages, each.parameters) for each in (source, draft)]
            self.prompt_edited = prompts[0] != prompts[1]

    @property
    def edited(self) -> bool:
        """Whether the request differs from its source's, other than in its address."""
        source, draft = self.source, self.draft
        elsewhere = source is None or (self.provider, draft.model) != (source.provider, source.model)
        return elsewhere or self.tools_edited or self.choice_edited or self.prompt_edited or bool(draft.extra_body)

    @functools.cached_property
    def tools(self) -> Parsed | None:
        return None if self.draft.tools is None else lists.parse(self.draft.tools)

    def _tools_differ(self, source: Source) -> bool:
        if self._needs_repair(_at(source.body or {}, self.writer.tools_path)):
            return True
        recorded = msgspec.to_builtins(source.tools)
        if same_in_order(recorded, self.draft.tools):
            return False
        # The same tools may have come back in another shape.
        return self.tools is None or not same_in_order(recorded, msgspec.to_builtins([*self.tools]))

    def declares_all(self, body: Json, tools: list[Tool]) -> bool:
        """Whether the body's own list has all these tools, with none declared in the history or held by the server."""
        return len(lists.read(_at(body, self.writer.tools_path), self.provider.dialect)) == len(tools)

    def _needs_repair(self, entries: Any) -> bool:
        if not (self.draft.repair and entries):
            return False
        return any(each.severity == "error" for each in lists.check(entries, self.provider.dialect, self.model))

    def compose(self, *, rebuild: bool = False) -> Json:
        """`rebuild` writes a new body even though the recorded one would do."""
        source = self.source
        body = self._patch(source, source.body) if source and source.body is not None and not rebuild else None
        self.patched = body is not None
        if body is None:
            self.writer.losses.clear()
            body = self._rebuild()
        if self.is_chat:
            body = self._with_credentials(body)
        if self.format == "openai-responses" and body.get("background"):
            body = {key: value for key, value in body.items() if key != "background"}
            self.warnings.append("This call ran in the background. Its replay does not, so that it has an answer.")
        extra = self.draft.extra_body
        return {key: value for key, value in (body | extra).items() if key not in extra or value is not None}

    def _patch(self, source: Source, recorded: Json) -> Json | None:
        """None if the edit cannot be expressed in the recorded body."""
        body = dict(recorded)
        if "model" in body and self.model != source.model:
            body["model"] = self.model
        edited = self.tools_edited or self.choice_edited or self.prompt_edited
        if source.format == "bedrock-invoke" or source.path.endswith("/api/generate"):
            if edited or self.foreign:
                self.warnings.append("Only the model of this kind of call can be edited, so it is rebuilt as a chat.")
                return None
            self.format, self.is_chat = str(source.format), False
            return body
        if source.format != self.provider.format or (source.held and self.foreign):
            return None
        calls = (part for message in source.messages for part in message["parts"] if part["type"] == CALL)
        if self.foreign and self.writer.valid_id and not all(call.get("id") for call in calls):
            return None  # some servers do without ids, and this one needs them
        if self.foreign and "model" not in body and self.format in ("anthropic", "openai-chat"):  # it was in the URL
            body = {"model": self.model} | {key: body[key] for key in body if key != "anthropic_version"}
        if self.tools_edited or self.choice_edited or self.provider.dialect != source.provider.dialect:
            if (with_tools := self._patch_tools(source, body)) is None:
                return None
            body = with_tools
        self.faults = unpaired(self.draft.messages, held=bool(source.held))
        calls_change = self.conversion and (self.conversion.renamed or self.conversion.edits)
        return self._patch_prompt(source, body) if self.prompt_edited or calls_change or self.foreign else body

    def _patch_tools(self, source: Source, body: Json) -> Json | None:
        path, was = self.writer.tools_path, source.choice
        entries, conversion = _at(body, path), self._convert()
        declared, wanted = (lists.read(each, self.provider.dialect) for each in (entries, conversion.tools))
        chosen = (self.dialect.write_choice(was, declared), was.parallel) if was else (None, None)
        before = self.dialect.write_body([], *chosen)
        body = merge_fields(body, _put(before, path, []), _put(conversion.body, path, []) if wanted else {})
        goal, recorded = lists.documents(wanted), lists.documents(source.tools or ())
        outside = recorded - lists.documents(declared)  # declared in the history or other fields, or held by the server
        if outside and goal == recorded and "functions" not in body:
            return body
        if source.held == "thread":
            return None

        def offering(body: Json, tools: list[Json]) -> Json:
            patched = lists.patch(entries, tools, self.provider.dialect)
            if self._needs_repair(patched):  # the fault is in how a tool was spelled, which its draft does not show
                patched = tools
            return _put(body, path, patched) if tools else merge_fields(body, _put({}, path, []), {})

        def attempts() -> Iterator[Json]:
            """Leave the tools from outside where they are, or else declare them afresh."""
            if "functions" not in body:
                kept = _as_declared(wanted, declared, outside) if outside else wanted
                yield offering(body, self.dialect.write_tools(kept))
            elsewhere = ("functions", "function_call", "web_search_options")
            cleared = {key: value for key, value in body.items() if key not in elsewhere}
            yield self.writer.settle(offering(conversion.body | cleared, conversion.tools))

        for attempt in attempts():  # one counts only if it reads back right
            offered = get_format(self.format).read_request(dumps(attempt).encode()).tools
            held = outside if source.held else frozenset()
            if isinstance(offered, ToolList) and lists.documents(offered.tools) | held == goal:
                return attempt
        return None

    def _patch_prompt(self, source: Source, body: Json) -> Json | None:
        writer, key = self.writer, self.writer.history_key
        before = Prompt(model="", system=source.system, messages=source.messages, parameters=source.parameters)
        after = self._prompt(self.draft.system, self.draft.messages, remap=self.foreign)
        before = replace(before, messages=link(before.messages, writer.valid_id, remap=False))
        inline = writer.system_key and before.messages and before.messages[0]["role"] == "system"
        (old_system, old), (system, new) = (
            (p.system, p.messages) if inline else writer.split(p) for p in (before, after)
        )

        head = replace(writer, joins=not isinstance(body.get("system"), list))
        fields = [replace(head, losses={}).write(replace(before, system=old_system, messages=[]))]
        fields.append(head.write(replace(after, model="", system=system, messages=[])))
        body = merge_fields(body, *fields)
        if old == new:
            return body
        entries = body.get(key) or []
        entries = [{"role": "user", "content": entries}] if isinstance(entries, str) else entries
        entries = [entries] if isinstance(entries, dict) else entries
        sizes = [sum(len(message["parts"]) for message in source.read({key: [entry]})[-1]) for entry in entries]
        history = patch_history(entries, sizes, old, new, writer)
        if isinstance(body.get(key), str) and history and [entry.get("role") for entry in history] == ["user"]:
            return body | {key: history[0]["content"] if isinstance(history[0]["content"], str) else history}
        return None if history is None else body | {key: history}

    def _rebuild(self) -> Json:
        source, system, messages = self.source, self.draft.system, self.draft.messages
        if source and source.format in ("openai-realtime", "gemini-live"):
            if self.model == source.model:
                raise ReplayError(f"This call is a turn of a live session with {self.model}. Name a model for text.")
            self.writer.lose("The session's earlier turns, and its audio, are left out.")
        if source and source.held:
            if earlier := source.earlier_turns(self.recordings):
                system, messages = system or earlier[0], earlier[1] + messages
                self.warnings.append("The server held this call's history; it is rebuilt from the calls before it.")
            else:
                self.writer.lose(
                    f"What the server held for this call ({source.held}) is not in the store, and is left out."
                )
        if source and not source.messages and not messages:
            raise ReplayError("The messages of this call were not recorded.")
        self.faults = unpaired(messages)
        conversion = self._convert()
        prompt = self._prompt(
            system, results_first(messages), remap=True, earlier=len(messages) - len(self.draft.messages)
        )
        body = self.writer.write(replace(prompt, tools=conversion.body))
        if source and source.body:
            others = losses.other_fields(source, source.body)
            if source.format == self.format and not self.foreign:
                body = merge_fields(others, {}, body)
                self.writer.lose(
                    "This edit needs a new history, which lacks any changes of tools that the old one made."
                )
            elif others:
                self.writer.lose(
                    f"These fields of the recorded request are left out: {', '.join(losses.field_names(others))}."
                )
            for loss in losses.marks_left_out(source.body):
                self.writer.lose(loss)
        elif source:
            self.warnings.append("No body was recorded, so the request is rebuilt from the span's messages and tools.")
        return self.writer.settle(body)

    def _convert(self) -> Conversion:
        source, tools, choice = self.source, self.tools, self.choice
        if tools is None:
            raise ReplayError("The tools of this call are unknown. Give it a list, which may be empty.")
        origins = dict(tools.origins)
        if source:
            # A canonical document does not say where it was read. MCP stands for a dialect with no habits of its own.
            origin = source.provider.dialect if source.format == source.provider.format else "mcp"
            names = (tool.qualified_name for tool in source.tools or ())
            origins |= {name: origin for name in names if origins.get(name) == "canonical"}
        if choice and choice.allowed and not self.choice_edited:
            left = {name for tool in tools for name in (tool.name, tool.namespace)}
            choice = msgspec.structs.replace(choice, allowed=tuple(name for name in choice.allowed if name in left))
        if choice and choice.name and not tools:
            raise ToolError(f"the tool choice names {choice.name!r}, which is not among the tools")
        conversion = lists.convert(
            self.draft.tools, origins, self.provider.dialect, choice, self.draft.repair, self.model
        )
        self.conversion = conversion
        # A missing credential is refused later, unless the user has filled it in.
        lines = losses.grouped(loss for loss in conversion.losses if loss.rule not in ("credential", "name"))
        if renamed := [f"{loss.tool} {loss.message}" for loss in conversion.losses if loss.rule == "name"]:
            lines.append(f"{losses.listed(renamed)} [name]")
        repairs = (Finding(edit.tool, edit.rule, f"repaired: {edit.message}") for edit in conversion.edits)
        for line in lines + losses.grouped(repairs):
            self.writer.lose(line)
        return conversion

    def _prompt(self, system: list[Json], messages: list[Message], *, remap: bool, earlier: int = 0) -> Prompt:
        source = self.source
        theirs = [*messages[:earlier], *source.messages] if source and self.foreign else []
        bound = {freeze(part) for message in theirs for part in message["parts"] if "state" in part}
        conversion = self.conversion
        names = (conversion.renamed if conversion else {}) | self._names_only_in_history(messages)

        def edit(part: Json) -> Json:
            if "state" in part and freeze(part) in bound:
                part = {key: value for key, value in part.items() if key != "state"}
            name = f"{part['namespace']}.{part.get('name')}" if part.get("namespace") else part.get("name")
            if part["type"] == CALL and conversion and conversion.edits and "arguments" in part:
                part = part | {"arguments": conversion.sent_arguments(str(name), part["arguments"])}
            if part["type"] in (CALL, RESULT) and name in names:
                part = {key: value for key, value in part.items() if key != "namespace"} | {"name": names[name]}
            return part

        linked = link(edit_parts(messages, edit), self.writer.valid_id, remap=remap)
        return Prompt(model=self.model, system=system, messages=linked, parameters=self.draft.parameters)

    def _names_only_in_history(self, messages: list[Message]) -> dict[str, str]:
        """A tool that is no longer offered may still have been called, under a name that the target refuses."""
        called = {part["name"] for message in messages for part in message["parts"] if part["type"] == CALL}
        gone = sorted(filter(None, called - {tool.name for tool in self.tools or ()}))
        if not (self.foreign and gone):
            return {}
        return convert([{"name": name} for name in gone], self.provider.dialect).renamed

    def _with_credentials(self, body: Json) -> Json:
        """Reading a declaration redacts it. A credential that the user wrote into one is put back here."""
        entries = _at(body, self.writer.tools_path)
        if not isinstance(entries, list) or REDACTED not in dumps(entries):
            return body
        for given in self.draft.tools or ():
            with suppress(ToolError):
                if isinstance(given, dict) and REDACTED in dumps(tools := [*parse([given])]):
                    fields = given.get("args", given)
                    entries = [_filled(e, fields) if self.dialect.read_tools([e]) == tools else e for e in entries]
        return _put(body, self.writer.tools_path, entries)


def _model_name(name: str, provider: Api) -> str:
    """Vertex AI puts "@" before the date in a Claude model's name, where Anthropic puts "-"."""
    mark = {"anthropic": "-", "vertex-anthropic": "@"}.get(provider.name)
    return re.sub(r"^(claude-.+)[-@](\d{8})$", rf"\1{mark}\2", name) if mark else name


def _as_declared(wanted: list[Tool], declared: list[Tool], outside: Collection[str]) -> list[Tool]:
    """Less the tools from outside the list. A deferred one that the history has loaded stays declared as it was."""
    loaded = {msgspec.structs.replace(tool, defer_loading=False).to_json(): tool for tool in declared}
    return list(filter(None, (loaded.get(tool.to_json()) if tool.to_json() in outside else tool for tool in wanted)))


def _filled(redacted: Any, given: Any) -> Any:
    if isinstance(redacted, dict) and isinstance(given, dict):
        return {key: _filled(value, given.get(spelling(key, given))) for key, value in redacted.items()}
    if isinstance(redacted, list) and isinstance(given, list) and len(redacted) == len(given):
        return [_filled(each, value) for each, value in zip(redacted, given, strict=False)]
    return given if isinstance(redacted, str) and REDACTED in redacted and isinstance(given, str) else redacted


def _at(body: Json, path: tuple[str, ...]) -> Any:
    return _at(body.get(path[0]) or {}, path[1:]) if path[1:] else body.get(path[0])


def _put(body: Json, path: tuple[str, ...], value: Any) -> Json:
    return body | {path[0]: _put(body.get(path[0]) or {}, path[1:], value) if path[1:] else value}
