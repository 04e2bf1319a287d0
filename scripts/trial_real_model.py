"""Two trials against a real model on this machine, on questions from the Berkeley Function Calling Leaderboard.

    python scripts/trial_real_model.py http://127.0.0.1:8080/v1 bfcl-multiple.jsonl STORE

Each line of the file has `messages`, `tools` and `expected_tool`. The first change should be harmless: it ends each
description with one more sentence. The second swaps the names of each question's two tools.
"""

import argparse
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from openai import OpenAI

import raindrop
from raindrop_playground import open_store, trials

TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}  # The file has Python's names.
SETTINGS: dict[str, Any] = {"temperature": 0.5, "max_tokens": 80}


def questions(file: Path) -> Iterator[dict[str, Any]]:
    """The shortest first. Each has two tools, whose names no earlier one has, so that one change can serve for all."""
    seen: set[str] = set()
    for line in sorted(file.read_text("utf-8").splitlines(), key=len):
        case = json.loads(re.sub(r'"type": "(\w+)"', lambda found: f'"type": "{TYPES.get(found[1], found[1])}"', line))
        for tool in case["tools"]:
            tool["name"] = tool["name"].replace(".", "_")
        names = {tool["name"] for tool in case["tools"]}
        if len(names) == 2 and seen.isdisjoint(names):
            seen |= names
            yield case


def record(cases: list[dict[str, Any]], url: str, model: str) -> None:
    client, right = OpenAI(base_url=url, api_key="none"), 0
    for case in cases:
        tools: Any = [{"type": "function", "function": tool} for tool in case["tools"]]
        answer = client.chat.completions.create(model=model, messages=case["messages"], tools=tools, **SETTINGS)
        called = [call.function.name for call in answer.choices[0].message.tool_calls or () if call.type == "function"]
        right += set(called) == {case["expected_tool"].replace(".", "_")}
    raindrop.flush()
    print(f"Recorded {len(cases)} calls, of which {right} chose the labelled tool.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("file", type=Path)
    parser.add_argument("store", type=Path, help="calls are recorded only if it does not exist yet")
    parser.add_argument("--model", default="local")
    parser.add_argument("--calls", type=int, default=30)
    options = parser.parse_args()

    cases = list(islice(questions(options.file), options.calls))
    if not options.store.exists():
        raindrop.init(store=options.store)
        record(cases, options.url, options.model)
    pairs = [[tool["name"] for tool in case["tools"]] for case in cases]
    tools = [tool for case in cases for tool in case["tools"]]
    reworded = [tool | {"description": f"{tool['description']} It returns JSON."} for tool in tools]
    swapped = dict(pairs) | {second: first for first, second in pairs}
    for title, edit in (("A harmless edit", {"edit": reworded}), ("Names swapped", {"rename": swapped})):
        result = trials.run(trials.Change(**edit, base_url=options.url), open_store(options.store), concurrency=1)
        print(f"\n{title}, in {result.seconds:.0f} s\n{result}", flush=True)


if __name__ == "__main__":
    main()
