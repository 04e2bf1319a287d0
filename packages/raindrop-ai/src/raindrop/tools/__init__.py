"""Tools and tool choices in any provider's shape: parse, convert, check and compare them."""

import importlib
from typing import TYPE_CHECKING, Any

from raindrop.tools.model import REDACTED, ChoiceMode, Tool, ToolChoice, ToolError

if TYPE_CHECKING:
    from raindrop.tools.comparison import Diff, diff
    from raindrop.tools.conversion import Conversion, convert
    from raindrop.tools.files import load
    from raindrop.tools.parsing import parse, parse_choice
    from raindrop.tools.rules import TARGETS, Finding, check

__all__ = [
    "REDACTED",
    "TARGETS",
    "ChoiceMode",
    "Conversion",
    "Diff",
    "Finding",
    "Tool",
    "ToolChoice",
    "ToolError",
    "check",
    "convert",
    "diff",
    "load",
    "parse",
    "parse_choice",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Capture imports this package, and needs the first of these modules at most."""
        for module in ("parsing", "files", "comparison", "rules", "conversion") if name in __all__ else ():
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
