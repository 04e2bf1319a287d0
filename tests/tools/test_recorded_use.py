"""`check` and `diff` on what the store holds."""

import json

import pytest
from typer.testing import CliRunner

from raindrop.records import attributes as names
from raindrop_playground import open_store
from raindrop_playground.cli.app import app
from support.stores import call, function

EMPTY = {"type": "object", "properties": {}}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("RAINDROP_DB", str(tmp_path / "traces.db"))
    monkeypatch.chdir(tmp_path)
    return open_store()


def run(*arguments):
    return CliRunner().invoke(app, list(arguments))


def test_every_distinct_list_is_checked_once(store):
    bad, good = [function("find", {"type": "object", "properties": {"a b": {}}})], [function("find", EMPTY)]
    store.write([call(bad), call(bad), call(good, attributes={names.REQUEST_MODEL: "other"}), call(None), call([])])
    result = run("check", "--calls", "--for", "anthropic")
    assert (result.exit_code, result.stdout.count("[property-name]")) == (1, 1)
    assert "anthropic would refuse 1 of 2 lists, used in 2 of 5 calls" in result.stderr
    assert "the tools of 1 call are unknown" in result.stderr

    lists = json.loads(run("check", "--calls", "--for", "anthropic", "--json").stdout)
    assert [(each["calls"], len(each["findings"])) for each in lists] == [(2, 1), (1, 0)]
    assert run("check", "--calls", "--for", "anthropic", "--from-model", "other").exit_code == 0
    assert run("check", "--calls", "--for", "bedrock", "--model", "amazon.nova-pro-v1:0").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "--for", "openai"], "either a FILE or --calls"),
        (["check", "last", "--calls", "--for", "openai"], "either a FILE or --calls"),
        (["check", "last", "--for", "openai", "--user", "u"], "they need --calls"),
        (["check", "--calls", "--for", "openai", "--user", "nobody"], "nothing to check"),
        (["diff", "last", "last", "--since", "1d"], "they need --against-calls"),
        (["diff", "last", "last", "--against-calls", "--user", "nobody"], "no use to judge by"),
    ],
)
def test_a_question_about_nothing_is_an_error_and_no_pass(store, arguments, message):
    store.write([call(["find"])])
    result = run(*arguments)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize(("key", "status"), [("parameters", 1), ("parametersJsonSchema", 0)])
def test_a_recorded_call_is_checked_as_it_was_sent(store, key, status):
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": False}
    body = {"contents": [], "tools": [{"functionDeclarations": [{"name": "find", key: schema}]}]}
    store.write([call([function("find", schema)], attributes={names.FORMAT: "gemini"}, body=json.dumps(body).encode())])
    assert run("check", "last", "--for", "gemini").exit_code == status
    assert run("check", "--calls", "--for", "gemini").exit_code == status


def test_a_list_that_was_not_captured_is_said_to_be_so(store):
    store.write([call(["find"], attributes={names.TOOLS_CAPTURE: "override"})])
    assert "may differ from what was sent" in run("check", "last", "--for", "openai").stderr


def test_with_recorded_use_only_a_change_that_it_hits_fails(store, tmp_path):
    def write(path, *states, others=()):
        find = {"name": "find", "inputSchema": {"type": "object", "properties": {"state": {"enum": list(states)}}}}
        (tmp_path / path).write_text(json.dumps([find, *({"name": name, "inputSchema": EMPTY} for name in others)]))

    write("old.json", "open", "closed", "all", others=["unused"])
    write("harmless.json", "open", "closed")
    write("harmful.json", "open")
    store.write([made := call(["find", "unused"], [("find", {"state": "closed"})])])

    assert run("diff", "old.json", "harmless.json", "--fail-on", "breaking").exit_code == 1
    result = run("diff", "old.json", "harmless.json", "--fail-on", "breaking", "--against-calls")
    assert result.exit_code == 0 and "No breaking change hits them" in result.stdout
    result = run("diff", "old.json", "harmful.json", "--fail-on", "breaking", "--against-calls")
    assert result.exit_code == 1 and "find would refuse 1 call" in result.stdout
    answer = json.loads(run("diff", "old.json", "harmful.json", "--against-calls", "--json").stdout)
    faults = ["$.state: 'closed' is not one of ['open']"]
    assert answer["refused"] == [{"call": f"{made.span_id:016x}", "tool": "find", "faults": faults}]
    assert answer["classes"]["breaking"] == ["unused", "find"]
