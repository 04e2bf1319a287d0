"""From an edit of one call in the playground to a change that can be tried on the calls like it."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from raindrop.tools import Tool, ToolError, parse, parse_choice
from raindrop.tools.jsonio import dumps
from raindrop_playground.queries import Filter, Store
from raindrop_playground.replay import Change, Draft, ReplayError
from raindrop_playground.replay.source import Source
from raindrop_playground.trials.planning import LIMIT, Plan, plan


def plan_similar(
    store: Store,
    draft: Draft,
    filter: Filter | None = None,
    limit: int = LIMIT,
    renamed: Mapping[str, str] | None = None,
) -> Plan:
    """Without a filter, calls are similar if they have the source's agent, service, provider and model.

    `renamed` is from tools' old names to their new ones. It is needed for a tool that was reworded too.
    """
    if not draft.source:
        raise ReplayError("This draft was not made from a recorded call, so no calls are like it.")
    draft.check()
    call = store.call(draft.source)
    change, notes = _change(Source(store.record(draft.source)), draft, renamed or {})
    if not change.describe():
        raise ReplayError(" ".join(["There is no edit to try on other calls.", *notes]))
    similar = Filter(agent=call.agent, service=call.service, provider=call.provider, model=call.model)
    found = plan(change, store, filter or similar, limit, first=[call])
    found.estimate.notes[:0] = notes
    return found


def _change(source: Source, draft: Draft, renamed: Mapping[str, str]) -> tuple[Change, list[str]]:
    """Leave to act on the world was given for one call, so it is not passed on."""
    was, notes = source.draft(), list[str]()
    try:
        fields = _tool_edits(source.tools, draft.tools, renamed, notes)
        before, choice = parse_choice(was.choice), parse_choice(draft.choice)
    except ToolError as error:
        raise ReplayError(f"The tools cannot be read: {error}") from None
    if before and before.name in fields.get("rename", ()):
        before = replace(before, name=fields["rename"][before.name])
    if choice != before:
        old_names = {new: old for old, new in fields.get("rename", {}).items()}
        fields["choice"] = replace(choice, name=old_names.get(choice.name, choice.name)).to_json() if choice else "auto"
    (old_system, old_turns), (system, turns) = _prompt(was), _prompt(draft)
    if system != old_system:
        fields["system"] = system
    if turns != old_turns:
        notes.append("Edits to the conversation belong to this call alone, and are not tried.")
    parameters = dict.fromkeys(was.parameters) | draft.parameters
    change = Change(
        **fields,
        provider=None if draft.provider == was.provider else draft.provider,
        model=None if draft.model == was.model else draft.model,
        parameters={name: value for name, value in parameters.items() if value != was.parameters.get(name)},
        extra_body=draft.extra_body,
        repair=draft.repair,
        base_url=draft.base_url,
        key_env=draft.key_env,
    )
    return change, notes


def _tool_edits(
    recorded: list[Tool] | None, declarations: Sequence[Any] | None, renamed: Mapping[str, str], notes: list[str]
) -> dict[str, Any]:
    if declarations is None or recorded is None:
        return {"tools": declarations}
    old = {tool.qualified_name: tool for tool in recorded}
    tools = list(parse(declarations))
    # A declaration's own shape says how to convert it, but one that holds several tools cannot stand for each.
    sources = declarations if len(declarations) == len(tools) else tools
    names = {tool.name for tool in tools}
    rename = {name: new for name, new in renamed.items() if name in old and new in names and new != old[name].name}
    rename = rename or _evident_renames(old, tools)
    old_names = {new: name for name, new in rename.items()}

    edit, add, kept = [], [], []
    for tool, declaration in zip(tools, sources, strict=True):
        name = old_names.get(tool.name) or (None if tool.qualified_name in rename else tool.qualified_name)
        if name not in old:
            add.append(declaration)
            continue
        kept.append(name)
        if dumps(as_it_was_named := replace(tool, name=old[name].name)) != dumps(old[name]):
            edit.append(as_it_was_named if name in rename else declaration)
    if kept != [name for name in old if name in kept]:
        notes.append("The order of the tools is not tried: each call keeps its own.")
    return {"edit": edit, "add": add, "without": [name for name in old if name not in kept], "rename": rename}


def _evident_renames(old: Mapping[str, Tool], tools: list[Tool]) -> dict[str, str]:
    """A tool that is gone, and a new one that differs from it in name alone."""
    left = {tool.qualified_name for tool in tools}
    new = {dumps(replace(tool, name="")): tool.name for tool in tools if tool.qualified_name not in old}
    twins = ((name, new.pop(dumps(replace(tool, name="")), None)) for name, tool in old.items() if name not in left)
    return {name: twin for name, twin in twins if twin}


def _prompt(draft: Draft) -> tuple[str, list[Any]]:
    """The system prompt's text, wherever the call had it, and the other messages."""
    opening = next((i for i, each in enumerate(draft.messages) if each["role"] != "system"), len(draft.messages))
    parts = draft.system + [part for message in draft.messages[:opening] for part in message["parts"]]
    return "\n\n".join(part["content"] for part in parts if part["type"] == "text"), draft.messages[opening:]
