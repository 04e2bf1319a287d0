"""`raindrop trial` and `raindrop trials`."""

import json
import os
import pty
import re
import signal
import subprocess
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from raindrop_playground import trials
from raindrop_playground.cli.app import app
from support.provider import Reply
from support.trials import HARMFUL, HARMLESS, TOOLS, reader, saved, shop
from support.viewer import RAINDROP

WORDS = ["status", "money", "stop"]


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.fixture
def ids(store, provider):
    found = shop(store, WORDS)
    saved("harmless.json", HARMLESS)
    saved("harmful.json", HARMFUL)
    provider.requests.clear()
    return found


def test_dollars_are_in_the_estimate_and_the_result(ids, monkeypatch):
    assert "Cost: unknown" in run("trial", "--edit", "harmless.json", "--dry-run").output
    Path("prices.json").write_text('{"m": {"input_mtok": 1000, "output_mtok": 2000}}')
    monkeypatch.setenv("RAINDROP_PRICES", "prices.json")
    output = run("trial", "--edit", "harmless.json", "--yes").output
    assert "Cost: about $0.081; about $2.02 for 75 requests" in output
    assert "3 calls, 3 requests, $0.075" in output
    printed = json.loads(run("trials", "last", "--json").stdout)
    assert (printed["estimate"]["cost_usd"], printed["cost_usd"]) == (0.081, 0.075)


def test_an_edit_with_no_schema_keeps_the_recorded_one(ids, provider):
    saved("words.json", {"name": "refund", "description": "For money back, in full"})
    assert run("trial", "--edit", "words.json", "--yes").exit_code == 0
    wanted = {"name": "refund", "description": "For money back, in full", "schema": TOOLS[1]["inputSchema"]}
    assert [request.tools[1] for request in provider.requests] == [wanted] * 3


def test_an_edit_that_states_nothing_changes_nothing(ids):
    Path("blank.yaml").write_text("name: refund\ndescription:\n")
    assert "3 left out: not touched" in run("trial", "--edit", "blank.yaml", "--dry-run").output


def test_mcps_own_fields_are_neither_a_change_nor_a_loss(ids):
    saved("same.json", TOOLS[1] | {"title": "Refund", "annotations": {"readOnlyHint": False}})
    assert "3 left out: not touched" in run("trial", "--edit", "same.json", "--dry-run").output
    saved("new.json", HARMLESS | {"title": "Refund"})
    estimate = json.loads(run("trial", "--edit", "new.json", "--dry-run", "--json").stdout)
    assert (estimate["calls"], estimate["notes"]) == (3, [])


def test_a_new_list_that_lacks_called_tools_is_noted_before_spending(ids):
    assert (
        "lacks tools that were called: cancel, lookup." in run("trial", "--tools", "harmless.json", "--dry-run").output
    )


def test_accepting_a_decision_expects_it_of_each_call_that_changed_to_it(store):
    ids = shop(store, ["money", "status", "money"])
    saved("harmful.json", HARMFUL)
    assert run("trial", "--edit", "harmful.json", "--yes").exit_code == 1
    refused = run("trials", "last", "--accept", "cancel")
    assert (refused.exit_code, "some did to 'lookup'" in refused.stderr) == (2, True)
    assert run("trials", "last", "--accept", "lookup").stdout == "Recorded lookup as the expectation of 2 calls.\n"
    assert [store.call(id).expected for id in ids] == [["lookup"], None, ["lookup"]]
    assert run("trial", "--edit", "harmful.json", "--yes").exit_code == 0


@pytest.mark.parametrize(("tools", "status"), [(TOOLS, 1), ([TOOLS[0], HARMLESS], 1), ([HARMFUL, TOOLS[1]], 0)])
def test_require_fixed_fails_when_a_fix_is_taken_back(ids, store, tools, status):
    store.expect(ids[1], ["lookup"])
    saved("tools.json", *tools)
    result = run("trial", "--tools", "tools.json", "--expected", "--require-fixed", "--yes", "--report", "trial.xml")
    assert result.exit_code == status
    assert ("FAIL: 1 call misses its expectation." in result.stdout) == bool(status)
    assert len(ElementTree.parse("trial.xml").findall(".//failure")) == 2 * status


@pytest.mark.parametrize(("limit", "status"), [("1", 2), ("2", 0)])
def test_require_fixed_cannot_pass_with_an_expectation_untried(ids, store, limit, status):
    store.expect(ids[0], ["lookup"])
    store.expect(ids[1], ["refund"])
    result = run("trial", "--edit", "harmless.json", "--require-fixed", "--limit", limit, "--yes")
    assert (result.exit_code, "past the limit: 1." in result.stdout) == (status, bool(status))


def test_a_failure_shows_both_arms_and_is_kept(ids):
    result = run("trial", "--edit", "harmful.json", "--yes")
    assert result.exit_code == 1
    assert result.stdout.splitlines()[1:] == [
        f"{ids[1][:10]}  changed  About money 1",
        '  recorded   refund({"order":1})',
        '  unchanged  4/4 refund({"order":1})',
        '  changed    5/5 lookup({"order":1})',
        "",
        "3 calls, 11 requests",
        "    2  same",
        "    1  changed   refund -> lookup",
        "FAIL: the change alters decisions (p = 0.029).",
    ]
    assert " --accept lookup" in result.stderr
    assert "2 same, 1 changed  edit lookup" in run("trials").stdout
    assert run("trials", "last").stdout.endswith(result.stdout)


@pytest.mark.parametrize(
    ("options", "status", "verdict", "calls"),
    [
        ("--edit harmless.json", 0, "pass", 3),
        ("--edit harmful.json --called refund", 1, "fail", 1),
        ("--edit harmless.json --max-requests 2", 2, "inconclusive", 2),
        ("--without absent", 2, "inconclusive", 0),
        ("--model n --from-model m --limit 2", 0, "pass", 2),
        ("--model n --from-model n", 2, "inconclusive", 0),
    ],
)
def test_the_exit_status_and_the_json(ids, provider, options, status, verdict, calls):
    result = run("trial", *options.split(), "--yes", "--json")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["verdict"], len(printed["calls"])) == (status, verdict, calls)
    assert printed["requests"] == len(provider.requests)
    assert {call["id"] for call in printed["calls"]} <= set(ids)


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        ("--edit harmless.json", 2, "Give --yes"),
        ("--edit harmless.json --dry-run --yes", 0, "3 to m (openai): about 39 tokens in and 21 out"),
        ("--edit harmless.json --dry-run --json", 0, '"most_requests": 75'),
        ("--yes", 2, "give a change"),
        ("--edit harmless.json --yes --report out.txt", 2, "ends in .md"),
        ("--edit harmless.json --yes --report absent/out.md", 2, "no such folder"),
        ("--edit harmless.json --yes --cases harmless.json", 2, "harmless.json"),
        ("--edit harmless.json --yes --cases absent.jsonl", 2, "absent.jsonl"),
    ],
)
def test_nothing_is_spent_unasked_or_after_a_slip(ids, provider, options, status, said):
    result = run("trial", *options.split())
    assert (result.exit_code, provider.requests) == (status, [])
    assert said in result.output


@pytest.mark.parametrize(("typed", "status", "requests"), [(b"y\n", 0, 3), (b"\n", 2, 0)])
def test_on_a_terminal_it_asks_first(ids, provider, typed, status, requests):
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    command = [RAINDROP, "trial", "--edit", "harmless.json"]
    ended = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE)
    os.close(theirs)
    shown = ""
    while "Send them?" not in shown:
        shown += os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours)
    assert (ended.returncode, len(provider.requests)) == (status, requests)
    assert shown.index("Requests: 3") < shown.index("Send them?")


def test_ctrl_c_prints_what_is_known(ids, provider):
    provider.script(reader)
    provider.default = Reply(hold=threading.Event())
    command = [RAINDROP, "trial", "--edit", "harmless.json", "--yes", "--concurrency", "1"]
    # A shell's background job would pass on its habit of ignoring the signal.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **options) as process:
        while len(provider.requests) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        lines = process.communicate()[0].splitlines()
    assert (process.returncode, lines[1:]) == (
        2,
        ["    1  same", "    2  unfinished", "INCONCLUSIVE: the trial was stopped."],
    )


def test_recorded_text_stays_text_in_reports(store, provider):
    hostile = "``` <img src=x> @all [a](b) | ]]> &amp; \x1b[2J\n# Title \ufffe"
    shop(store, [f"money 1 {hostile}"], **{"gen_ai.agent.name": hostile})
    provider.default = lambda request: Reply(hostile) if b"in full" in request.body else reader(request)
    result = run("trial", "--edit", saved("edit.json", HARMLESS), "--yes", "--report", "r.md", "--report", "r.xml")
    assert (result.exit_code, "\x1b" in result.output) == (1, False)

    page = MarkdownIt("commonmark").render(Path("r.md").read_text("utf-8"))
    outside = re.sub("<code>.*?</code>", "", page)
    assert (page.count("&lt;img src=x&gt; @all"), "img" in outside, "Title" in outside) == (2, False, False)
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "2")
    assert "<img src=x> @all [a](b) | ]]> &amp;" in suite.findtext("*/system-out")
    run("trials", "last", "--report", "again.md")
    assert Path("again.md").read_bytes() == Path("r.md").read_bytes()


def test_an_inconclusive_trial_is_an_error_in_junit(store):
    trials.write_report(trials.run(trials.Change(model="n"), store), "r.xml")
    assert ElementTree.parse("r.xml").find("testsuite").get("errors") == "1"
