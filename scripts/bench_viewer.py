"""How long each page of `raindrop ui` takes on a million calls and on a thousand, and how it starts and takes spans.

    python scripts/bench_viewer.py [STORE]

STORE holds a million calls of store_workload.py, and is made if it does not exist. A page's time runs from the start of
a full load in headless Chromium until its data is in the document, and is the best of five. Its CPU time, which holds
on a busy machine, is that of the server and of all Chromium's processes together. It needs Linux.
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
from bench_store import batches, draw, workload  # It puts tests/ on the path.
from store_workload import build

from raindrop.export.protobuf import Encoder
from raindrop_playground import open_store
from support import isolation
from support.viewer import chromium, viewer, watched_page

REPEAT = 5
PAGES = {  # Each has its path, and a selector for what shows that it has loaded.
    "calls": ("/", "tbody tr"),
    "a search": ("/?search=repository", "tbody tr"),
    "failed calls of one tool": ("/?called=list_issues&failed=true", "main .panel"),
    "traces": ("/traces", "tbody tr"),
    "a trace and its first call": ("/traces/last?tool=list_issues", ".definitions li"),
    "tools": ("/tools", ".usage tbody tr"),
    "why": ("/why/list_issues", "tbody tr"),
    "history": ("/history", ".timeline"),
    "history's cache breaks": ("/history", "[aria-busy=false] .timeline"),
    "playground": ("/playground?call=last", ".answer summary"),
    "trials": ("/trials", "main .panel"),
}
WATCH = """
window.shown = new Promise((resolve) => new MutationObserver(() => {
  if (document.querySelector(decodeURIComponent(location.hash.slice(1)) || "main")) resolve(performance.now());
}).observe(document, { childList: true, subtree: true }));
"""


def report(label, milliseconds):
    print(f"{label:<34}{milliseconds:6.0f} ms", flush=True)


def cpu_used(ui, session):
    ticks = Path(f"/proc/{ui.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    browser = sum(each["cpuTime"] for each in session.send("SystemInfo.getProcessInfo")["processInfo"])
    return 1000 * (sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + browser)


def start(db):
    began = time.perf_counter()
    with viewer(db) as ui, httpx.Client(verify=False) as client:  # plain HTTP: loading certificates would be timed
        client.get(ui.origin + "/api/calls", headers=ui.headers).raise_for_status()
        return (time.perf_counter() - began) * 1000


def load(page, ui, session, path, selector):
    """The elapsed time and the CPU time."""
    page.goto("about:blank")
    time.sleep(0.5)  # The server finishes what the last page asked for.
    before = cpu_used(ui, session)
    page.goto(f"{path}#{selector}")
    return page.evaluate("shown"), cpu_used(ui, session) - before


def pages(small, large):
    with ExitStack() as stack:
        browser, sides = stack.enter_context(chromium()), []
        session = browser.new_browser_cdp_session()
        for db in (small, large):
            ui = stack.enter_context(viewer(db))
            page = stack.enter_context(watched_page(browser, ui.origin))
            page.add_init_script(WATCH)
            page.goto(ui.url)
            sides.append((page, ui, session))
        print(f"{'ms, small and large':<34}{'elapsed':>20}{'CPU':>20}")
        for label, target in PAGES.items():
            # The stores take turns, so that a busy spell of the machine falls on both.
            rounds = [[load(*side, *target) for side in sides] for _ in range(REPEAT)]
            best = [map(min, zip(*times, strict=True)) for times in zip(*rounds, strict=True)]
            cells = (f"{few:7.0f}{many:7.0f}{many / few:5.1f}x" for few, many in zip(*best, strict=True))
            print(f"{label:<34}{''.join(cells)}", flush=True)


def ingest(db):
    exports = [Encoder({}, {}).request(batch) for batch in batches(workload(1200, draw(117)[:3], bodies=False), 200)]
    with viewer(db) as ui, httpx.Client(headers={"Content-Type": "application/x-protobuf"}, timeout=60) as client:
        posts = [client.post(ui.origin + "/v1/traces", content=body).raise_for_status() for body in exports]
    best = min(post.elapsed.total_seconds() for post in posts)
    report(f"OTLP, 200 calls in {len(exports[0]) / 1e6:.0f} MB", best * 1000)


if __name__ == "__main__":
    isolation.isolate_process()
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.db"), Path(sys.argv[1] if sys.argv[1:] else f"{folder}/large.db")
        build(small, 1000)
        if not large.exists():
            build(large)
        print(f"{open_store(small).count():,} calls and {open_store(large).count():,}")
        pages(small, large)
        report("from the command to an answer", min(start(large) for _ in range(REPEAT)))
        ingest(f"{folder}/ingested.db")
