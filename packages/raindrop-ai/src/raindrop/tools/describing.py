"""The difference between two lists of tools, as lines for people."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

from raindrop.tools.comparison import Change, Changed, Diff
from raindrop.tools.jsonio import dumps

_WIDTH = 70  # characters of one value
_LEAD = 20  # characters that are shown before the first difference
_MARKS = {"same": ("", ""), "removed": ("[-", "-]"), "added": ("{+", "+}")}  # as `git diff --word-diff` has them


def describe(diff: Diff, full: bool = False) -> Iterator[str]:
    """With `full`, nothing is cut short, and changed text is shown word by word."""
    yield from (f"+ {name}" for name in diff.added)
    yield from (f"- {name}" for name in diff.removed)
    shown = {tool.name: list(tool.changes) for tool in diff.changed}
    folded = 0
    for tool in diff.metadata:
        # A server's new release often adds such fields to every tool, which would bury the changes that a model reads.
        changes = [change for change in tool.changes if full or change.impact == "breaking"]
        folded += len(changes) < len(tool.changes)
        if changes:
            shown.setdefault(tool.name, []).extend(changes)
    for name, changes in shown.items():
        yield from describe_tool(Changed(name, changes), full)
    yield from (f"> {move.name} moved from place {move.before + 1} to {move.after + 1}" for move in diff.moves)
    summary = [_counts({kind: getattr(diff, kind) for kind in ("added", "removed", "changed", "reordered")})]
    if folded:
        summary.append(f"MCP metadata differs in {folded} (see --full)")
    if diff.key_order:
        summary.append(f"only the order of keys differs in {len(diff.key_order)}")
    yield "; ".join(summary)
    if diff:
        yield f"tools by their gravest change: {_counts(diff.classes)}"


def describe_tool(tool: Changed, full: bool = False) -> Iterator[str]:
    yield f"~ {tool.name}"
    for change in tool.changes:
        yield f"    {change.impact:<8}  {change.kind} {change.path}: {_values(change, full)}"


def _counts(groups: Mapping[Any, Sized]) -> str:
    return ", ".join(f"{len(members)} {label}" for label, members in groups.items())


def _values(change: Change, full: bool) -> str:
    if full and change.words and change.impact == "wording":
        return "".join(run.text.join(_MARKS[run.kind]) for run in change.words)
    sides = {"added": [change.after], "removed": [change.before], "changed": [change.before, change.after]}
    values = sides[change.kind]
    return " -> ".join(map(dumps, values) if full else _excerpts(values))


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
