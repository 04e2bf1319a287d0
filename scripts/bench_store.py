"""Size and speed of the store.

    python scripts/bench_store.py sqlite [CALLS]       100,000 calls that each offer 117 tools
    python scripts/bench_store.py clickhouse [CALLS]   50,000 and 500,000 calls of 10 tools, on chdb

A time on SQLite is the best of three. CPU time is given too, as it holds on a busy machine.
"""

import gc
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import msgspec

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from raindrop.export.protobuf import Encoder
from raindrop.records import attributes as names
from raindrop.tools.model import ToolList
from raindrop_playground import Filter, Store, open_store
from support import data, isolation
from support.stores import TABLE, call, exported_rows, function

LISTS = 300
CALLS_PER_TRACE = 4


def catalog():
    if not data.DATA.is_dir():
        sys.exit(f"this needs the GitHub MCP server's catalog in {data.DATA}")
    return [
        function(tool["name"], tool["inputSchema"], description=tool["description"])
        for tool in data.catalog("github-v1.10.1")
    ]


def workload(count, lists, *, bodies):
    """Short, distinct prompts made of the catalog's words. Every second call calls a tool, with distinct arguments."""
    chance = random.Random(1)
    words = " ".join(tool.description for tool in catalog()).split()
    wire = {each: json.dumps([_wire(tool) for tool in each.tools]).encode() for each in lists} if bodies else {}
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


def _wire(tool):
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    return {"type": "function", "function": fields}


def draw(size):
    chance, tools = random.Random(2), catalog()
    return [ToolList(chance.sample(tools, size)) for _ in range(LISTS)]


def batches(records, size):
    while batch := [record for _, record in zip(range(size), records, strict=False)]:
        yield batch


def cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(label, action, repeat=3):
    runs = []
    for _ in range(repeat):
        wall, used = time.perf_counter(), cpu()
        action()
        runs.append((time.perf_counter() - wall, cpu() - used))
    wall, used = map(min, zip(*runs, strict=True))
    print(f"  {label:<34}{wall * 1000:8.0f} ms{used * 1000:8.0f} ms CPU", flush=True)
    return used


def sqlite(folder, count=100_000):
    store, spent = open_store(folder / "traces.db"), 0.0
    for batch in batches(workload(count, draw(117), bodies=True), 200):
        before = cpu()
        store.write(batch)
        spent += cpu() - before
    size = sum(file.stat().st_size for file in folder.iterdir())
    print(f"{count:,} calls of 117 tools, in {LISTS} orders, with bodies of {len(batch[0].body):,} bytes")
    print(f"  {size / count:,.0f} bytes a call on disk; {spent / count * 1e6:.0f} µs of CPU to write one")
    middle = store.calls(limit=count // 2).next
    for label, query in {
        "a page of calls": store.calls,
        "a page from the middle": lambda: store.calls(cursor=middle),
        "a page for one user": lambda: store.calls(Filter(user="user-7")),
        "a page for one tool": lambda: store.calls(Filter(tool="get_me")),
        "one call": lambda: store.call("last"),
        "a page of traces": store.traces,
        "a page of traces for one tool": lambda: store.traces(Filter(tool="get_me")),
        "one trace": lambda: store.trace("last"),
        "why": lambda: store.why("get_me"),
        "tools": store.tools,
    }.items():
        timed(label, lambda query=query: msgspec.json.encode(query()))

    def command(*args):
        subprocess.run([sys.executable, *args], check=True, capture_output=True)

    os.environ["RAINDROP_DB"] = store.location
    timed("python -c pass", lambda: command("-c", "pass"))
    for args in (["calls"], ["show"], ["why", "get_me"], ["tools"]):
        timed(f"raindrop {' '.join(args)}", lambda args=args: command("-m", "raindrop_playground", *args))
    timed("raindrop --help", lambda: command("-m", "raindrop_playground", "--help"))
    timed("raindrop run -- -c pass", lambda: command("-m", "raindrop_playground", "run", "--", "-c", "pass"))


def clickhouse(folder, count=500_000):
    import clickhouse_connect

    from raindrop_playground.store.clickhouse import ClickHouse

    client = clickhouse_connect.get_client(interface="chdb", path=str(folder))
    client.command(TABLE.format(name="otel_traces"))
    client.command("SYSTEM STOP MERGES")  # or they would run beside the queries
    records = list(workload(count // 50, draw(10), bodies=False))
    client.insert("otel_traces", exported_rows(records))
    sizes = "SELECT sum(data_uncompressed_bytes), sum(bytes_on_disk) FROM system.parts WHERE table = 'otel_traces'"
    sizes = [len(Encoder({}, {}).request(records)), *client.query(sizes).first_row]
    sent, plain, packed = (size / len(records) for size in sizes)
    print(f"Bytes a call of 10 tools: {sent:,.0f} as OTLP, {plain:,.0f} in columns, {packed:,.0f} on disk")

    store, used = Store(ClickHouse(client)), {}
    for copy in range(1, 50):  # the exported spans again, a day later each time and with new ids
        client.command(
            f"INSERT INTO otel_traces SELECT * REPLACE (Timestamp + INTERVAL {copy} DAY AS Timestamp, "
            f"lower(hex(sipHash128(TraceId, {copy}))) AS TraceId, "
            f"left(lower(hex(MD5(SpanId || '{copy}'))), 16) AS SpanId) "
            "FROM (SELECT * FROM otel_traces WHERE Timestamp < toDateTime('2026-01-02', 'UTC'))"
        )
        if copy in (4, 49):
            print(f"{(copy + 1) * len(records):,} calls, from {LISTS} lists")
            for label, query in {"why": lambda: store.why("get_me"), "tools": store.tools}.items():
                with peak_objects() as peak:
                    spent = timed(label, query, repeat=1)
                growth = spent / used.setdefault(label, spent)
                print(f"    {growth:.1f} times the first; {peak[0]:,} more objects at most")
    assert store.count() == 50 * len(records)


@contextmanager
def peak_objects():
    """How many more memory blocks Python holds at the worst moment, sampled every 5 ms."""
    gc.collect()
    before, peak, done = sys.getallocatedblocks(), [0], threading.Event()

    def watch():
        while not done.wait(0.005):
            peak[0] = max(peak[0], sys.getallocatedblocks() - before)

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


if __name__ == "__main__":
    isolation.isolate_process()
    engine, *sizes = sys.argv[1:] or ["sqlite"]
    with tempfile.TemporaryDirectory() as temporary:
        {"sqlite": sqlite, "clickhouse": clickhouse}[engine](Path(temporary), *map(int, sizes))
