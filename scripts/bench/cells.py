"""The CPU that each product adds to a call. All of them take short turns on one CPU, so they meet the same machine."""

import json
import os
import random
import statistics
import subprocess
from dataclasses import dataclass, field
from multiprocessing import Pipe
from pathlib import Path

import collector
import environments
import workloads
from products import OURS

ROUND = 25  # calls, after which a peer may drop out
ROUND_NS = 300_000_000  # of our calls; a round that is shorter earns more
CALLS_A_TURN = 5  # the first refills the CPU's caches after the other children, and does not count
LONG_NS = 4_000_000  # a longer call is a turn by itself, or the machine's speed would change within a pair of turns
BATCH_BYTES = 3 << 20  # of requests, as in our exporter; larger exports would mostly time the machine's page faults
COPIES = 4  # where a process lies in memory moves its time by a percent, which is much of what we add to a stream

_shuffler = random.Random(0)


def _shuffled(items):
    return _shuffler.sample(list(items), len(items))


class Failed(Exception):
    pass


@dataclass(eq=False)
class Child:
    connection: object
    product: str = "bare"
    twin: Child | None = None
    receiver: collector.Collector | None = None
    calls: int = 0
    turns: list[float] = field(default_factory=list)  # nanoseconds of CPU a call
    waits: list[list[int]] = field(default_factory=list)  # in each turn, the nanoseconds that each call took

    def ask(self, command, *arguments):
        self.connection.send((command, arguments))
        return self.answer()

    def answer(self):
        result, error = self.connection.recv()
        if error:
            raise Failed(error)
        return result

    def take_turn(self, calls):
        spent = self.ask("run", calls)
        cpu, waits = zip(*spent[1:] or spent, strict=True)
        self.turns.append(statistics.fmean(cpu))
        self.waits.append(waits)
        self.calls += calls


def added(*copies):
    return statistics.median(own - bare for c in copies for own, bare in zip(c.turns, c.twin.turns, strict=False))


def slowest_added(child):
    """The 99th percentile of how much longer a call kept its caller than the bare calls of the same turn did."""
    turns = zip(child.waits, child.twin.waits, strict=False)
    extra = [wait - statistics.median(bare) for own, bare in turns for wait in own]
    return statistics.quantiles(extra, n=100, method="inclusive")[98]


def _flush(children):
    """All at once, so that they share the CPU and meet the same machine here too."""
    for child in children:
        child.connection.send(("flush", ()))
    return {child: child.answer() for child in children}


def launch(environment, script, arguments, **options):
    settings = {**os.environ, "PYTHONPATH": str(environments.ROOT / "tests"), "PYTHONHASHSEED": "0"}
    settings["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # or any SDK would import Logfire before the clock starts
    settings.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [environments.python(environment), Path(__file__).with_name(script), json.dumps(arguments)]
    with (environments.CACHE / f"{environment}.log").open("a") as log:
        return subprocess.Popen(command, env=settings, cwd=environments.CACHE, stderr=log, **options)


class Contest:
    """One SDK. Each product's child has a bare twin, forked from the same warm process. Ours come in copies."""

    def __init__(self, sdk, asynchronous, peers):
        self.sdk, self.processes, self.children, self.twins, self.unable = sdk, [], [], [], {}
        for environment, products in [*[("raindrop", OURS)] * COPIES, *((peer, (peer,)) for peer in peers)]:
            ours, theirs = zip(*(Pipe() for _ in range(len(products) + 1)), strict=True)
            descriptors = [end.fileno() for end in theirs]
            self.processes.append(
                launch(environment, "child.py", [sdk, asynchronous, descriptors], pass_fds=descriptors)
            )
            self.twins.append(twin := Child(ours[0]))
            for connection, product in zip(ours[1:], products, strict=True):
                self.children.append(Child(connection, product, twin, collector.Collector()))
        for twin in self.twins:
            twin.ask("start", "bare", "")
        for child in self.children:
            try:
                child.ask("start", child.product, child.receiver.url)
            except Failed as failure:
                self.unable[child.product] = str(failure)

    def close(self):
        for child in (*self.children, *self.twins):
            child.connection.close()
        for process in self.processes:
            process.wait()

    def measure(self, workload, rounds):
        """Microseconds added by each product; for one that does not record the tools, the reason."""
        cases, failures, started, recorded = workloads.cases(self.sdk, workload), dict(self.unable), {}, []
        for child in (*self.children, *self.twins):
            child.calls, child.turns, child.waits = 0, [], []
            child.ask("load", workload)
        is_long = min(cpu for cpu, _ in self.twins[0].ask("run", CALLS_A_TURN)) > LONG_NS
        for twin in self.twins:
            started[twin] = self._warm_up(twin, cases)
        for child in self.children:
            if child.product in failures:
                continue
            try:
                if child.product == "floor":
                    child.ask("be_floor", recorded)
                started[child] = self._warm_up(child, cases)
                spans = self._spans(child, cases, max(len(cases), 3))
                if child.product == "raindrop":
                    recorded = [collector.attributes(span) for span in spans[: len(cases)]]
            except Failed as failure:
                failures[child.product] = str(failure)

        running = [child for child in self.children if child.product not in failures]
        batch = max(1, BATCH_BYTES // (ROUND * len(cases[0].request)))
        self._take_turns(running, rounds, 1 if is_long else CALLS_A_TURN, batch)
        # A call's share of other threads and of flushes.
        elsewhere = {child: (spent - started[child]) / (child.calls or 1) for child, spent in _flush(started).items()}
        figures = {"p99": {}}
        for product in dict.fromkeys(child.product for child in running):
            copies = [child for child in running if child.product == product]
            try:
                for child in copies:
                    self._spans(child, cases, child.calls)
            except Failed as failure:
                failures[product] = str(failure)
            share = statistics.fmean(elsewhere[child] - elsewhere[child.twin] for child in copies)
            figures[product] = round((added(*copies) + share) / 1000, 1)
            figures["p99"][product] = round(statistics.median(map(slowest_added, copies)) / 1000)
        return {"bare": round(statistics.median(self.twins[0].turns) / 1000), **figures, **failures}

    @staticmethod
    def _warm_up(child, cases):
        child.ask("rewind")
        child.ask("run", max(len(cases), 3))
        child.ask("rewind")
        return child.ask("flush")

    def _take_turns(self, running, rounds, calls, batch):
        """Short calls get up to eight times the rounds. A peer stops early once it is plainly not the fastest."""
        ours = self.children[0]
        for done in range(8 * rounds):
            if done >= rounds and sum(ours.turns) * calls > rounds * ROUND_NS:
                break
            if done % batch == 0:
                _flush([*running, *self.twins])
            for _ in range(ROUND // calls):
                for twin in _shuffled(dict.fromkeys(child.twin for child in running)):  # kin meet the same moment
                    for child in _shuffled([twin, *(child for child in running if child.twin is twin)]):
                        child.take_turn(calls)
            peers = {child: added(child) for child in running if child.product not in OURS}
            limit = 2 * min(peers.values(), default=0) + 0.1 * statistics.median(ours.turns) + 200_000
            running = [child for child in running if peers.get(child, 0) <= limit]

    @staticmethod
    def _spans(child, cases, calls):
        """Every call must have left a span that holds its tools."""
        spans = child.receiver.take()
        if child.product == "noise":
            return []
        if not spans:
            raise Failed("no spans")
        found = [span for span in spans if any(collector.holds(span, case.names) for case in cases)]
        if len(found) < calls:
            raise Failed("no tools" if not found else "some spans lack the tools")
        return found
