"""Measures the CPU that we and our peers add to a model call. docs/performance.md has the method and the results."""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

import cells
import environments
import report
import workloads
from products import OURS, PEERS

from support.isolation import isolate_process

PARTS = ("calls", "startup", "idle", "convert")


def read_arguments():
    parser = argparse.ArgumentParser(prog="python scripts/bench", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sdk", nargs="+", choices=workloads.FORMATS, default=list(workloads.FORMATS))
    parser.add_argument("--mode", nargs="+", choices=("sync", "async"), default=["sync", "async"])
    parser.add_argument("--peer", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--workload", nargs="+", choices=workloads.WORKLOADS, default=list(workloads.WORKLOADS))
    parser.add_argument(
        "--data",
        nargs="+",
        type=Path,
        default=[],
        metavar="FILE",
        help="more workloads: MCP catalogs (.json) and recorded exchanges (.jsonl)",
    )
    parser.add_argument("--quick", action="store_true", help="a sixth of the calls, and so noisier")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here")
    parser.add_argument("--reuse", type=Path, metavar="FILE", help="measure nothing, and report these results")
    parser.add_argument("--docs", action="store_true", help="rewrite the tables and the chart in docs/")
    arguments = parser.parse_args()
    for path in arguments.data:
        if not (path.is_file() and path.suffix in (".json", ".jsonl")):
            parser.error(f"{path} is not a .json or .jsonl file")
    return arguments


def take_a_cpu(free):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {free.get()})


def contest(sdk, mode, arguments):
    data = [str(path.resolve()) for path in arguments.data if mode == arguments.mode[0]]
    rows, entrants = [], cells.Contest(sdk, mode == "async", arguments.peer)
    for workload in [*arguments.workload, *data]:
        if workloads.cases(sdk, workload):
            added = entrants.measure(workload, rounds=1 if arguments.quick else 6)
            rows.append({"sdk": sdk, "mode": mode, "workload": Path(workload).name, **added})
            print(json.dumps(rows[-1]), file=sys.stderr)
    entrants.close()
    return rows


def measure_calls(arguments):
    """Each contest has a CPU to itself."""
    cpus = sorted(os.sched_getaffinity(0))[:4] if hasattr(os, "sched_getaffinity") else [0]
    context = multiprocessing.get_context("fork")
    free = context.SimpleQueue()
    for cpu in cpus:
        free.put(cpu)
    with ProcessPoolExecutor(len(cpus), context, take_a_cpu, (free,)) as pool:
        jobs = [pool.submit(contest, sdk, mode, arguments) for sdk in arguments.sdk for mode in arguments.mode]
        return [row for job in jobs for row in job.result()]


def probe(environment, *arguments):
    process = cells.launch(environment, "probes.py", arguments, stdout=-1)
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"{arguments[0]} failed; see {environments.CACHE / environment}.log")
    return json.loads(output)


def measure_startup(arguments):
    """The least of several fresh processes, taken in turn. The first may have to compile its modules."""
    receiver = cells.collector.Collector()
    entrants = {"raindrop-core": "raindrop", "raindrop": "raindrop", **{peer: peer for peer in arguments.peer}}
    runs = {environment: [] for environment in entrants}
    for _ in range(2 if arguments.quick else 5):
        for environment, product in entrants.items():
            runs[environment].append(probe(environment, "startup", product, receiver.url))
            if not receiver.take():
                sys.exit(f"{environment} sent no span")
    return {name: {key: min(run[key] for run in found) for key in found[0]} for name, found in runs.items()}


def measure(arguments):
    names = ["raindrop", *["raindrop-core"] * ("startup" in arguments.part), *arguments.peer]
    for name in names:
        environments.prepare(name)
    isolate_process()
    measures = {
        "calls": measure_calls,
        "startup": measure_startup,
        "idle": lambda _: probe("raindrop", "idle"),
        "convert": lambda _: probe("raindrop", "convert"),
    }
    results = {part: measures[part](arguments) for part in arguments.part}
    results["machine"] = report.machine({k: v for name in names for k, v in environments.versions(name).items()})
    return results


def main():
    arguments = read_arguments()
    results = json.loads(arguments.reuse.read_text()) if arguments.reuse else measure(arguments)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    tables = report.tables(results)
    print("\n\n".join(tables.values()))
    if arguments.docs:
        report.write_docs(tables, results)
    if failed := [row for row in results.get("calls", ()) if any(isinstance(row[name], str) for name in OURS)]:
        sys.exit(f"we failed in {len(failed)} cells, the first being {failed[0]}")


if __name__ == "__main__":
    main()
