"""Runs in a product's environment: warms an SDK up, then forks the children that the driver gives turns to."""

import asyncio
import contextlib
import gc
import json
import os
import sys
import time
import warnings
from multiprocessing.connection import Connection

import products
import workloads
from callers import CALLERS

from support.isolation import isolate_process


class Runner:
    """Its coroutines are the driver's commands."""

    def __init__(self, sdk, asynchronous):
        self.sdk, self.caller = sdk, CALLERS[sdk](asynchronous)
        self.flush_spans, self.after_call = lambda: None, lambda: None
        self.serial = self.flushing = 0

    async def start(self, product, url):
        os.environ["OTEL_BSP_SCHEDULE_DELAY"] = "600000"  # or the wait for other children's turns would shrink batches
        if product == "floor":
            self.provider = products.stock_provider(url)
            self.flush_spans = self.provider.force_flush
        elif product not in ("bare", "noise"):
            self.flush_spans = products.start(product, self.sdk, url)
        await self.caller.open()

    async def load(self, workload):
        self.cases, self.after_call = workloads.cases(self.sdk, workload), lambda: None

    async def be_floor(self, attributes):
        """One parse of the request and of the response, and one span with ready-made attributes."""
        from msgspec.json import decode

        tracer = self.provider.get_tracer("floor")
        answers = {id(case): _as_one_document(case) for case in self.cases}

        def after_call():
            decode(self.caller.sent), decode(answers[id(self.caller.case)])
            tracer.start_span("chat", attributes=attributes[self.serial % len(self.cases)]).end()

        self.after_call = after_call

    async def run(self, count):
        """For each of `count` calls, this thread's CPU and the time that it waited in all, in nanoseconds."""
        caller, spent = self.caller, []
        for _ in range(count):
            caller.case = self.cases[self.serial % len(self.cases)]
            arguments = caller.prepare(caller.case.arguments(self.serial))
            cpu, clock = time.thread_time_ns(), time.perf_counter_ns()
            await caller.call(arguments)
            self.after_call()
            spent.append((time.thread_time_ns() - cpu, time.perf_counter_ns() - clock))
            self.serial += 1
        return spent

    async def flush(self):
        """Nanoseconds so far that `run` has not reported: on other threads, and in flushes."""
        start = time.thread_time_ns()
        self.flush_spans()
        self.flushing += time.thread_time_ns() - start
        return self.flushing + time.process_time_ns() - time.thread_time_ns()

    async def rewind(self):
        self.serial += -self.serial % len(self.cases)
        gc.collect()
        gc.freeze()  # a full collection would charge one call for the whole heap


def _as_one_document(case):
    if not case.stream:
        return case.chunks[0]
    found = (
        chunk[chunk.find(b'{"') : chunk.rfind(b"}", 0, -4 if chunk[0] == 0 else None) + 1] for chunk in case.chunks
    )
    return b"[%b]" % b",".join(filter(None, found))


async def warm_up(sdk, asynchronous, workloads=("10", "stream")):
    runner = Runner(sdk, asynchronous)
    await runner.start("bare", "")
    for workload in workloads:
        await runner.load(workload)
        await runner.run(2)
    return runner


async def serve(runner, connection):
    with contextlib.suppress(EOFError):
        while True:
            command, arguments = connection.recv()
            try:
                connection.send((await getattr(runner, command)(*arguments), None))
            except Exception as error:
                connection.send((None, f"{type(error).__name__}: {error}"))


def main(sdk, asynchronous, descriptors):
    isolate_process()
    warnings.simplefilter("ignore")
    asyncio.run(warm_up(sdk, asynchronous))
    gc.freeze()
    for descriptor in descriptors:
        if os.fork() == 0:
            asyncio.run(serve(Runner(sdk, asynchronous), Connection(descriptor)))
            os._exit(0)
        os.close(descriptor)
    for _ in descriptors:
        os.wait()


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
