"""Dollars in the reading commands, and `raindrop cache`."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from raindrop.records import attributes as names
from raindrop_playground import open_store
from raindrop_playground.cli.app import app
from support.stores import call, function

REFUND, FIND = (function(name, description="x" * 4600) for name in ("refund", "find"))
USAGE = {
    names.REQUEST_MODEL: "gpt-5",
    names.INPUT_TOKENS: 4096,
    names.OUTPUT_TOKENS: 0,
    "gen_ai.usage.cache_read.input_tokens": 0,
}


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (store := open_store()).write(
        [
            call([REFUND, FIND], ["find"], at=1, trace=1, span_id=0xA << 60, attributes=USAGE),
            call([FIND, REFUND], at=2, trace=1, span_id=0xB << 60, attributes=USAGE),
            call([FIND], at=3, trace=1, attributes={names.REQUEST_MODEL: "house-blend"}),
        ]
    )
    return store


def raindrop(*args, status=0):
    result = CliRunner().invoke(app, args, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_calls_show_and_trace_give_dollars():
    assert [each["cost_usd"] for each in json.loads(raindrop("calls", "--json").stdout)] == [0.00512, 0.00512, None]
    assert [line.split()[4] for line in raindrop("calls").stdout.splitlines()[1:]] == ["$0.0051", "$0.0051", "-"]
    assert "  cost          $0.0051\n" in raindrop("show", "a").stdout
    assert "3 calls, $0.010 (leaving out 1 call without a price or usage)" in raindrop("trace").stdout


def test_tools_ends_with_those_never_called_and_the_trial_that_drops_them():
    result = raindrop("tools", "--since", "2025-12-01 10:00")
    assert result.stdout.splitlines()[-2:] == [
        "That is about $0.0050 of the $0.010 that the calls cost (leaving out 1 call without a price or usage).",
        "1 tool was never called, and cost about $0.0025: refund",
    ]
    assert "No price is known for house-blend" in result.stderr
    assert result.stderr.endswith("raindrop trial --only-called --since='2025-12-01 10:00'\n")


def test_cache_says_what_to_do_and_is_a_check():
    result = raindrop("cache")
    assert result.stdout.startswith("Tools broke the cache in 1 of 3 calls: 4,096 tokens were paid for again")
    assert "Sort the tools by name" in result.stdout
    assert "raindrop diff a000000000 b000000000" in result.stderr
    (found,) = json.loads(raindrop("cache", "--json", "--exit-code", status=1).stdout)["breaks"]
    assert (found["call"][0], found["previous"][0], found["cause"]) == ("b", "a", "reordered")
    assert (found["evidence"], found["tokens"], found["cost_usd"]) == ("confirmed", 4096, 0.004608)
    assert raindrop("cache", "--exit-code", "--model", "house-blend").stdout == "Tools broke no cache in 1 call.\n"


def test_a_check_that_saw_no_call_does_not_pass():
    assert "no call to check" in raindrop("cache", "--exit-code", "--agent", "typo", status=2).stderr


def test_a_bad_prices_file_is_one_line(monkeypatch):
    monkeypatch.setenv("RAINDROP_PRICES", "absent.json")
    assert raindrop("tools", status=2).stderr.endswith("absent.json: No such file or directory\n")


def test_help_does_not_load_the_prices_even_where_no_import_is_lazy():
    program = "import sys; sys.set_lazy_imports_filter(lambda *_: False); import raindrop_playground.cli as c; c.main()"
    done = subprocess.run([sys.executable, "-X", "importtime", "-c", program, "--help"], capture_output=True, text=True)
    assert ("cache " in done.stdout, "raindrop.tools.model" in done.stderr) == (True, True)
    assert "genai_prices" not in done.stderr
