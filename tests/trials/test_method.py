"""What a trial sends and concludes, given a script for each arm."""

import runpy
from itertools import combinations, cycle, product
from statistics import mean

import pytest

from raindrop_playground.trials import method
from raindrop_playground.trials.evidence import Evidence
from raindrop_playground.trials.results import Answer
from raindrop_playground.trials.statistics import Table, chance_of_drop, could_miss
from raindrop_playground.trials.verdicts import conclude
from support.data import ROOT

SPECIAL = {
    "-": {},
    "!": {"error": "500"},
    "x": {"error": "400", "refused": True},
    "?": {"called": ["a"], "invalid": True},
}


def answer(letter, stage=None):
    return Answer(stage=stage, **SPECIAL.get(letter, {"called": [letter]}))


def tried(*scripts, budget=10**6):
    """Each script is the recorded answer, those of each arm, which repeat, and perhaps an expectation."""
    calls = {}
    for script in scripts:
        recorded, unchanged, changed, *expected = script.split()
        evidence = Evidence(answer(recorded), answer(expected[0]).called if expected else None)
        calls[evidence] = {"unchanged": cycle(unchanged), "changed": cycle(changed)}
    sent = []

    def send(stage, requests):
        for evidence, arm in requests[: budget - len(sent)]:
            sent.append(arm)
            evidence.runs[arm].append(answer(next(calls[evidence][arm]), stage))

    method.conduct(list(calls), send)
    judgement = method.judge(list(calls))
    results = [finding and finding.result for finding in map(judgement.findings.get, calls)]
    return conclude(list(calls), judgement).verdict, results, len(sent)


@pytest.mark.parametrize(
    ("script", "verdict", "result", "requests"),
    [
        ("a a a", "pass", "same", 1),
        ("a a b", "fail", "changed", 9),
        ("a a -", "fail", "changed", 9),
        ("- - a", "fail", "changed", 9),
        ("a a ?", "fail", "changed", 9),
        ("? ? ?", "pass", "same", 1),
        ("? ? a", "pass", "same", 1),
        ("a a baaaa", "pass", "noisy", 9),
        ("a ab ba", "pass", "noisy", 9),
        ("a b b", "pass", "noisy", 9),
        ("a b c", "fail", "changed", 25),
        ("a a bbbbaaaaaaaaa", "pass", "noisy", 25),
        ("a a bbbba", "fail", "changed", 25),
        ("a a a a", "pass", "same", 1),
        ("a a b a", "fail", "broken", 9),
        ("b b a a", "pass", "fixed", 8),
        ("b b - -", "pass", "fixed", 8),
        ("? ? a a", "pass", "fixed", 8),
        ("x x a a", "pass", "fixed", 8),
        ("b b c a", "pass", "unfixed", 8),
        ("b a a a", "pass", "noisy", 8),
        ("b a b a", "fail", "broken", 24),
        ("a a x", "fail", "failed", 5),
        ("b b x a", "fail", "failed", 8),
        ("a x x", "inconclusive", "failed", 5),
        ("a a xaaaaaaa", "pass", "noisy", 13),
        ("a a !", "inconclusive", "failed", 1),
        ("a ! b", "inconclusive", "failed", 9),
    ],
)
def test_one_call(script, verdict, result, requests):
    assert tried(script) == (verdict, [result], requests)


def test_fixes_never_cancel_a_break():
    assert tried("a a b a", *["b b a a"] * 20)[:2] == ("fail", ["broken"] + ["fixed"] * 20)


def test_one_broken_call_is_found_among_noisy_ones():
    assert tried("a a b", *["a ab ba"] * 20)[:2] == ("fail", ["changed"] + ["noisy"] * 20)


def test_a_harm_that_is_spread_thinly_fails_and_names_calls():
    assert tried(*["a a ba"] * 5)[:2] == ("fail", ["changed"] * 5)


@pytest.mark.parametrize(
    ("odd", "verdict"), [(["a a !"], "pass"), (["a a !"] * 2, "inconclusive"), (["a ! b"], "inconclusive")]
)
def test_a_few_errors_are_borne_unless_they_hide_a_departure(odd, verdict):
    assert tried(*odd, *["a a a"] * 19)[0] == verdict


def test_a_trial_that_is_cut_short_at_any_point_never_passes():
    scripts = ["a a a", "a ab ba", "b b a a", "a a xaaaaaaa", "a a bbbbaaaaaaaaa"]
    verdict, _, requests = tried(*scripts)
    assert verdict == "pass"
    assert {tried(*scripts, budget=budget)[0] for budget in range(requests)} == {"inconclusive"}


def test_no_calls_is_inconclusive():
    assert tried() == ("inconclusive", [], 0)


@pytest.mark.parametrize("tables", [[(4, 4, 0, 4)], [(3, 4, 1, 4), (2, 3, 2, 4), (0, 4, 0, 4)], [(1, 4, 3, 4)] * 2, []])
def test_the_chance_is_that_of_dealing_the_runs_out_in_every_way(tables):
    deals = []
    for before, before_runs, after, after_runs in tables:
        runs = [1] * (before + after) + [0] * (before_runs + after_runs - before - after)
        deals.append([sum(hand) for hand in combinations(runs, after_runs)])
    observed = sum(table[2] for table in tables)
    expected = mean(sum(deal) <= observed for deal in product(*deals))
    assert chance_of_drop(Table(*table) for table in tables) == pytest.approx(expected)


def test_more_calls_could_miss_less():
    assert [round(could_miss(calls), 3) for calls in (0, 1, 100, 1000)] == [1, 1, 0.037, 0.004]


def test_the_simulation_meets_its_targets():
    script = runpy.run_path(str(ROOT / "scripts" / "simulate_trials.py"))
    cells = {broken: script["cell"](script["trial"], broken, 100) for broken in (0, 3, 5)}
    failed = {broken: mean(each.failed for each in outcomes) for broken, outcomes in cells.items()}
    assert failed[0] <= 0.05 and failed[3] >= 0.6 and failed[5] >= 0.9
    assert mean(each.requests for each in cells[5]) <= 250
