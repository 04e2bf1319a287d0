"""The difference between two lists of tools, for people."""

__lazy_modules__ = ["raindrop.tools.comparison", "raindrop.tools.describing"]  # Most calls shown have no change.

from raindrop.tools.comparison import Diff
from raindrop.tools.describing import describe
from raindrop_playground.text.terminal import safe, say


def print_diff(diff: "Diff", full: bool = False) -> None:
    say("\n".join(map(safe, describe(diff, full))))
