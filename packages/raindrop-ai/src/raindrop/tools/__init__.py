"""Tools and tool choices in any provider's shape: parse, convert, check, repair and compare them."""

import importlib
from typing import TYPE_CHECKING, Any

from raindrop.tools.model import REDACTED, ChoiceMode, Tool, ToolChoice, ToolError

if TYPE_CHECKING:
    from raindrop.tools.checking import check
    from raindrop.tools.choices import parse_choice
    from raindrop.tools.comparison import Diff, diff
    from raindrop.tools.conversion import Conversion, convert
    from raindrop.tools.files import load
    from raindrop.tools.findings import Edit, Finding
    from raindrop.tools.parsing import parse
    from raindrop.tools.targets import TARGETS

__all__ = [
    "REDACTED",
    "TARGETS",
    "ChoiceMode",
    "Conversion",
    "Diff",
    "Edit",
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

# Capture imports this package and needs almost none of these, so each module loads when one of its names is first used.
_MODULES = {
    "TARGETS": "targets",
    "Conversion": "conversion",
    "Diff": "comparison",
    "Edit": "findings",
    "Finding": "findings",
    "check": "checking",
    "convert": "conversion",
    "diff": "comparison",
    "load": "files",
    "parse": "parsing",
    "parse_choice": "choices",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
        return globals().setdefault(name, getattr(module, name))
