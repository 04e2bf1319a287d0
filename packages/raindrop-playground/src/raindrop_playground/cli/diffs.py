"""Print the difference between two lists of tools."""

from typing import TYPE_CHECKING

from raindrop_playground.cli.common import safe, say

if TYPE_CHECKING:
    from raindrop.tools.comparison import Diff


def print_diff(diff: "Diff", full: bool = False) -> None:
    # Most calls that are shown have no change, and need not wait for this import.
    from raindrop.tools.describing import describe

    say("\n".join(map(safe, describe(diff, full))))
