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

CALLS_A_TURN = 5  # the first refills the CPU's caches after the other children, and does not count
ROUND = 5  # turns, after which a peer may drop out
ROUND_NS = 100_000_000  # of our calls; a round that is shorter earns more
COPIES = 3  # where a process lies in memory moves its time by a percent, which is much of what we add to a stream

_shuffler = random.Random(0)


def _shuffled(items):
    return _shuffler.sample(list(items), len(items))


class Failed(Exception):
    pass


@dataclass(eq=False)
class Child:
    connection: object
    product: str = "bare"
    twin: "Child | None" = None
    receiver: collector.Collector | None = None
    turns: list[float] = field(default_factory=list)  # nanoseconds a call

    def ask(self, command, *arguments):
        self.connection.send((command, arguments))
        result, error = self.connection.recv()
        if error:
            raise Failed(error)
        return result

    def added(self):
        return statistics.median(own - bare for own, bare in zip(self.turns, self.twin.turns, strict=False))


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
            child.turns = []
            child.ask("load", workload)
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
        self._take_turns(running, rounds)
        elsewhere = {  # a call's share of other threads and of the flush
            child: (child.ask("flush") - before) / (len(child.turns) * CALLS_A_TURN)
            for child, before in started.items()
            if child.turns
        }
        added = {}
        for child in running:
            try:
                self._spans(child, cases, len(child.turns) * CALLS_A_TURN)
            except Failed as failure:
                failures[child.product] = str(failure)
            added.setdefault(child.product, []).append(child.added() + elsewhere[child] - elsewhere[child.twin])
        figures = {product: round(statistics.median(each) / 1000, 1) for product, each in added.items()}
        return {"bare": round(statistics.median(self.twins[0].turns) / 1000), **figures, **failures}

    @staticmethod
    def _warm_up(child, cases):
        child.ask("rewind")
        child.ask("run", max(len(cases), 3))
        child.ask("rewind")
        return child.ask("flush")

    def _take_turns(self, running, rounds):
        """Short calls get up to four times the rounds. A peer stops early once it is plainly not the fastest."""
        ours = self.children[0]
        for done in range(4 * rounds):
            if done >= rounds and sum(ours.turns) * CALLS_A_TURN > rounds * ROUND_NS:
                break
            for _ in range(ROUND):
                for twin in _shuffled(dict.fromkeys(child.twin for child in running)):  # kin meet the same moment
                    for child in _shuffled([twin, *(child for child in running if child.twin is twin)]):
                        child.turns.append(statistics.fmean(child.ask("run", CALLS_A_TURN)[1:]))
            added = {child: child.added() for child in running if child.product not in OURS}
            limit = 2 * min(added.values(), default=0) + 0.1 * statistics.median(ours.turns) + 200_000
            running = [child for child in running if added.get(child, 0) <= limit]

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
