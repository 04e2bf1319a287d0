"""The attributes that say which tools a model was offered, once overrides and privacy have had their say."""

import enum

import msgspec

from raindrop.records import attributes as names
from raindrop.records.privacy import Privacy
from raindrop.tools.jsonio import Json
from raindrop.tools.model import Offered, ToolChoice, ToolList, Unknown


class Rank(enum.IntEnum):
    """Where an override was given. All but `SCOPE` describe one agent's own calls, and stop at its tools."""

    SCOPE = 0
    FACTORY = 1
    WRAP = 2
    CALL = 3


class Override(msgspec.Struct, frozen=True):
    """A tool list that the user states, to be recorded in place of the captured one."""

    tools: Offered
    rank: Rank
    source: str | None = None


def describe_tools(
    offered: Offered,
    capture: str,
    source: str | None,
    choice: ToolChoice | None,
    override: Override | None,
    privacy: Privacy,
) -> tuple[Json, ToolList | None]:
    """The list for `ai.prompt.tools`, if one may be recorded, and the attributes that go beside it."""
    attributes: Json = {}
    if not privacy.tools:
        return attributes, None
    if override:
        offered = override.tools
        capture = "override"
        source = override.source
    if choice and (not override or _names_nothing_outside(choice, offered)):
        attributes[names.TOOL_CHOICE] = choice.to_json()
    if privacy.scrubs and isinstance(offered, ToolList):
        original = offered
        offered = privacy.tool_list(offered)
        if offered != original:
            attributes[names.EDITED] = True
    if isinstance(offered, Unknown):
        attributes[names.TOOLS_UNKNOWN] = offered.reason
        return attributes, None
    attributes[names.TOOLS_CAPTURE] = capture
    attributes[names.TOOLS_DIGEST] = offered.digest
    if source:
        attributes[names.TOOLS_SOURCE] = source
    return attributes, offered


def _names_nothing_outside(choice: ToolChoice, tools: Offered) -> bool:
    """Whether a choice names nothing outside `tools`. If it did, it would show part of the list that they replace."""
    named = set(choice.allowed or ())
    if choice.name:
        named.add(choice.name)
    return named <= set(tools.names if isinstance(tools, ToolList) else ())
