"""The benchmark's verdicts. No test here is timed."""

import importlib
import sys

import pytest

from support.data import ROOT

ROW = {"sdk": "openai", "mode": "sync", "workload": "128", "bare": 5000, "floor": 1000, "noise": 0}
ROW["p99"] = {"raindrop": 1000, "raindrop-provider": 5000, "openllmetry": 4000, "otel": 100}


@pytest.fixture
def report(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts" / "bench")
    yield importlib.import_module("report")
    for name in ("report", "environments", "products", "workloads"):
        del sys.modules[name]


def tables(report, **added):
    return report.tables({"calls": [ROW | added], "machine": {"about": "", "versions": {}}})


def test_each_way_is_judged_against_the_fastest_peer_that_records_tools(report):
    found = tables(report, raindrop=1200, otel=9000, openllmetry=2000, logfire="no tools", **{"raindrop-provider": 900})
    assert "| 1,200 (0.60) | 900 (0.45) | 2,000 | 1,000 | 0 | 1,000 / 5,000 / 4,000 |" in found["calls"]
    medians = "| 128 tools | 0.60 (0.60 to 0.60) **miss** | 0.25 | 0.45 (0.45 to 0.45) | 1.25 **miss** |"
    assert medians in found["summary"]


def test_a_cell_in_which_we_lose_the_tools_gives_no_ratio(report):
    found = tables(report, raindrop="no tools", otel=9000, **{"raindrop-provider": 900})
    assert "calls" not in found
    assert "| 5,000 | no tools | 9,000 |" in found["peers"]
