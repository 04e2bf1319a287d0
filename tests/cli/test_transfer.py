"""`raindrop export` and `raindrop import`."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from raindrop.records import attributes as names
from raindrop.tools.model import ToolList
from raindrop_playground import StoreError, export_traces, import_traces, open_store, read_spans
from raindrop_playground.cli.app import app
from raindrop_playground.otlp import encoding
from support.core import run_python
from support.data import DATA
from support.provider import Call
from support.stores import call, exchange, function
from support.traces import SHAPES
from support.viewer import export, model_span

INPUTS = DATA.parent / "inputs"


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return open_store()


def raindrop(*args, status=0):
    result = CliRunner().invoke(app, args, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def data(*args, status=0):
    return json.loads(raindrop(*args, "--json", status=status).stdout)


def test_an_import_gives_the_same_answers_and_replay_bodies(provider, store):
    source = """
        import sys, anthropic, openai, raindrop
        raindrop.init(store=True)
        schema = {"type": "object", "required": ["order"]}
        ask = {"model": "m", "messages": [{"role": "user", "content": "Où est l'ordre 7?"}]}
        with raindrop.begin(user_id="u7", event="support", input="Where?"):
            tools = [{"type": "function", "function": {"name": "refund", "parameters": schema}}]
            openai.OpenAI(base_url=sys.argv[1] + "/v1").chat.completions.create(**ask, tools=tools)
            tools = [{"name": "find", "input_schema": schema}]
            anthropic.Anthropic(base_url=sys.argv[1]).messages.create(**ask, tools=tools, max_tokens=9)
    """
    provider.script(Call("refund", {}))
    run_python(source, provider.url, cwd=Path.cwd())
    raindrop("expect", "last", "find")
    assert "holds their prompts" in raindrop("export", "-o", "bug.jsonl").stderr
    assert Path("bug.jsonl").stat().st_mode & 0o777 == 0o600
    assert data("import", "bug.jsonl", "--db", "copy.db") == {"calls": 2, "spans": 3, "new": 3, "problems": []}
    marker = open_store("copy.db").marker()
    assert "had them all already" in raindrop("import", "bug.jsonl", "--db", "copy.db").stdout
    assert open_store("copy.db").marker() == marker

    questions = [("calls",), ("tools",), ("why", "refund"), ("trace",), ("history",), ("calls", "--search", "ordre")]
    for each in store.every_call():
        questions += [("show", each.id), ("replay", each.id, "--dry-run")]
    for question in questions:
        assert data(*question, "--db", "copy.db") == data(*question)
    raindrop("export", "-o", "again.jsonl", "--db", "copy.db")
    assert Path("again.jsonl").read_bytes() == Path("bug.jsonl").read_bytes()


@pytest.mark.parametrize("name", ["spans.jsonl", "spans.jsonl.gz"])
def test_odd_spans_come_back_whole_from_a_file(store, monkeypatch, name):
    monkeypatch.setattr(encoding, "LINE_BYTES", 2000)
    spelled = ToolList(documents=['{"type":"function","name":"a","inputSchema":{"maximum":1.50}}'])
    odd = {"raindrop.expected.tools": [], "x": 0.5, "no": False, "line": "a\u2028b\r\n", "session.id": "s"}
    records = [
        call([function("é\ud83e")], ["é"], trace=1, attributes=odd, body=b'{"a":"\xff"}', error=""),
        replace(call(["a"], trace=1, parent_id=2**64 - 1), tools=spelled),
        call([], trace=1, body=b' {"tools" : [] }\n'),
        call(None, trace=1, attributes={names.TOOLS_UNKNOWN: "anthropic.thread"}),
        call([], trace=1, resource={"service.name": "shop", "service.version": "7"}),
    ]
    store.write(records)
    assert export_traces(store, name).calls == 5
    [stored] = store.whole_traces()
    assert sorted(read_spans(name), key=lambda record: record.span_id) == stored
    assert stored[0].body == records[0].body


def test_a_filter_chooses_whole_traces(store):
    store.write([call(["a"], ["a"], trace=1), call(["a"], trace=1), call(["a"], trace=2)])
    assert data("export", "--called", "a", "-o", "some.jsonl") == {"traces": 1, "calls": 2, "spans": 2}
    assert {record.trace_id for record in read_spans("some.jsonl")} == {1}


def test_a_result_that_another_trace_carried_goes_with_its_call(store):
    asking, carrying = exchange("Where is it?", "lookup", {"error": "no such parcel"})
    store.write([asking, replace(carrying, trace_id=5)])
    assert data("export", "--failed", "-o", "bug.jsonl")["calls"] == 1
    raindrop("import", "bug.jsonl", "--db", "copy.db")
    for question in (("show", f"{asking.span_id:016x}"), ("calls", "--failed", "--search", "parcel")):
        assert data(*question, "--db", "copy.db") == data(*question)


def test_a_failed_export_overwrites_nothing(store):
    store.write([call()])
    Path("kept.jsonl").write_text("kept")
    assert "nothing was written" in raindrop("export", "--user", "nobody", "-o", "kept.jsonl", status=2).stderr
    assert "the store itself" in raindrop("export", "-o", store.location, status=2).stderr
    assert "absent/a.jsonl: No such" in raindrop("export", "-o", "absent/a.jsonl", status=2).stderr
    assert (Path("kept.jsonl").read_text(), store.count(), list(Path().glob(".kept*"))) == ("kept", 1, [])


def test_a_pipe_copies_one_store_to_another(store):
    store.write([call(["a"]), call(["b"])])
    command = [sys.executable, "-m", "raindrop_playground"]
    exported = subprocess.run([*command, "export", "-o", "-"], capture_output=True, check=True).stdout
    subprocess.run([*command, "import", "-", "--db", "copy.db"], input=gzip.compress(exported), check=True)
    assert open_store("copy.db").calls() == store.calls()


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("shape", SHAPES)
def test_files_as_others_save_them(store, shape, codec):
    text = "\n" + SHAPES[shape](model_span(1, [], attributes={"note": "é"}), model_span(2, []))
    Path("saved.json").write_text(text, encoding=codec, newline="\r\n")
    assert import_traces(store, "saved.json").calls == store.count() == 2
    assert store.record(f"{1:016x}").attributes["note"] == "é"


def test_a_line_that_is_cut_is_named_and_the_others_are_stored(store):
    Path("cut.jsonl").write_text(SHAPES["lines"](model_span(1, []), model_span(2, []))[:-30])
    assert "cut.jsonl: line 2 is not JSON" in raindrop("import", "cut.jsonl", status=1).stderr
    assert store.count() == 1
    with pytest.raises(StoreError, match=r"cut\.jsonl: line 2 is not JSON"):
        list(read_spans("cut.jsonl"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no span"),
        (b'{"data": [{"traceID": "ab", "spans": []}]}', "no resourceSpans"),
        (b"name,start\n", "not JSON"),
        (b"SQLite format 3\0\xff", "not JSON"),
        (gzip.compress(json.dumps(export(model_span(1, []))).encode())[:-20], "ended before"),
    ],
    ids=["empty", "another format", "text", "binary", "cut gzip"],
)
def test_a_file_with_no_span_is_an_error(store, content, cause):
    Path("wrong").write_bytes(content)
    message = raindrop("import", "wrong", status=2).stderr
    assert message.startswith("error: wrong: ")
    assert cause in message
    assert not Path(store.location).exists()


@pytest.mark.skipif(not INPUTS.is_dir(), reason="the reported inputs are not in ../shared/inputs")
def test_the_trace_files_from_public_reports(tmp_path):
    cases = [json.loads(line) for line in (INPUTS / "cases.jsonl").read_text().splitlines()]
    cases = [case for case in cases if case["kind"] == "traces"]
    assert cases
    for case in cases:
        import_traces(store := open_store(tmp_path / f"{case['file']}.db"), INPUTS / case["file"])
        found = list(store.every_call())
        assert (len(found), found[0].tools) == (case["calls"], case["names"]), case["file"]
