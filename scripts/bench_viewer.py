"""How long `raindrop ui` takes to start, to show each page, and to take spans.

    python scripts/bench_viewer.py [STORE]

The store holds 100,000 calls that each offer 117 tools, and is made if it does not exist. A page's time runs from the
start of a full load in headless Chromium until its data is in the document, and is the best of five. Its CPU time,
which holds on a busy machine, is that of the server and of all Chromium's processes together. It needs Linux.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import httpx
from bench_store import batches, draw, workload  # it puts tests/ on the path

from raindrop.export.protobuf import Encoder
from raindrop_playground import open_store
from support import isolation
from support.viewer import chromium, viewer, watched_page

CALLS = 100_000
REPEAT = 5
WATCH = """
window.shown = new Promise((resolve) => new MutationObserver(() => {
  if (document.querySelector(decodeURIComponent(location.hash.slice(1)) || "main")) resolve(performance.now());
}).observe(document, { childList: true, subtree: true }));
"""


def report(label, milliseconds, cpu=None):
    print(f"  {label:<34}{milliseconds:8.0f} ms", f"{cpu:8.0f} ms CPU" if cpu else "", flush=True)


def cpu_used(ui, session):
    ticks = Path(f"/proc/{ui.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    browser = sum(each["cpuTime"] for each in session.send("SystemInfo.getProcessInfo")["processInfo"])
    return 1000 * (sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + browser)


def start(db):
    began = time.perf_counter()
    with viewer(db) as ui, httpx.Client(verify=False) as client:  # plain HTTP: loading certificates would be timed
        client.get(ui.origin + "/api/calls", headers=ui.headers).raise_for_status()
        return (time.perf_counter() - began) * 1000


def pages(db):
    with viewer(db) as ui, chromium() as browser, watched_page(browser, ui.origin) as page:
        page.add_init_script(WATCH)
        page.goto(ui.url)
        session = browser.new_browser_cdp_session()
        for label, (path, content) in {
            "calls": ("/", "tbody tr"),
            "calls with one tool": ("/?tool=get_me", "tbody tr"),
            "traces": ("/traces", "tbody tr"),
            "a trace and its first call": ("/traces/last?tool=get_me", ".definitions li"),
            "tools": ("/tools", ".usage tbody tr"),
            "why": ("/why/get_me", "tbody tr"),
            "playground": ("/playground?call=last", ".answer summary"),
        }.items():
            times = []
            for _ in range(REPEAT):
                page.goto("about:blank")
                time.sleep(0.5)  # the server finishes what the last page asked for
                before = cpu_used(ui, session)
                page.goto(f"{path}#{content}")
                times.append((page.evaluate("shown"), cpu_used(ui, session) - before))
            report(label, *map(min, zip(*times, strict=True)))


def ingest(db):
    exports = [Encoder({}, {}).request(batch) for batch in batches(workload(1200, draw(117)[:3], bodies=False), 200)]
    with viewer(db) as ui, httpx.Client(headers={"Content-Type": "application/x-protobuf"}, timeout=60) as client:
        posts = [client.post(ui.origin + "/v1/traces", content=body).raise_for_status() for body in exports]
    best = min(post.elapsed.total_seconds() for post in posts)
    report(f"OTLP, 200 calls in {len(exports[0]) / 1e6:.0f} MB", best * 1000)


if __name__ == "__main__":
    isolation.isolate_process()
    with tempfile.TemporaryDirectory() as folder:
        db = Path(sys.argv[1] if sys.argv[1:] else f"{folder}/traces.db")
        store = open_store(db)
        if not db.exists():
            for batch in batches(workload(CALLS, draw(117), bodies=True), 200):
                store.write(batch)
        print(f"{store.count():,} calls")
        report("from the command to an answer", min(start(db) for _ in range(REPEAT)))
        pages(db)
        ingest(f"{folder}/ingested.db")
