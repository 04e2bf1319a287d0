"""What a call's record proves about a tool."""

import functools
from collections.abc import Container
from contextlib import suppress

from raindrop.tools.jsonio import Json, loads
from raindrop.tools.model import Tool, ToolList
from raindrop_playground.store.engine import Offer

VERDICTS = {
    "called": "called",
    "not_called": "offered, not called",
    "barred": "offered, but barred or deferred",
    "not_offered": "not offered",
    "catalog_only": "only in a catalog or an override",
    "unknown": "unknown",
}
CALLED = "called", ""


class Situation:
    """An offer with its list."""

    def __init__(self, offer: Offer, tools: ToolList | None) -> None:
        self.offer, self.tools = offer, tools
        self.names = tools.names if tools else None
        self.capture = (offer.capture or ("catalog" if offer.source else "mirrored")) if tools else None
        self.captured = self.capture in ("exact", "carried", "mirrored") and not offer.source

    @property
    def unknown(self) -> str | None:
        """Why there is no list."""
        if self.tools:
            return None
        if self.offer.digest:
            return "truncated"
        return self.offer.unknown or ("withheld" if self.offer.withheld in ("tools", "all") else "not_recorded")

    @functools.cached_property
    def choice(self) -> Json | None:
        with suppress(ValueError, RecursionError):
            if isinstance(choice := loads(self.offer.choice or "null"), dict):
                return choice
        return None

    @functools.cached_property
    def by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools.tools} if self.tools else {}

    def judge(self, name: str, called: Container[str] = ()) -> tuple[str, str]:
        """The verdict, and the reason for it if there is more to say."""
        if name in called:
            return CALLED
        if self.tools is None:
            return "unknown", f"the list is unknown ({self.unknown})"
        tool = self.by_name.get(name)
        if not self.captured:
            what = "an override" if self.capture == "override" else f"the catalog {self.offer.source or ''}".strip()
            return ("catalog_only", f"in {what}") if tool else ("unknown", f"not in {what}, which proves nothing")
        if tool is None:
            if self.capture == "mirrored":  # others drop provider-defined tools, and lose some to attribute limits
                return "unknown", "not in a mirrored list, which may be incomplete"
            if any(_may_hold(toolset, name) for toolset in self._toolsets):
                return "unknown", "a remote toolset may hold it"
            return "not_offered", "" if self.tools.tools else "no tools were offered"
        if self._bar(tool) and all(bars := [self._bar(each) for each in self.tools.tools if each.name == name]):
            return "barred", str(bars[0])  # and so is each of that name in another namespace
        return "not_called", "" if self.offer.answered else "the call failed or was cut short"

    @functools.cached_property
    def _toolsets(self) -> list[Tool]:
        tools = self.tools.tools if self.tools else ()
        return [tool for tool in tools if tool.id and ("mcp" in tool.id or "toolset" in tool.id)]

    def _bar(self, tool: Tool) -> str | None:
        choice, spellings = self.choice or {}, (tool.name, tool.qualified_name, tool.id or tool.name)
        if choice.get("type") == "none":
            return "the tool choice was none"
        if choice.get("type") == "tool":
            return None if choice.get("toolName") in spellings else f"the tool choice forced {choice.get('toolName')}"
        if isinstance(allowed := choice.get("allowed"), list) and not any(each in allowed for each in spellings):
            return "the tool choice allowed only others"
        return "deferred until the model searches for it" if tool.defer_loading else None


def _may_hold(toolset: Tool, name: str) -> bool:
    allowed = toolset.args.get("allowed_tools") if isinstance(toolset.args, dict) else None
    allowed = allowed.get("tool_names") if isinstance(allowed, dict) else allowed
    return not (allowed and isinstance(allowed, list) and all(type(each) is str for each in allowed)) or name in allowed
