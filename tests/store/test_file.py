"""The SQLite file: what it keeps, who may read it, and what it survives."""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from raindrop_playground import BadQuery, Filter, StoreError, open_store
from raindrop_playground.plugin import raindrop_store
from raindrop_playground.store import RUN_VARIABLE
from raindrop_playground.store.spool import Spool
from support.stores import call, exchange, function

WRITER = f"""
import itertools, os, sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from raindrop_playground import open_store
from support.stores import call
sink = open_store(sys.argv[1]).sink()
for batch in range(int(sys.argv[2])):
    for index in range(10):
        sink.emit(call(["a", f"t{{batch}}"], span_id=os.getpid() << 32 | batch * 10 + index))
    assert sink.flush(60)
    print(batch, flush=True)
"""


def sql(store, query):
    with closing(sqlite3.connect(store.location)) as db:
        return db.execute(query).fetchall()


def writer(store, batches):
    return subprocess.Popen([sys.executable, "-c", WRITER, store.location, str(batches)], stdout=subprocess.PIPE)


def test_a_span_comes_back_as_it_was_written(store):
    tool = function("é\ud83e", {"properties": {"z": {}, "a": {"maximum": 10**30}}})
    others = {"gen_ai.tool.definitions": "[]", "llm.tools.0.tool.json_schema": "{}", "x": [1.5, True], "nul": "\0"}
    record = call([tool, tool], attributes=others, body=b'{"tools" :[ {} ,{}]}', parent_id=2**64 - 1, error="")
    record.resource = {"service.name": "shop", "process.pid": 7}
    store.write([record])
    assert store.record("last") == record
    assert store.record("last").tools.documents == record.tools.documents


def test_a_resent_span_is_stored_once(store):
    record = call(["a"], ["a"])
    assert store.write([record, record]).new == 1
    marker = store.marker()
    assert store.write([record]).new == 0
    assert (store.count(), store.tools().tools[0].called, store.marker()) == (1, 1, marker)
    store.write([call()])
    assert store.marker() != marker


@pytest.mark.parametrize("name", [".raindrop/traces.db", "new/odd [1]?#.db"])
def test_it_is_private_and_ignored_by_git(tmp_path, name):
    store = open_store(tmp_path / name)
    assert store.calls().items == []
    assert list(tmp_path.iterdir()) == []
    store.write([call()])
    assert ((tmp_path / name).stat().st_mode & 0o777, (tmp_path / name).parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert sql(store, "PRAGMA journal_mode") == [("wal",)]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["git", "status", "--short"], cwd=tmp_path) == b""


def test_a_newer_store_is_refused(store):
    store.write([call()])
    sql(store, "PRAGMA user_version = 3")
    for attempt in (store.calls, lambda: store.write([call()])):
        with pytest.raises(StoreError, match="newer raindrop-playground"):
            attempt()


def test_other_files_are_refused_and_left_alone(store, tmp_path):
    sql(store, "CREATE TABLE theirs (a)")
    (tmp_path / "notes.txt").write_text("my notes " * 100)
    for name, cause in [("traces.db", "another program's"), ("notes.txt", "not a database")]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=cause):
            open_store(tmp_path / name).write([call()])
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(StoreError, match="it is a directory"):
        open_store(tmp_path).calls()


def test_processes_and_threads_write_a_new_store_together(store):
    writers = [writer(store, 5) for _ in range(3)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.write([call(["a"])]), range(20)))
    for each in writers:
        each.communicate()
    assert ([each.returncode for each in writers], store.count()) == ([0, 0, 0], 170)


def test_the_sink_outlasts_a_lock(store):
    store.write([call()])
    with closing(sqlite3.connect(store.location)) as db:
        db.execute("BEGIN IMMEDIATE")
        store.sink().emit(call())
        assert not store.sink().flush(1.3)
    assert store.sink().flush(30)
    assert store.count() == 2


def test_kill_9_loses_nothing_that_was_flushed(store):
    with writer(store, 10**6) as process:
        seen = [process.stdout.readline() for _ in range(15)]
        process.kill()
        flushed = 10 * len(seen + process.stdout.readlines())
    assert flushed <= store.count() <= flushed + 10
    assert sql(store, "PRAGMA integrity_check") == [("ok",)]
    assert store.call("last").tools[0] == "a"


def test_prune_deletes_whole_traces_and_all_that_only_they_used(store):
    old = call(["secret_tool", "kept"], ["secret_tool"], at=0, body=b'{"tools":[{"name":"secret_wire"}]}')
    begun = call(["kept"], at=1, trace=5, body=b'{"tools":[{"name":"kept"}]}')
    store.write([old, begun, call(["kept"], at=100, trace=5)])
    assert store.prune("2026-01-01T00:01Z", dry_run=True).calls == 1
    assert store.count() == 3
    assert store.prune("2026-01-01T00:01Z").traces == 1
    assert store.record(f"{begun.span_id:x}") == begun
    assert b"secret" not in Path(store.location).read_bytes()
    store.write([old])
    assert store.record(f"{old.span_id:x}") == old


def test_prune_takes_text_out_of_the_index_and_keeps_calls_with_an_expectation(store):
    old = exchange("zanzibar", "lookup", "quixotic", at=0)
    marked = exchange("yosemite", "lookup", "quixotic too", at=10)
    store.write([*old, *marked, *exchange("recent", "lookup", "fine", at=100)])
    store.expect(f"{marked[0].span_id:x}", [])
    assert store.prune("2026-01-01T00:01Z").calls == 2
    assert [store.count(Filter(search=word)) for word in ("zanzibar", "yosemite", "quixotic", "recent")] == [0, 2, 2, 2]
    assert b"anzibar" not in Path(store.location).read_bytes()
    assert [(row.offered, row.called) for row in store.tools().tools] == [(4, 2)]
    assert store.call(f"{marked[0].span_id:x}").tool_calls[0].result == "quixotic too"
    assert sql(store, "PRAGMA integrity_check") == [("ok",)]


def test_an_expectation_travels_with_its_span(store, tmp_path):
    store.write([first := call(["a"]), second := call(["a"])])
    other = open_store(tmp_path / "other.db")
    other.write([first])
    marker = store.marker()
    assert store.expect(f"{first.span_id:x}", ["a", "b", "a"]).expected == ["a", "b"]
    assert store.expect("last", []).expected == []
    assert store.marker() != marker
    other.write(span for trace in store.whole_traces() for span in trace)
    assert [each.expected for each in other.every_call(Filter(expected=True))] == [["a", "b"], []]
    other.write([first, second])
    other.expect("last", None)
    assert [each.expected for each in other.every_call()] == [["a", "b"], None]
    with pytest.raises(BadQuery, match="a list of tools' names"):
        store.expect("last", "refund")


def test_a_span_that_cannot_be_stored_costs_only_itself(store):
    written = store.write([call(), bad := call(at=10**12), call(attributes={"odd": object()}), call()])
    assert (written.new, len(written.refused), store.count()) == (2, 2, 2)
    assert written.refused[0].startswith(f"span {bad.span_id:016x}: ")
    assert "out of range" in written.refused[0]


def test_our_own_spans_carry_the_processs_service_and_release(store, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=1.2,deployment.environment.name=staging")
    store.sink().emit(call(resource={"service.version": "1.3"}))
    assert store.sink().flush(30)
    found = store.call("last")
    assert (found.service, found.release, found.environment) == ("shop", "1.3", "staging")


def test_one_file_is_one_destination(store, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    assert raindrop_store(tmp_path / "link" / "traces.db") is store.sink()


def test_a_large_batch_and_a_long_body(store):
    records = [call([f"t{index}"], ["a"]) for index in range(600)] + [call(body=b'{"a":"%s"}' % (b"long " * 9000))]
    store.write(records)
    assert (store.count(), store.why("a").counts["called"], store.record("last")) == (601, 600, records[-1])
    assert sql(store, "SELECT max(length(data)) < 1000 FROM pieces") == [(1,)]


def test_the_next_reader_stores_what_a_killed_process_had_queued(store):
    store.write([written := call()])
    queued = [call(["a", "é\ud83e"], ["a"], body=b'{"tools":[{}]}', parent_id=2**64 - 1), call([]), call(None)]
    for record in (written, *queued):
        Spool(Path(store.location)).keep(record)
    folder = Path(store.location + "-spool")
    assert folder.stat().st_mode & 0o777 == 0o700
    (folder / "cut.span").write_bytes(next(folder.iterdir()).read_bytes()[:100])
    os.utime(folder / "cut.span", (0, 0))
    store = open_store(store.location)
    assert [store.record(each.id) for each in store.every_call()] == [written, *queued]
    assert not folder.exists()


def test_a_span_leaves_the_spool_once_it_is_stored(store, monkeypatch):
    monkeypatch.setenv(RUN_VARIABLE, "r")
    store.sink().emit(call())
    assert store.sink().flush(30)
    assert (list(Path(store.location + "-spool").iterdir()), store.count(Filter(run="r"))) == ([], 1)


def test_a_read_only_store_is_read_without_writing_beside_it(store, monkeypatch, tmp_path):
    store.write([call(), call()])
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    store = open_store(store.location)
    reading = store.every_call()
    assert next(reading).tools == []
    assert ([path.name for path in tmp_path.glob("traces.db*")], store.writable) == (["traces.db"], False)
    assert len(list(reading)) == 1
    with pytest.raises(StoreError, match="readonly"):
        store.prune("1s")


def test_sigterm_loses_nothing_outside_raindrop_run(tmp_path):
    path = tmp_path / "new" / "traces.db"
    source = WRITER.partition("for batch")[0] + "sink.emit(call(['a'])); os.kill(os.getpid(), 15)"
    assert subprocess.run([sys.executable, "-c", source, path]).returncode == -15
    assert [each.tools for each in open_store(path).calls().items] == [["a"]]


def test_a_reader_leaves_a_copy_that_is_still_being_written(store):
    Spool(Path(store.location)).keep(record := call(["a"]))
    [file] = Path(store.location + "-spool").iterdir()
    whole = file.read_bytes()
    with file.open("wb", buffering=0) as writing:
        for part in (whole[:100], whole[100:]):
            assert open_store(store.location).count() == 0
            writing.write(part)
    assert open_store(store.location).record("last") == record


def test_a_copy_is_kept_though_a_reader_removes_the_empty_folder(store, monkeypatch):
    def make_and_read(*arguments):
        monkeypatch.undo()
        os.mkdir(*arguments)
        open_store(store.location)

    monkeypatch.setattr(os, "mkdir", make_and_read)
    Spool(Path(store.location)).keep(call())
    assert open_store(store.location).count() == 1


def test_readers_beside_a_live_process_neither_lose_nor_double_its_spans(store):
    ending = "for index in range(500): sink.emit(call(['a'], ['a'])); time.sleep(0.001)\nos._exit(0)"
    source = WRITER.partition("for batch")[0] + "import time\n" + ending
    with subprocess.Popen([sys.executable, "-c", source, store.location]) as process:
        while process.poll() is None:
            open_store(store.location)
    assert (open_store(store.location).count(), store.tools().tools[0].called) == (500, 500)


@pytest.mark.parametrize("batches", [[[0, 1]], [[1, 0]], [[0], [1]], [[1], [0]]])
def test_of_spans_with_the_same_ids_the_last_to_end_is_kept(store, batches):
    spans = [call([name], [name], trace=1, span_id=1) for name in "ab"]
    for batch in batches:
        store.write([spans[index] for index in batch])
    assert (store.count(), store.record("last"), len(store.trace("last").spans)) == (1, spans[1], 1)
    assert [(row.name, row.offered, row.called) for row in store.tools().tools] == [("b", 1, 1)]


def test_an_expectation_outlasts_a_later_copy_of_its_span(store):
    store.write([first := call(["a"])])
    store.expect("last", ["a"])
    store.write([replace(first, end_ns=first.end_ns + 1)])
    assert [each.expected for each in store.every_call()] == [["a"]]
