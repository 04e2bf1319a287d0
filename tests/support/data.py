"""The public test data, which lives beside the checkout. Tests that need it skip without it."""

import base64
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public test data is not in ../shared/data")


def catalog_names():
    return sorted(path.stem for path in DATA.glob("catalogs/*.json"))


def catalog(name):
    return json.loads((DATA / "catalogs" / f"{name}.json").read_bytes())["tools"]


def exchanges(*files):
    """The recorded exchanges, each with its `id` (`file:line`), `file` and the response as `payload` bytes."""
    found = []
    for path in sorted(DATA.glob("exchanges/*.jsonl")):
        if not files or path.stem in files:
            for number, line in enumerate(path.read_bytes().splitlines(), 1):
                row = json.loads(line)
                payload = (
                    base64.b64decode(row["response_base64"]) if "response_base64" in row else row["response"].encode()
                )
                found.append({**row, "id": f"{path.stem}:{number}", "file": path.stem, "payload": payload})
    return found
