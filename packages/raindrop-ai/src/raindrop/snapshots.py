"""A list of tools against its copy in a file, for tests. `raindrop.testing` publishes it."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from raindrop.tools.comparison import diff
from raindrop.tools.describing import describe
from raindrop.tools.jsonio import dumps, encodable, loads
from raindrop.tools.model import Tool

UPDATE_VARIABLE = "RAINDROP_UPDATE_SNAPSHOTS"

_HOW_TO_UPDATE = f"pytest --raindrop-update, or {UPDATE_VARIABLE}=1"


def compare(tools: Sequence[Tool], path: Path, update: bool) -> None:
    """Raise `AssertionError` unless the file holds these tools; with `update`, make it hold them."""
    __tracebackhide__ = True  # pytest then shows the test's own line.
    if update or os.environ.get(UPDATE_VARIABLE, "").lower() in ("1", "true", "yes", "on"):
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(loads(dumps(tools)), indent=2, ensure_ascii=False)
        path.write_text(encodable(text) + "\n", encoding="utf-8", newline="\n")
        return
    # A missing file fails, or a snapshot that was never committed would pass in CI for ever.
    if not path.exists():
        raise AssertionError(f"there is no snapshot at {path}. Write it with: {_HOW_TO_UPDATE}")
    try:
        saved = msgspec.convert(json.loads(path.read_bytes()), list[Tool])
    except ValueError as error:
        raise AssertionError(f"{path} is no snapshot of tools ({error}). Rewrite it with: {_HOW_TO_UPDATE}") from None
    if changes := diff(saved, list(tools)):
        lines = [f"the tools differ from {path}:", *describe(changes, full=True), f"Accept with: {_HOW_TO_UPDATE}"]
        raise AssertionError("\n".join(lines))
