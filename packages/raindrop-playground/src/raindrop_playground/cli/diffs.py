"""The difference between two lists of tools, for people."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from raindrop.tools.jsonio import dumps
from raindrop_playground.cli.common import safe, say

if TYPE_CHECKING:
    from raindrop.tools.comparison import Diff

_WIDTH = 70  # characters of one value
_LEAD = 20  # characters that are shown before the first difference


def print_diff(diff: "Diff", full: bool = False) -> None:
    for line in _describe(diff, full):
        say(safe(line))


def _describe(diff: "Diff", full: bool) -> Iterator[str]:
    yield from (f"+ {name}" for name in diff.added)
    yield from (f"- {name}" for name in diff.removed)
    for tool in diff.changed:
        yield f"~ {tool.name}"
        for change in tool.changes:
            sides = {"added": [change.after], "removed": [change.before], "changed": [change.before, change.after]}
            values = sides[change.kind]
            yield f"    {change.kind} {change.path}: {' -> '.join(map(dumps, values) if full else _excerpts(values))}"
    yield from (f"> {name} moved" for name in diff.reordered)
    counts = ", ".join(f"{len(getattr(diff, kind))} {kind}" for kind in ("added", "removed", "changed", "reordered"))
    yield counts + (f"; MCP metadata differs in {len(diff.metadata)} (see --json)" if diff.metadata else "")


def _excerpts(values: list[Any]) -> list[str]:
    """Long values are cut around the place where they begin to differ."""
    texts = [dumps(value) for value in values]
    same = 0
    if len(texts) == 2:
        differing = (index for index, (old, new) in enumerate(zip(*texts, strict=False)) if old != new)
        same = next(differing, min(map(len, texts)))
    start = same - _LEAD if same > _WIDTH - _LEAD else 0
    end = start + _WIDTH
    return [("..." if start else "") + text[start:end] + ("..." if len(text) > end else "") for text in texts]
