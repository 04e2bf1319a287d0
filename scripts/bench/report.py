"""The results as Markdown tables and as a chart."""

import os
import platform
import re
import statistics
from pathlib import Path

from environments import ROOT
from products import PEERS
from workloads import WORKLOADS

SDKS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "bedrock": "Bedrock",
    "genai": "google-genai",
    "langchain": "LangChain",
}
WAYS = {"raindrop": "Our exporter", "raindrop-provider": "Your provider"}
TARGETS = {"raindrop": 0.5, "raindrop-provider": 1.0}
"""For the median over the SDKs of each workload with tools, as a ratio to the fastest peer."""


def machine(versions):
    about = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    cpu = f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"
    return {"about": f"{cpu}, {platform.system()}, Python {platform.python_version()}", "versions": versions}


def tables(results):
    """By name. Those that docs/performance.md has a block for also go there."""
    rows = [row for row in results.get("calls", ()) if _fastest(row)]
    standard = [row for row in rows if row["workload"] in WORKLOADS]
    sources = {
        "summary": (_summary, standard),
        "calls": (_calls, standard),
        "peers": (_peers, [row for row in results.get("calls", ()) if row["workload"] in WORKLOADS]),
        "data": (_calls, [row for row in rows if row not in standard]),
        "startup": (_startup, results.get("startup")),
        "idle": (_idle, results.get("idle")),
        "convert": (_convert, results.get("convert")),
        "machine": (_machine, results["machine"]),
    }
    return {name: make(source) for name, (make, source) in sources.items() if source}


def write_docs(blocks, results):
    page = ROOT / "docs" / "performance.md"
    text = page.read_text()
    for name, block in blocks.items():
        before, found, rest = text.partition(f"<!-- {name} -->\n")
        if found:
            text = f"{before}<!-- {name} -->\n{block}\n{rest[rest.index('<!-- end -->') :]}"
    page.write_text(text)
    for row in results.get("calls", ()):
        if (row["sdk"], row["mode"], row["workload"]) == ("openai", "sync", "128"):
            (ROOT / "docs" / "images").mkdir(exist_ok=True)
            (ROOT / "docs" / "images" / "speed.svg").write_text(chart(row))


def _measured(value):
    return isinstance(value, int | float)


def _fastest(row):
    """The fastest peer that records the tools, if we and any peer do."""
    peers = [peer for peer in PEERS if _measured(row.get(peer))]
    return min(peers, key=row.get) if peers and all(_measured(row[way]) for way in (*WAYS, "floor")) else None


def _ratio(row, way):
    return row[way] / row[_fastest(row)]


def _p99_ratio(row, way):
    return row["p99"][way] / row["p99"][_fastest(row)]


def _table(headers, rows, text_columns=1):
    rule = ["---"] * text_columns + ["--:"] * (len(headers) - text_columns)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (headers, rule, *rows))


def _number(value):
    return f"{value:,.0f}" if _measured(value) else value if str(value).startswith(("no ", "some ")) else "raises"


def _label(row):
    return [f"{SDKS[row['sdk']]}, {row['mode']}", WORKLOADS.get(row["workload"], row["workload"])]


def _summary(rows):
    lines = []
    for workload, label in WORKLOADS.items():
        if found := [row for row in rows if row["workload"] == workload]:
            lines.append([label, *(cell for way in WAYS for cell in _medians(found, way, judged=workload != "none"))])
    headers = [f"{name}: {figure}" for name in WAYS.values() for figure in ("CPU (range)", "caller's p99")]
    return _table(["Workload", *headers], lines)


def _medians(rows, way, judged):
    ratios = [_ratio(row, way) for row in rows]
    cpu, p99 = statistics.median(ratios), statistics.median(_p99_ratio(row, way) for row in rows)

    def verdict(ratio, target):
        return " **miss**" if judged and ratio > target else ""

    spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
    return f"{cpu:.2f} {spread}{verdict(cpu, TARGETS[way])}", f"{p99:.2f}{verdict(p99, 1)}"


def _calls(rows):
    lines = []
    for row in rows:
        peer = _fastest(row)
        ours = [f"{_number(row[way])} ({_ratio(row, way):.2f})" for way in WAYS]
        others = [_number(row[key]) for key in (peer, "floor", "noise")]
        p99 = " / ".join(_number(row["p99"][key]) for key in (*WAYS, peer))
        lines.append([*_label(row), *ours, *others, p99])
    return _table(["SDK", "Workload", *WAYS.values(), "Fastest peer", "Floor", "Noise", "p99 of the three"], lines, 2)


def _peers(rows):
    peers = [peer for peer in PEERS if peer in rows[0]]
    lines = [[*_label(row), *(_number(row[key]) for key in ("bare", "raindrop", *peers))] for row in rows]
    return _table(["SDK", "Workload", "Bare call", "Ours", *map(PEERS.get, peers)], lines, 2)


def _startup(found):
    names = {"raindrop-core": "Ours, the core alone", "raindrop": "Ours, every package installed", **PEERS}
    return _table(["", "CPU, ms", "Memory, MiB"], [[names[name], *cost.values()] for name, cost in found.items()])


def _idle(found):
    names = {sdk: f"{name}, not captured" for sdk, name in SDKS.items()} | {"sqs": "boto3 on SQS, with capture on"}
    lines = [[names[sdk], len(each), max(each), f"{sum(each):.1f}"] for sdk, each in found.items()]
    return _table(["Call", "Seams passed", "The costliest", "All together"], lines)


def _convert(found):
    counts = [f"{int(count):,} tools" for count in next(iter(found.values()))]
    return _table(["", *counts], [[target, *(f"{ms:,}" for ms in each.values())] for target, each in found.items()])


def _machine(found):
    return f"{found['about']}. " + ", ".join(f"{name} {version}" for name, version in found["versions"].items()) + "."


def chart(row):
    names = {"raindrop": "This project", "raindrop-provider": "This project, on your provider", **PEERS}
    bars = sorted((row[key], name, key in WAYS) for key, name in names.items() if _measured(row.get(key)))
    height, scale = 60 + 30 * len(bars), 400 / bars[-1][0]
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" width="720" role="img" '
        'font-family="system-ui, sans-serif" font-size="14" fill="#1f2328">',
        f'<rect width="720" height="{height}" rx="6" fill="#fff"/>',
        '<text x="20" y="30" font-weight="600">CPU added to an openai call with 128 tools, export included</text>',
    ]
    for index, (microseconds, name, ours) in enumerate(bars):
        top, width = 48 + 30 * index, max(microseconds * scale, 1)
        shapes += [
            f'<text x="225" y="{top + 15}" text-anchor="end">{name}</text>',
            f'<rect x="235" y="{top}" width="{width:.1f}" height="20" fill="{"#0969da" if ours else "#afb8c1"}"/>',
            f'<text x="{243 + width:.1f}" y="{top + 15}">{microseconds / 1000:.2f} ms</text>',
        ]
    return "\n".join([*shapes, "</svg>\n"])
