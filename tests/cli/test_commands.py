"""The reading commands, `prune` and `doctor`."""

import json
import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from raindrop import plugins
from raindrop.records import attributes as names
from raindrop_playground import open_store
from raindrop_playground.cli.app import app
from support.stores import call, exchange, function

HOSTILE = "\x1b[2J\x9b\r\u202e"


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return open_store()


@pytest.fixture
def recorded(store):
    refund = function("refund", {"required": ["order"]}, description="Refund an order")
    store.write(
        [
            call([refund, "find"], ["refund"], span_id=0xA << 60, trace=1, attributes={names.USER: "u"}),
            call(["find"], ["refund"], span_id=0xB << 60, trace=1),
            call(None, span_id=0xC << 60),
        ]
    )


def raindrop(*args, status=0):
    result = CliRunner().invoke(app, args, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def data(*args):
    return json.loads(raindrop(*args, "--json").stdout)


def test_calls_lists_oldest_first(recorded):
    assert [(each["id"][0], each["tools"], each["source"], each["called"]) for each in data("calls")] == [
        ("a", ["refund", "find"], None, ["refund"]),
        ("b", ["find"], None, ["refund"]),
        ("c", None, None, []),
    ]
    assert [each["id"][0] for each in data("calls", "--user", "u") + data("calls", "-n", "1")] == ["a", "c"]
    _, first, _, last = raindrop("calls").stdout.splitlines()
    assert first.endswith("refund  2: refund, find")
    assert last.endswith("unknown (not_recorded)")


def test_a_long_table_says_that_it_is_cut_and_json_is_whole(store):
    store.write([call() for _ in range(60)])
    result = raindrop("calls")
    assert (len(result.stdout.splitlines()), len(data("calls"))) == (51, 60)
    assert "latest 50" in result.stderr
    whole = raindrop("calls", "-n", "0")
    assert whole.stdout.splitlines()[11:] == result.stdout.splitlines()[1:]
    assert whole.stderr.startswith("Next: raindrop trace f0")


def test_show(recorded):
    assert data("show", "a")["definitions"][0]["description"] == "Refund an order"
    assert "invalid arguments: $: 'order' is a required property" in raindrop("show", "a").stdout
    assert "Changes since a000000000\n- refund\n" in raindrop("show", "b", "--full").stdout
    assert "Tools: unknown" in raindrop("show", "last").stdout


def test_why_tools_and_diff(recorded):
    assert [each["verdict"] for each in data("why", "find")["calls"]] == ["not_called", "not_called", "unknown"]
    assert "2      1  offered, not called" in raindrop("why", "find").stdout
    assert raindrop("why", "refnud").stdout.startswith("No known list holds a tool named refnud. Did you mean refund?")
    assert data("tools", "--user", "u")["calls"] == 1
    assert "refund was called 1 time without being offered" in raindrop("tools").stdout
    assert data("diff", "a", "b")["removed"] == ["refund"]


def test_a_failing_tool_is_found_by_its_words_and_shown_in_its_run(store):
    store.write([*exchange("Where is order 7?", "track", {"error": "no depot"}), *exchange("Hello", "greet", "Hi")])
    (found,) = data("calls", "--search", "ORDER 7", "--failed")
    assert (found["prompt"], found["failed_tools"]) == ("Where is order 7?", ["track"])
    _, prompt, _, made, outcome, _, ending = map(str.strip, raindrop("trace", found["id"]).stdout.splitlines())
    assert (prompt, made[:6], outcome, ending) == ("> Where is order 7?", "track(", "failed: no depot", "no tool")
    assert "track failed in 1 of 1 call:\n  1 error: no depot" in raindrop("tools").stdout
    assert "no word to search for" in raindrop("calls", "--search", '"*"', status=2).stderr


def test_history_names_the_release_that_changed_a_list(store):
    for release, tools in (("1.0", ["find", "refund"]), ("1.1", ["find"])):
        store.write([call(tools, resource={"service.name": "shop", "service.version": release})])
    assert "release 1.0 -> 1.1\n- refund\n" in raindrop("history", "refund").stdout
    assert [each["tools"] for each in data("calls", "--service", "shop", "--release", "1.1")] == [["find"]]


def test_show_folds_a_long_list(store):
    store.write([call([f"tool_{number}" for number in range(118)], ["tool_99"])])
    shown = raindrop("show").stdout
    assert shown.index("decision      tool_99({})") < shown.index("Tools: 118")
    assert len(shown.splitlines()) < 25
    assert "tool_117" in raindrop("show", "--full").stdout


def test_an_expectation_is_kept_until_it_is_cleared(recorded):
    assert "Did you mean refund?" in raindrop("expect", "c", "refnud").stderr
    assert data("expect", "c", "--none")["expected"] == []
    raindrop("expect", "c", status=2)
    raindrop("prune", "--before", "1d")
    assert [(each["id"][0], each["expected"]) for each in data("calls")] == [("c", [])]
    raindrop("expect", "c", "--clear")
    assert data("calls", "--expected") == []


def test_why_says_when_it_drops_a_namespace(store):
    store.write([call([function("find", namespace="crm")])])
    assert "counts every tool named find" in raindrop("why", "crm.find").stderr


def test_a_calls_tools_are_converted_and_checked(store):
    store.write([call(["crm.find"], attributes={names.FORMAT: "openai-chat"})])
    [tool] = data("convert", "last", "--to", "openai-responses")
    assert (tool["name"], tool["strict"]) == ("crm_find", False)
    assert "crm.find" in raindrop("check", "last", "--for", "bedrock", status=1).stdout


def test_help_is_also_h():
    assert "--since TIME" in raindrop("tools", "-h").stdout
    assert "Find the call:\n  calls " in raindrop("--help").stdout


def test_the_suggested_trial_keeps_a_filter_from_becoming_a_change(recorded):
    suggested = raindrop("tools", "--model", "m", "--provider", "openai").stderr
    assert "trial --only-called --from-model=m --from-provider=openai" in suggested


def test_unknown_lists_prove_nothing_to_why_or_check(store):
    store.write([call(None)])
    assert raindrop("why", "refund").stdout.startswith("No known list holds a tool named refund.")
    assert "nothing to check" in raindrop("check", "--calls", "--for", "openai", status=2).stderr


def test_prune(recorded):
    assert raindrop("prune", "--before", "1d", "--dry-run").stdout == "Would delete 3 calls (3 spans in 2 traces).\n"
    raindrop("prune", status=2)
    assert data("prune", "--before", "1d") == {"calls": 3, "spans": 3, "traces": 2, "trials": 0}
    assert data("calls") == []


def test_recorded_text_stays_text(store):
    message = json.dumps([{"role": HOSTILE, "parts": [{"type": "text", "content": HOSTILE + "\ud83e"}]}])
    attributes = {names.REQUEST_MODEL: HOSTILE, names.USER: HOSTILE, names.INPUT_MESSAGES: message}
    tools = [function(HOSTILE, {"type": "string"}, description=HOSTILE + "\ud83e")]
    store.write([call([], trace=1), call(tools, [HOSTILE], trace=1, attributes=attributes, error=HOSTILE)])
    for command in (["calls"], ["show"], ["show", "--full"], ["why", HOSTILE], ["tools"], ["trace"], ["history"]):
        shown = raindrop(*command).stdout_bytes.decode()
        assert "\\x1b[2J" in shown
        assert not set(shown) & set("\x1b\x9b\r\u202e")
        assert not set(raindrop(*command, "--json").stdout_bytes.decode()) & set("\x1b\x9b\r\u202e")
    assert data("show")["definitions"][0]["description"] == HOSTILE + "\ud83e"
    assert data("calls")[1]["tools"] == [HOSTILE]


def test_an_empty_store_says_how_to_fill_it_and_leaves_no_file(tmp_path):
    for command in (["calls"], ["why", "a"], ["tools"]):
        result = raindrop(*command)
        assert (result.stdout, "raindrop run" in result.stderr) == ("", True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["show", "f00"], "no call 'f00'"),
        (["calls", "--since", "soon"], "'soon' is not a time"),
        (["calls", "--db", "slip.db"], "no store at"),
        (["diff", "-", "-"], "only one side"),
        (["replay", "last", "--tools", "absent.json"], "error: absent.json: cannot read the file: No such"),
        (["check", "c", "--for", "openai"], "are unknown"),
        (["run", "absent.py"], "no such file"),
        (["run", "--db", "clickhouse://h", "true"], "the store is a URL"),
        (["run", "--db", ".", "true"], "it is a directory"),
    ],
)
def test_errors_are_one_line(recorded, command, cause):
    result = raindrop(*command, status=2)
    assert (result.stdout, cause in result.stderr, result.stderr.count("\n")) == ("", True, 1)


def test_an_unreachable_server_is_one_line():
    pytest.importorskip("clickhouse_connect")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{unused.getsockname()[1]}"
        command = [sys.executable, "-m", "raindrop_playground", "calls", "--db", f"clickhouse://u:pw@{server}"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert (
        result.stderr == f"error: cannot read clickhouse://{server}: the server is unreachable (connection refused)\n"
    )


def test_doctor_names_a_moved_seam_and_a_vendor_package(monkeypatch, tmp_path):
    def integration(name, distribution, seam):
        seams = [plugins.Seam("json", seam, print)]
        return plugins.Integration(name=name, distribution=distribution, module="json", requires="0", seams=seams)

    known = [integration("sound", "pytest", "loads"), integration("absent", "absent", "x")]
    monkeypatch.setattr(plugins, "integrations", lambda: known)
    report = data("doctor")
    assert (report["problems"], report["integrations"][0]["seams"], report["content"]) == ([], ["json.loads"], True)

    known.append(integration("moved", "pytest", "gone"))
    (tmp_path / "raindrop_x-0.1.dist-info").mkdir()
    (tmp_path / "raindrop_x-0.1.dist-info" / "METADATA").write_text("Name: raindrop-x\nVersion: 0.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    shown = raindrop("doctor", status=1).stdout
    for line in ("live", "not installed", "moved: json.gone is missing", "raindrop-x 0.1 is the vendor's", "is off"):
        assert line in shown


def test_help_and_reading_load_no_heavy_library(recorded):
    script = """
import sys
from raindrop_playground.cli.app import app
for command in (["--help"], ["calls"], ["tools"]):
    app(command, standalone_mode=False)
assert not sys.modules.keys() & {"fastapi", "httpx", "jsonschema", "openai", "rich"}
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
