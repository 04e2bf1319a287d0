"""Size and speed of the store.

    python scripts/bench_store.py questions [STORE]    on a million calls of store_workload.py, made if STORE is absent
    python scripts/bench_store.py writing              the size of a long conversation, and the cost of a call
    python scripts/bench_store.py migration STORE      on a copy of a version 1 file
    python scripts/bench_store.py clickhouse [CALLS]   500,000 calls of 10 tools, on chdb

A time is the best of three. Ratios are of CPU time, which holds on a busy machine.
"""

import itertools
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from store_workload import Traffic, build, catalog, declared  # It puts tests/ on the path.

from raindrop.export.protobuf import Encoder
from raindrop.records import attributes as names
from raindrop.tools.model import ToolList
from raindrop_playground import Filter, Store, open_store
from raindrop_playground.store.clickhouse import ClickHouse
from raindrop_playground.store.clickhouse_sql import BRIEF, BRIEF_COLUMN
from support import isolation
from support.stores import TABLE, call, conversation, exported_rows

LISTS = 300
CALLS_PER_TRACE = 4


def workload(count, lists, *, bodies):
    """Short, distinct prompts made of the catalog's words. Every second call calls a tool, with distinct arguments."""
    chance = random.Random(1)
    words = " ".join(tool.description for tool in catalog()).split()
    wire = {each: declared(each) for each in lists} if bodies else {}
    for index in range(count):
        tools, prompt = chance.choice(lists), " ".join(chance.choices(words, k=40))
        if index % CALLS_PER_TRACE == 0:
            trace = chance.getrandbits(128)
        arguments = {"owner": chance.choice(words), "repo": f"repo-{index}"}
        record = call(
            None,
            [(chance.choice(tools.tools).name, arguments)] * (index % 2),
            at=index // 10,
            trace=trace,
            span_id=chance.getrandbits(64),
            attributes={
                names.TOOLS_CAPTURE: "exact",
                names.TOOLS_DIGEST: tools.digest,
                names.USER: f"user-{trace % 1000}",
                names.RESPONSE_ID: f"chatcmpl-{chance.getrandbits(96):x}",
                names.INPUT_MESSAGES: json.dumps([{"role": "user", "parts": [{"type": "text", "content": prompt}]}]),
            },
        )
        record.tools = tools
        if bodies:
            head = json.dumps({"model": "m", "messages": [{"role": "user", "content": prompt}]})[:-1].encode()
            record.body = b"".join([head, b', "tools": ', wire[tools], b"}"])
        yield record


def draw(size):
    chance, tools = random.Random(2), catalog()
    return [ToolList(chance.sample(tools, size)) for _ in range(LISTS)]


def batches(records, size):
    return map(list, itertools.batched(records, size, strict=False))


def cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(label, action, *, repeat=3, unit=None):
    """Gives the CPU time. With a `unit`, it also prints how many of those that is."""
    runs = []
    for _ in range(repeat):
        wall, used = time.perf_counter(), cpu()
        action()
        runs.append((time.perf_counter() - wall, cpu() - used))
    wall, used = map(min, zip(*runs, strict=True))
    ratio = f"{used / unit:6.1f} times" if unit else ""
    print(f"  {label:<52}{wall * 1000:8.0f} ms{used * 1000:8.0f} ms CPU{ratio}", flush=True)
    return used


def raindrop(command):
    subprocess.run([sys.executable, "-m", "raindrop_playground", *command.split()], check=True, capture_output=True)


def questions(folder, path=None):
    path = Path(path or folder / "calls.db")
    if not path.exists():
        build(path)
    store = open_store(path)
    os.environ["RAINDROP_DB"] = store.location
    busiest = max(store.tools().tools, key=lambda row: row.called).name
    order = store.calls(Filter(until="2026-02-01"), 1).items[0].prompt.split()[2].rstrip(":")
    print(f"{store.count():,} calls in {path.stat().st_size / 1e9:.1f} GB")

    unit = timed("raindrop --help", lambda: raindrop("--help"))
    for command in (
        "calls",
        f"calls --search {order}",
        "calls --search repository",
        "calls --search order",
        "calls --failed",
        "calls --agent triage --release 1.3.0",
        f"calls --tool {busiest}",
        "show",
        "trace",
        f"why {busiest}",
        f"why {busiest} --since 2026-02-22",
        "why merge_pr",
        "tools",
        "tools --agent coder",
        "cache --since 2026-02-28T21:00Z",  # This is the last day of the calls.
        "history",
        f"history {busiest}",
    ):
        timed(f"raindrop {command}", lambda command=command: raindrop(command), unit=unit)
    for label, query in {
        "calls": store.calls,
        "calls, searched": lambda: store.calls(Filter(search=order)),
        "call": lambda: store.call("last"),
        "traces": store.traces,
        "trace": lambda: store.trace("last"),
        "why": lambda: store.why(busiest),
        "tools": store.tools,
        "cache": lambda: store.cache(Filter(since="2026-02-28T21:00Z")),
        "history": store.history,
    }.items():
        timed(f"in Python: {label}", lambda query=query: msgspec.json.encode(query()))


def writing(folder):
    for calls in (200, 400):
        store = open_store(folder / f"{calls}.db")
        for record in conversation(calls):
            store.write([record])
        print(f"One conversation of {calls} calls takes {os.path.getsize(store.location) / 1e6:.2f} MB")
    store, spent = open_store(folder / "mixed.db"), 0.0
    for batch in batches(Traffic().spans(10_000), 200):
        before = cpu()
        store.write(batch)
        spent += cpu() - before
    size, count = os.path.getsize(store.location), store.count()
    print(f"Of {count:,} mixed calls, each takes {size / count:,.0f} bytes, and {spent / count * 1e6:.0f} µs of CPU")


def migration(folder, old):
    path = Path(shutil.copy(old, folder))
    before = path.stat().st_size
    timed("raindrop calls", lambda: raindrop(f"calls --db {path}"), repeat=1)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss  # in KiB, on Linux
    print(f"{open_store(path).count():,} calls; {before / 1e6:.0f} MB became {path.stat().st_size / 1e6:.0f} MB")
    print(f"Peak memory: {peak / 1024:.0f} MiB")


def clickhouse(folder, count="500000"):
    import clickhouse_connect

    client = clickhouse_connect.get_client(interface="chdb", path=str(folder))
    client.command(TABLE.format(name="otel_traces"))
    client.command("SYSTEM STOP MERGES")  # Merges would run beside the queries.
    records = list(workload(int(count) // 50, draw(10), bodies=False))
    client.insert("otel_traces", exported_rows(records))
    sizes = "SELECT sum(data_uncompressed_bytes), sum(bytes_on_disk) FROM system.parts WHERE table = 'otel_traces'"
    sizes = [len(Encoder({}, {}).request(records)), *client.query(sizes).first_row]
    sent, plain, packed = (size / len(records) for size in sizes)
    print(f"Bytes a call of 10 tools: {sent:,.0f} as OTLP, {plain:,.0f} in columns, {packed:,.0f} on disk")
    for copy in range(1, 50):  # These are the exported spans again, a day later each time and with new ids.
        client.command(
            f"INSERT INTO otel_traces SELECT * REPLACE (Timestamp + INTERVAL {copy} DAY AS Timestamp, "
            f"lower(hex(sipHash128(TraceId, {copy}))) AS TraceId, "
            f"left(lower(hex(MD5(SpanId || '{copy}'))), 16) AS SpanId) "
            "FROM (SELECT * FROM otel_traces WHERE Timestamp < toDateTime('2026-01-02', 'UTC'))"
        )

    def ask(title):
        store = Store(ClickHouse(client))
        print(f"{store.count():,} calls, {title}")
        for label, query in {"why": lambda: store.why("get_me"), "tools": store.tools}.items():
            timed(label, query, repeat=1)

    ask("in the exporter's table as it is")
    client.command("SYSTEM START MERGES")
    client.command(f"ALTER TABLE otel_traces ADD COLUMN {BRIEF_COLUMN}")
    client.command(f"ALTER TABLE otel_traces MATERIALIZE COLUMN {BRIEF} SETTINGS mutations_sync = 1")
    client.command("SYSTEM STOP MERGES")
    ask(f"with the column {BRIEF}")


if __name__ == "__main__":
    isolation.isolate_process()
    benchmarks = {each.__name__: each for each in (questions, writing, migration, clickhouse)}
    if not sys.argv[1:] or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        benchmarks[sys.argv[1]](Path(temporary), *sys.argv[2:])
