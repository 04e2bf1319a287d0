"""Schemas that are hard to check, and a store that takes nothing, must not cost the program or its other spans."""

import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from raindrop_playground import open_store
from raindrop_playground.store.spool import Spool
from support.core import run_python
from support.provider import Call
from support.stores import call

PROGRAM = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from raindrop_playground import open_store
from support.stores import call, function
sink = open_store(sys.argv[1]).sink()
def record(schema, arguments):
    sink.emit(call([function("t", schema)], [("t", arguments)]))
"""
DEEP = """
schema = {}
for _ in range(600):
    schema = {"properties": {"a": schema}}
record(schema, {})
"""
RECURSIVE = """
branches = [{"properties": {"next": {"$ref": "#"}, "kind": {"const": kind}}} for kind in range(4)]
arguments = {"kind": 3}
for _ in range(14):
    arguments = {"next": arguments, "kind": 3}
record({"anyOf": branches}, arguments)
"""
SLOW_PATTERN = """
record({"patternProperties": {"^([a-z]+_?)+$": {}}, "additionalProperties": {}}, {"a" * 40 + "-": 1})
"""


def run(source, path):
    done = subprocess.run([sys.executable, "-c", PROGRAM + source, path], capture_output=True, text=True, timeout=40)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("source", "ending", "checked"),
    [(DEEP, "os._exit(0)", False), (RECURSIVE, "assert sink.flush(20)", False), (SLOW_PATTERN, "", True)],
    ids=["deep", "recursive", "slow pattern"],
)
def test_a_hard_schema_is_stored_with_the_calls_around_it(tmp_path, source, ending, checked):
    path = tmp_path / "traces.db"
    run(source + "for _ in range(4): record({'required': ['a']}, {})\n" + ending, path)
    store = open_store(path)
    hard, *others = [store.call(each.id).tool_calls[0] for each in store.every_call()]
    assert hard.faults == []
    assert hard.checked == checked
    assert [each.faults for each in others] == [["$: 'a' is a required property"]] * 4


def test_a_spooled_span_that_cannot_be_stored_costs_only_itself(store, caplog):
    spool = Spool(Path(store.location))
    for record in (call(), replace(call(), start_ns=2**70), call()):
        spool.keep(record)
    assert open_store(store.location).count() == 2
    assert not Path(store.location + "-spool").exists()
    assert "cannot be stored" in caplog.text


def test_the_spool_stops_at_its_cap_however_often_the_program_starts(tmp_path):
    path = tmp_path / "traces.db"
    path.write_text("not a database, so every write is refused")
    source = """
from raindrop_playground.store import spool
spool.MAX_BYTES = 2 << 20
for _ in range(40):
    sink.emit(call(body=b"x" * 100_000, span_id=int.from_bytes(os.urandom(7))))
"""
    for _ in range(2):
        assert run(source, path).count("-spool is full") == 1
    sizes = [file.stat().st_size for file in tmp_path.glob("traces.db-spool/*")]
    assert 1 << 20 < sum(sizes) <= 2 << 20
    path.unlink()
    assert open_store(path).count() == len(sizes)


def test_a_spool_file_of_the_first_release_is_stored(store):
    folder = Path(store.location + "-spool")
    folder.mkdir()
    (folder / "old.span").write_bytes(
        b'\x93\xd9\xb6{"name":"chat m","trace_id":1,"span_id":2,"parent_id":null,"start_ns":3,"end_ns":4,'
        b'"attributes":{"gen_ai.operation.name":"chat"},"tools":null,"body":null,"client":false,"error":null}'
        b'\x91\xbe{"type":"function","name":"a"}\xc4\x02{}'
    )
    record = open_store(store.location).record("last")
    assert (record.span_id, record.tools.names, record.body) == (2, ["a"], b"{}")


@pytest.mark.parametrize(
    ("option", "checked"),
    [
        ("scrub=lambda text: text.replace('ann@', 'someone at ')", False),
        ("max_text_field_chars=5", False),
        ("scrub=lambda text: text", True),
    ],
    ids=["scrub", "length limit", "scrub that changes nothing"],
)
def test_a_valid_call_is_not_faulted_for_our_own_edits(provider, tmp_path, option, checked):
    source = f"""
        import sys, openai, raindrop
        raindrop.init(store=sys.argv[2], {option})
        schema = {{"properties": {{"to": {{"pattern": "^[a-z]+@[a-z.]+$"}}}}}}
        tools = [{{"type": "function", "function": {{"name": "mail", "parameters": schema}}}}]
        openai.OpenAI(base_url=sys.argv[1]).chat.completions.create(model="m", messages=[], tools=tools)
    """
    provider.script(Call("mail", {"to": "ann@example.com"}))
    run_python(source, provider.url + "/v1", str(path := tmp_path / "traces.db"))
    store = open_store(path)
    [made] = store.call("last").tool_calls
    assert (made.faults, made.checked, store.tools().tools[0].invalid_arguments) == ([], checked, 0)
