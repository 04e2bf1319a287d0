"""Compare two texts word by word."""

import difflib
import re
from typing import Literal

import msgspec

_MAX_WORDS = 5_000  # matching takes quadratic time, so a longer stretch of differences is shown as replaced whole


class Run(msgspec.Struct, frozen=True):
    kind: Literal["same", "removed", "added"]
    text: str


def compare_words(before: str, after: str) -> list[Run]:
    """The runs that are not added join to `before`, and those that are not removed to `after`."""
    old, new = (re.findall(r"\s*+(?:\w+|\S|$)", text) for text in (before, after))
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    runs = [Run("same", "".join(old[:head]))]
    ending = Run("same", "".join(old[len(old) - tail :]))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > _MAX_WORDS:
        old, new = ["".join(old)], ["".join(new)]
    for action, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        was, now = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        runs += [Run("same", was)] if action == "equal" else [Run("removed", was), Run("added", now)]
    return [run for run in (*runs, ending) if run.text]


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (index for index, (was, now) in enumerate(zip(old, new, strict=False)) if was != now)
    return next(differing, min(len(old), len(new)))
