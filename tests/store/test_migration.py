"""A store of version 1 opens whole.

version1.zip holds a store and a spool that release 1.0.0 wrote, and `spans.json`: the spans as that release read them.
"""

import json
import os
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from raindrop_playground import Filter, StoreError, open_store

# It stops in the middle of the upgrade, until it is given a line.
PAUSING = """
import sys
from raindrop_playground import open_store
from raindrop_playground.store import writing
insert = writing.insert
def pausing(db, spans):
    insert(db, spans)
    writing.insert = insert
    print("paused", flush=True)
    input()
writing.insert = pausing
open_store(sys.argv[1])
"""
COUNTING = "import sys, raindrop_playground as it; print(it.open_store(sys.argv[1]).count())"


@pytest.fixture
def old(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("version1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "traces.db"


def version(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def python(source, path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", source, path], text=True, **pipes)


def assert_whole(store, path, *, spooled=True):
    found = {f"{span.span_id:016x}": span for trace in store.whole_traces() for span in trace}
    expected = json.loads(path.with_name("spans.json").read_text())[: None if spooled else -1]
    assert len(found) == len(expected)
    for fields in expected:
        span = found[fields["span_id"]]
        span.attributes.pop("raindrop.tools.results", None)  # Only an export has this.
        assert fields == {
            **{name: getattr(span, name) for name in fields},
            "trace_id": f"{span.trace_id:032x}",
            "span_id": fields["span_id"],
            "tools": span.tools and list(span.tools.documents),
            "body": span.body and span.body.decode(),
        }


def test_every_span_is_kept_and_gains_the_new_answers(old, capsys):
    assert version(old) == 1
    store = open_store(old)
    assert "upgrading" in capsys.readouterr().err
    assert version(old) == 2
    assert_whole(store, old)
    assert [each.called for each in store.every_call(Filter(search="tres 1043"))] == [["lookup_order"], []]
    assert [each.failed_tools for each in store.every_call(Filter(failed=True, agent="desk"))] == [["track_parcel"]]
    assert store.why("track_parcel").errors[0].text == "the depot is closed"
    (desk,) = store.history("refund").agents
    assert (desk.agent, desk.changes[0].changes.added) == ("desk", ["refund"])


def test_a_read_only_file_is_read_and_left_as_it_is(old, monkeypatch):
    before = old.read_bytes(), sorted(old.parent.rglob("*"))
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions do not bind root.
    store = open_store(old)
    assert_whole(store, old, spooled=False)
    assert store.count(Filter(failed=True)) == 1
    with pytest.raises(StoreError, match="readonly"):
        store.expect("last", [])
    assert (old.read_bytes(), sorted(old.parent.rglob("*"))) == before


def test_kill_9_leaves_the_old_file_whole(old):
    with python(PAUSING, old) as process:
        assert process.stdout.readline() == "paused\n"
        process.kill()
    assert version(old) == 1
    assert_whole(open_store(old), old)


def test_another_process_waits_for_the_upgrade(old):
    with python(PAUSING, old) as first:
        assert first.stdout.readline() == "paused\n"
        with python(COUNTING, old) as second:
            assert "waiting for another process" in second.stderr.readline()
            first.communicate("\n")
            assert second.communicate() == ("7\n", "")
    assert_whole(open_store(old), old)
