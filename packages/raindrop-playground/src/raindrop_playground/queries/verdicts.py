"""What a call's record proves about a tool."""

import functools
from collections.abc import Container
from contextlib import suppress

from raindrop.tools.jsonio import Json, loads
from raindrop.tools.model import Tool, ToolList
from raindrop_playground.store.answers import UNRECORDED
from raindrop_playground.store.engine import Offer

VERDICTS = {
    "called": "called",
    "not_called": "offered, not called",
    "barred": "offered, but barred or deferred",
    "not_offered": "not offered",
    "catalog_only": "only in a catalog or an override",
    "unknown": "unknown",
}
NEVER_OFFERED = "it was never offered"
ENDINGS = {
    "token_limit": "the answer was cut off by the token limit",
    "content_filter": "the answer was stopped by a content filter or a refusal",
    "malformed_call": "the model made a malformed call",
    UNRECORDED: "the answer was not recorded",
}
AS_TEXT = "the answer holds a call to it written as text"


class Situation:
    """What a call's record says of its tools: its offer, with the list that the offer's digest stands for."""

    def __init__(self, offer: Offer, tools: ToolList | None) -> None:
        self.offer, self.tools = offer, tools
        self.capture = (offer.capture or ("catalog" if offer.source else "mirrored")) if tools else None
        # A captured list is the request's own. A catalog or an override only says what the model may have had.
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
    def names(self) -> list[str] | None:
        return self.tools.names if self.tools else None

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
            return "called", self._why_called(name)
        if self.tools is None:
            return "unknown", f"the list is unknown ({self.unknown})"
        tool = self.by_name.get(name)
        if not self.captured:
            what = "an override" if self.capture == "override" else f"the catalog {self.offer.source or ''}".strip()
            return ("catalog_only", f"in {what}") if tool else ("unknown", f"not in {what}, which proves nothing")
        if tool is None:
            if self.capture == "mirrored":  # Others drop hosted tools, and lose some to attribute limits.
                return "unknown", "not in a mirrored list, which may be incomplete"
            if any(_may_hold(toolset, name) for toolset in self._toolsets):
                return "unknown", "a remote toolset may hold it"
            return "not_offered", "" if self.tools.tools else "no tools were offered"
        # The name is barred only if the tools of that name in other namespaces are too.
        if self._bar(tool) and all(bars := [self._bar(each) for each in self.tools.tools if each.name == name]):
            return "barred", str(bars[0])
        if self.offer.ending == UNRECORDED:
            return "unknown", f"it was offered, but {ENDINGS[UNRECORDED]}"
        if self.offer.ending:
            return "not_called", ENDINGS[self.offer.ending]
        if self.offer.written in (tool.name, tool.qualified_name):
            return "not_called", AS_TEXT
        return "not_called", "" if self.offer.answered else "the call failed or was cut short"

    def lacks(self, name: str) -> bool:
        """Whether the model provably did not have a tool of this name."""
        return name not in self.by_name and self.judge(name)[0] == "not_offered"

    def proves(self, name: str) -> bool:
        """Whether the record proves that the request held a tool of this name, or that it did not."""
        return (self.captured and name in self.by_name) or self.lacks(name)

    def _why_called(self, name: str) -> str:
        # A tool that the provider runs may answer under another name than its own.
        if self.lacks(name) and not any(tool.id for tool in self.by_name.values()):
            return NEVER_OFFERED
        return ENDINGS.get(self.offer.ending or "", "")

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
    if allowed and isinstance(allowed, list) and all(isinstance(each, str) for each in allowed):
        return name in allowed
    return True
