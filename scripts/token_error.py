"""The error of the token estimate, against the input tokens that providers reported for recorded requests.

python scripts/token_error.py
"""

import json
import re
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from raindrop.formats import get_format
from raindrop_playground.store.estimates import BYTES_PER_TOKEN, estimate_list
from support.data import DATA

FAMILIES = {"claude": "Claude", "gpt": "OpenAI", "gemini": "Gemini"}


@dataclass
class Sample:
    family: str
    setting: tuple  # Requests with the same setting get the same hidden preamble.
    estimate: int  # for the tools
    reported: float  # less an estimate for the text


def samples():
    for line in (DATA / "token-counts.jsonl").read_text().splitlines():
        row = json.loads(line)
        request, model = get_format(row["format"]).read_request(json.dumps(row["request"]).encode()), row["model"]
        parts = [*request.system, *(part for message in request.messages for part in message["parts"])]
        text = sum(len(part.get("content", "").encode()) for part in parts) / BYTES_PER_TOKEN
        family = next((name for word, name in FAMILIES.items() if word in model), "others")
        is_forced = family == "Claude" and bool(request.choice) and request.choice.mode in ("required", "tool")
        setting = row["format"], re.sub(r"-\d{4}.*", "", model), is_forced
        yield Sample(family, setting, estimate_list(request.tools, model), row["input_tokens"] - text)


def errors(family):
    """For each request, the error as a share of the estimate, given the preamble that the others like it suggest."""
    for sample in family:
        others = [it.reported - it.estimate for it in family if it.setting == sample.setting and it is not sample]
        if others:
            yield abs(sample.reported - statistics.median(others) - sample.estimate) / sample.estimate


def main():
    families = defaultdict(list)
    for sample in samples():
        families[sample.family].append(sample)
    print("| Models | Requests | Left out, median tokens | Compared | Median error | 90th percentile |")
    for name, family in families.items():
        left_out, found = statistics.median(it.reported - it.estimate for it in family), sorted(errors(family))
        figures = f"{len(found)} | {statistics.median(found):.0%} | {found[len(found) * 9 // 10]:.0%}"
        print(f"| {name} | {len(family)} | {left_out:.0f} | {figures} |")


if __name__ == "__main__":
    main()
