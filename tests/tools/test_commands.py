import json

import pytest
from typer.testing import CliRunner

from raindrop.records.record import SpanRecord
from raindrop.tools import ToolError, parse
from raindrop.tools.impact import IMPACTS
from raindrop.tools.model import ToolList
from raindrop_playground import open_store
from raindrop_playground.cli.app import app
from support.data import DATA, needs_data

S = {"type": "object", "properties": {}}
TOOLS = [
    {"name": "a.b", "description": "é", "inputSchema": S, "title": "T"},
    {"name": "c", "inputSchema": S, "title": "T"},
]


def run(*args, stdin=TOOLS):
    return CliRunner().invoke(app, list(map(str, args)), input=json.dumps(stdin))


def test_convert_prints_the_array_and_notes_losses_apart():
    result = run("convert", "-", "--to", "anthropic")
    assert result.exit_code == 0
    assert json.loads(result.stdout) == [
        {"name": "a_b", "description": "é", "input_schema": S},
        {"name": "c", "input_schema": S},
    ]
    assert result.stderr.splitlines() == [
        "loss: a.b, c: anthropic has no place for mcp's title [options]",
        "loss: a.b: renamed to a_b [name]",
    ]


def test_a_choice_is_converted_only_when_there_is_a_place_to_print_it():
    named = json.loads(run("convert", "-", "--to", "anthropic", "--choice", "a.b").stdout)
    assert named["tool_choice"] == {"type": "tool", "name": "a_b"}
    body = {"model": "m", "tools": TOOLS, "tool_choice": "none"}
    assert len(json.loads(run("convert", "-", "--to", "bedrock", stdin=body).stdout)) == 2
    assert json.loads(run("convert", "-", "--to", "cohere", "--body", stdin=body).stdout)["tool_choice"] == "NONE"


def test_tools_that_a_body_adds_later_are_included():
    added = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "late"}]}
    body = {"model": "m", "tools": [{"type": "function", "name": "early"}], "input": [added]}
    assert [tool["name"] for tool in json.loads(run("convert", "-", "--to", "mcp", stdin=body).stdout)] == [
        "early",
        "late",
    ]


def test_check_exits_1_only_for_a_broken_rule():
    assert run("check", "-", "--for", "gemini").exit_code == 0
    result = run("check", "-", "--for", "openai", "--json")
    assert result.exit_code == 1
    assert [(fault["tool"], fault["rule"]) for fault in json.loads(result.stdout)] == [("a.b", "name")]


UNION = [{"name": "f", "inputSchema": {"type": "object", "anyOf": [S]}}]


def test_a_warning_passes_until_the_model_settles_it():
    result = run("check", "-", "--for", "bedrock", stdin=UNION)
    assert (result.exit_code, result.stderr) == (0, "1 tool, 0 errors, 1 warning for bedrock\n")
    assert result.stdout.startswith("warning: f: anyOf at the schema's root")
    assert run("check", "-", "--for", "bedrock", "--model", "anthropic.claude-x", stdin=UNION).exit_code == 1
    assert run("check", "-", "--for", "bedrock", "--model", "amazon.nova-pro", stdin=UNION).stdout == ""


def test_convert_rewrites_only_with_repair_and_lists_each_edit():
    given = [{"name": "f", "inputSchema": {"type": "object"}}]
    plain = run("convert", "-", "--to", "openai", stdin=given)
    assert json.loads(plain.stdout)[0]["function"]["parameters"] == {"type": "object"}
    assert "openai would refuse: f: the root object has no properties" in plain.stderr
    repaired = run("convert", "-", "--to", "openai", "--repair", stdin=given)
    assert (repaired.exit_code, json.loads(repaired.stdout)[0]["function"]["parameters"]) == (0, S)
    assert repaired.stderr == "edit: f: #: added empty properties (keeps) [schema-root]\n"
    too_many = run("convert", "-", "--to", "openai", "--repair", stdin=[{"name": f"f{n}"} for n in range(129)])
    assert (too_many.exit_code, too_many.stderr) == (1, "openai would refuse: 129 tools; openai takes 128 [count]\n")


def test_fail_on_takes_in_the_graver_classes(tmp_path):
    (old := tmp_path / "old.json").write_text(json.dumps(TOOLS))

    def statuses(new):
        return [run("diff", old, "-", "--fail-on", each, stdin=new).exit_code for each in IMPACTS]

    assert statuses(TOOLS[:1]) == [1, 1, 1, 1]
    assert statuses([*TOOLS, {"name": "d"}]) == [0, 1, 1, 1]
    assert statuses([TOOLS[0] | {"description": "e"}, TOOLS[1]]) == [0, 0, 1, 1]
    assert statuses(TOOLS[::-1]) == [0, 0, 0, 1]
    assert statuses(TOOLS) == [0, 0, 0, 0]


def test_a_full_diff_cuts_nothing_and_shows_each_word(tmp_path):
    def tools(word, bound):
        return [
            {"name": "f", "description": f"{'Long. ' * 40}Refund {word} order.", "parameters": {"enum": [bound] * 40}}
        ]

    (old := tmp_path / "old.json").write_text(json.dumps(tools("an", "5")))
    result = run("diff", old, "-", "--full", stdin=tools("any paid", 5))
    assert f"{'Long. ' * 40}Refund[- an-]{{+ any paid+}} order." in result.stdout
    assert f"{json.dumps(['5'] * 40)}->{json.dumps([5] * 40)}".replace(" ", "") in result.stdout.replace(" ", "")
    assert "raindrop trial" in result.stderr
    [changed] = json.loads(run("diff", old, "-", "--json", stdin=tools("any paid", 5)).stdout)["changed"]
    assert [change["class"] for change in changed["changes"]] == ["wording", "breaking"]
    assert changed["changes"][0]["words"][1:3] == [
        {"kind": "removed", "text": " an"},
        {"kind": "added", "text": " any paid"},
    ]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["convert", "-", "--to", "opena"], "unknown target 'opena'"),
        (["convert", "-", "--to", "openai", "--choice", "gone"], "'gone'"),
        (["check", "missing.json", "--for", "openai"], "No such file"),
        (["diff", "-", "missing.json"], "No such file"),
    ],
)
def test_bad_input_exits_2_with_its_cause(args, message):
    result = run(*args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_diff_shows_where_long_text_differs_and_keeps_names_as_text(tmp_path):
    (old := tmp_path / "old.json").write_text(json.dumps([{"name": "f", "description": "x" * 200 + " old"}]))
    new = [{"name": "f", "description": "x" * 200 + " new"}, {"name": "\x1b[2J\ud83e"}]
    result = run("diff", old, "-", "--exit-code", stdin=new)
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "+ \\x1b[2J\\ud83e",
        "~ f",
        f'    wording   changed /description: ...{"x" * 19} old" -> ...{"x" * 19} new"',
        "1 added, 0 removed, 1 changed, 0 reordered",
        "tools by their gravest change: 0 breaking, 1 additive, 1 wording, 0 cosmetic",
    ]
    assert json.loads(run("diff", old, "-", "--json", stdin=new).stdout)["added"] == ["\x1b[2J\ud83e"]
    assert run("diff", old, old, "--exit-code").exit_code == 0


def test_diff_takes_a_stored_call(tmp_path):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "raindrop.tools.capture": "exact"}
    tools = ToolList(parse(TOOLS[:1]))
    call = SpanRecord(
        name="chat m", trace_id=1, span_id=0xAB << 56, start_ns=1, end_ns=2, attributes=attributes, tools=tools
    )
    open_store(db := tmp_path / "traces.db").write([call])
    assert json.loads(run("diff", "ab00", "-", "--db", db, "--json").stdout)["added"] == ["c"]
    assert json.loads(run("diff", "-", "last", "--db", db, "--json").stdout)["removed"] == ["c"]


@needs_data
def test_diff_of_two_releases_of_the_github_server():
    result = run("diff", DATA / "catalogs/github-v0.27.0.json", DATA / "catalogs/github-v1.10.1.json", "--json")
    report = json.loads(result.stdout)
    assert [len(report[kind]) for kind in ("added", "removed", "changed")] == [41, 22, 30]


EARLY, LATE = ({"type": "function", "name": name} for name in ("early", "late"))
STEP = {"type": "system_input", "added_tools": [LATE], "removed_tools": [EARLY]}
SERVER = {"type": "url", "name": "docs", "url": "https://example.org"}


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ({"model": "m", "tools": [EARLY], "input": [STEP]}, ["late"]),
        ({"model": "m", "tools": [EARLY], "input": STEP}, ["late"]),
        ({"modelId": "m", "messages": [], "additionalModelRequestFields": {"mcp_servers": [SERVER]}}, ["docs"]),
    ],
)
def test_a_body_is_never_read_as_its_tools_key_alone(body, names):
    assert [tool["name"] for tool in json.loads(run("convert", "-", "--to", "canonical", stdin=body).stdout)] == names
    with pytest.raises(ToolError, match="also declares or changes tools"):
        parse(body)


def test_check_takes_several_files_and_keeps_their_lists_apart(tmp_path):
    files = [tmp_path / name for name in ("a.json", "b.json", "c.json")]
    for file, name in zip(files, ("find", "crm.find", "find"), strict=True):
        file.write_text(json.dumps([{"name": name, "inputSchema": {"type": "object", "properties": {}}}]))
    result = run("check", *map(str, files), "--for", "openai")
    assert result.exit_code == 1
    assert f"{files[1]}: 1 tool, 1 error" in result.stderr and f"convert {files[1]} " in result.stderr
    assert len(json.loads(run("check", *map(str, files), "--for", "openai", "--json").stdout)) == 1
