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
LEAST_TURNS = 5

_shuffler = random.Random(0)


class Failed(Exception):
    pass


@dataclass(eq=False)
class Child:
    connection: object
    turns: list[float] = field(default_factory=list)  # nanoseconds a call

    def ask(self, command, *arguments):
        self.connection.send((command, arguments))
        result, error = self.connection.recv()
        if error:
            raise Failed(error)
        return result


def launch(environment, script, arguments, **options):
    settings = {**os.environ, "PYTHONPATH": str(environments.ROOT / "tests"), "PYTHONHASHSEED": "0"}
    settings["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # or any SDK would import Logfire before the clock starts
    settings.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [environments.python(environment), Path(__file__).with_name(script), json.dumps(arguments)]
    with (environments.CACHE / f"{environment}.log").open("a") as log:
        return subprocess.Popen(command, env=settings, cwd=environments.CACHE, stderr=log, **options)


class Contest:
    """One SDK. Each product's child has a bare twin, forked from the same warm process."""

    def __init__(self, sdk, asynchronous, peers):
        self.sdk, self.processes = sdk, []
        self.children, self.twins, self.collectors, self.unable = {}, {}, {}, {}
        for environment, products in {"raindrop": OURS, **{peer: (peer,) for peer in peers}}.items():
            ours, theirs = zip(*(Pipe() for _ in range(len(products) + 1)), strict=True)
            descriptors = [end.fileno() for end in theirs]
            self.processes.append(
                launch(environment, "child.py", [sdk, asynchronous, descriptors], pass_fds=descriptors)
            )
            twin, *children = map(Child, ours)
            self.children |= zip(products, children, strict=True)
            self.twins |= dict.fromkeys(products, twin)
        for twin in set(self.twins.values()):
            twin.ask("start", "bare", "")
        for product, child in self.children.items():
            self.collectors[product] = collector.Collector()
            try:
                child.ask("start", product, self.collectors[product].url)
            except Failed as failure:
                self.unable[product] = str(failure)

    def close(self):
        for child in {*self.children.values(), *self.twins.values()}:
            child.connection.close()
        for process in self.processes:
            process.wait()

    def measure(self, workload, seconds):
        """Microseconds added by each product; for one that does not record the tools, the reason."""
        cases, results, started, recorded = workloads.cases(self.sdk, workload), dict(self.unable), {}, []
        for child in {*self.children.values(), *self.twins.values()}:
            child.turns = []
            child.ask("load", workload)
        for twin in set(self.twins.values()):
            started[twin] = self._warm_up(twin, cases)
        for product, child in self.children.items():
            if product in results:
                continue
            try:
                if product == "floor":
                    child.ask("be_floor", recorded)
                started[child] = self._warm_up(child, cases)
                spans = self._spans(product, cases, max(len(cases), 3))
                if product == "raindrop":
                    recorded = [collector.attributes(span) for span in spans[: len(cases)]]
            except Failed as failure:
                results[product] = str(failure)

        running = [product for product in self.children if product not in results]
        self._take_turns(running, seconds)
        elsewhere = {  # a call's share of other threads and of the flush
            child: (child.ask("flush") - before) / (len(child.turns) * CALLS_A_TURN)
            for child, before in started.items()
            if child.turns
        }
        for product in running:
            child, twin = self.children[product], self.twins[product]
            added = statistics.median(own - bare for own, bare in zip(child.turns, twin.turns, strict=False))
            try:
                self._spans(product, cases, len(child.turns) * CALLS_A_TURN)
                results[product] = round((added + elsewhere[child] - elsewhere[twin]) / 1000, 1)
            except Failed as failure:
                results[product] = str(failure)
        return {"bare": round(statistics.median(self.twins["raindrop"].turns) / 1000), **results}

    @staticmethod
    def _warm_up(child, cases):
        child.ask("rewind")
        child.ask("run", max(len(cases), 3))
        child.ask("rewind")
        return child.ask("flush")

    def _take_turns(self, running, seconds):
        """A peer stops early once it is plainly not the fastest. The rest go on until ours has had its time."""
        ours = self.children["raindrop"]
        while len(ours.turns) < LEAST_TURNS or (
            sum(ours.turns) * CALLS_A_TURN < seconds * 1e9 and len(ours.turns) < 120
        ):
            order = list(dict.fromkeys(each[product] for product in running for each in (self.twins, self.children)))
            for child in _shuffler.sample(order, len(order)):
                child.turns.append(statistics.fmean(child.ask("run", CALLS_A_TURN)[1:]))
            if len(ours.turns) % LEAST_TURNS == 0:
                added = {p: self._added(p) for p in running if p not in OURS}
                limit = 2 * min(added.values(), default=0) + 0.1 * statistics.median(ours.turns) + 200_000
                running = [product for product in running if added.get(product, 0) <= limit]

    def _added(self, product):
        return statistics.median(self.children[product].turns) - statistics.median(self.twins[product].turns)

    def _spans(self, product, cases, calls):
        """Every call must have left a span that holds its tools."""
        spans = self.collectors[product].take()
        if product == "noise":
            return []
        if not spans:
            raise Failed("no spans")
        found = [span for span in spans if any(collector.holds(span, case.names) for case in cases)]
        if len(found) < calls:
            raise Failed("no tools" if not found else "some spans lack the tools")
        return found
