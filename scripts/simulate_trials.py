"""How often a trial fails a change, by how many calls the change really breaks: python scripts/simulate_trials.py

Of 100 calls, 25 make their recorded decision with a chance between 0.3 and 0.9, with or without the change. The rest
always do, but the change drops some of those to 0.05. The trial's own code picks the requests and gives the verdict.
"""

import argparse
import random
from collections.abc import Callable
from statistics import NormalDist, mean
from typing import NamedTuple

from raindrop_playground.trials import method
from raindrop_playground.trials.evidence import Evidence
from raindrop_playground.trials.results import Answer, Stage
from raindrop_playground.trials.verdicts import conclude

CALLS, NOISY, BROKEN_CHANCE = 100, 25, 0.05
UNPAIRED_RUNS = 5


class Call(NamedTuple):
    """Its chance of making the recorded decision, in each arm."""

    unchanged: float
    changed: float


class Outcome(NamedTuple):
    failed: bool
    requests: int
    found: int = 0  # broken calls that it named
    blamed: int = 0  # other calls that it named


def draw(rng: random.Random, broken: int) -> list[Call]:
    noisy = [Call(chance := rng.uniform(0.3, 0.9), chance) for _ in range(NOISY)]
    calls = noisy + [Call(1, BROKEN_CHANCE)] * broken + [Call(1, 1)] * (CALLS - NOISY - broken)
    rng.shuffle(calls)
    return calls


def trial(rng: random.Random, calls: list[Call]) -> Outcome:
    truth = {Evidence(Answer(called=["right"])): call for call in calls}

    def send(stage: Stage, requests: list[method.Request]) -> None:
        for evidence, arm in requests:
            right = rng.random() < getattr(truth[evidence], arm)
            evidence.runs[arm].append(Answer(stage=stage, called=["right" if right else "wrong"]))

    method.conduct(list(truth), send)
    judgement = method.judge(list(truth))
    named = [truth[evidence] for evidence, finding in judgement.findings.items() if finding.harmed]
    found = sum(call.changed < call.unchanged for call in named)
    requests = sum(len(runs) for evidence in truth for runs in evidence.runs.values())
    return Outcome(conclude(list(truth), judgement).verdict == "fail", requests, found, len(named) - found)


def any_flip(rng: random.Random, calls: list[Call]) -> Outcome:
    """Send each changed call once, and fail if one departs."""
    return Outcome(any(rng.random() >= call.changed for call in calls), len(calls))


def unpaired(rng: random.Random, calls: list[Call]) -> Outcome:
    """Run every call five times in each arm, and compare the two rates with a one-sided z-test."""
    before, after = (
        mean(rng.random() < chance for chance in arm for _ in range(UNPAIRED_RUNS)) for arm in zip(*calls, strict=True)
    )
    runs, pooled = UNPAIRED_RUNS * len(calls), (before + after) / 2
    error = (2 * pooled * (1 - pooled) / runs) ** 0.5
    return Outcome(before - after > NormalDist().inv_cdf(1 - method.ALPHA) * error, 2 * runs)


def cell(way: Callable[[random.Random, list[Call]], Outcome], broken: int, trials: int, seed: int = 0) -> list[Outcome]:
    rng = random.Random(f"{seed} {broken}")
    return [way(rng, draw(rng, broken)) for _ in range(trials)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=500, help="for each cell")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print("| Broken | Trial fails | Requests | Broken calls named | Others named | Any flip | Unpaired |")
    print("|--:" * 7 + "|")
    for broken in (0, 1, 2, 3, 5, 10):
        ours, *others = (cell(way, broken, options.trials, options.seed) for way in (trial, any_flip, unpaired))
        failed, requests, found, blamed = map(mean, zip(*ours, strict=True))
        row = [broken, f"{failed:.1%}", f"{requests:.0f}", f"{found / broken:.0%}" if broken else "", f"{blamed:.2f}"]
        row += [f"{mean(outcome.failed for outcome in outcomes):.0%}" for outcomes in others]
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
