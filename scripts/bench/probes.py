"""Measurements that each need one fresh process. Prints JSON."""

import asyncio
import gc
import json
import os
import sys
import time
import timeit
import warnings
from pathlib import Path

import child
import products
import workloads
from callers import NOWHERE

from support.isolation import isolate_process


async def startup(product, url):
    """What import, set-up, the first span and its export add to a process that has made openai calls already."""
    runner = await child.warm_up("openai", False, ["10"])
    gc.collect()
    cpu, memory = time.process_time(), _resident_bytes()
    flush = products.start(product, "openai", url)
    await runner.run(1)
    flush()
    return {"ms": round((time.process_time() - cpu) * 1e3), "mib": round((_resident_bytes() - memory) / 2**20, 1)}


def _resident_bytes():
    statm = Path("/proc/self/statm")
    return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") if statm.exists() else 0


async def idle():
    """The patches that one uncaptured call passes, replayed around a stub, in units of one empty wrapt wrapper."""
    import boto3
    import wrapt
    from botocore.awsrequest import AWSResponse

    import raindrop
    from raindrop import plugins

    passed, found, patch = [], {}, plugins.patch

    def spy(owner, name, wrapper, when):
        def note(wrapped, instance, args, kwargs):
            passed.append((wrapper, when, instance, args, kwargs))
            return wrapper(wrapped, instance, args, kwargs) if when is None or when() else wrapped(*args, **kwargs)

        patch(owner, name, note)

    def empty(wrapped, instance, args, kwargs):
        return wrapped(*args, **kwargs)

    def ratio(wrapper, when, instance, args, kwargs):
        stubs = [type("Stub", (), {"method": lambda *args, **kwargs: None}) for _ in range(3)]
        patch(stubs[0], "method", wrapper, when)
        wrapt.wrap_function_wrapper(stubs[1], "method", empty)
        names = {"instance": instance, "args": args, "kwargs": kwargs}
        call = "bind(instance, type(instance))(*args, **kwargs)"
        timers = [timeit.Timer(call, globals=names | {"bind": vars(stub)["method"].__get__}) for stub in stubs]
        ours, least, bare = map(min, zip(*([timer.timeit(200) for timer in timers] for _ in range(200)), strict=True))
        return round((ours - bare) / (least - bare), 1)

    plugins.patch = spy
    raindrop.init(auto_instrument=False, endpoint=NOWHERE)
    raindrop.analytics.set_default(None)  # as when only some other client is wrapped
    for sdk in ("openai", "anthropic", "bedrock", "genai"):
        runner = await child.warm_up(sdk, False, ["none"])
        passed.clear()
        await runner.run(1)
        found[sdk] = [ratio(*call) for call in passed]

    raindrop.init(endpoint=NOWHERE)
    queues = boto3.client("sqs", endpoint_url=NOWHERE, region_name="us-east-1")
    answer = AWSResponse(NOWHERE, 200, {}, None)
    answer._content = b"{}"
    queues.meta.events.register("before-send", lambda **_: answer)
    passed.clear()
    queues.list_queues()
    return {**found, "sqs": [ratio(*call) for call in passed]}


async def convert():
    """Milliseconds to convert openai's declarations, in process."""
    import raindrop.tools

    jobs = {
        "To anthropic": ("convert(declarations, to='anthropic')", "gc.enable()"),
        "To gemini": ("convert(declarations, to='gemini')", "gc.enable()"),
        "To anthropic, with Python's garbage collector off": ("convert(declarations, to='anthropic')", "gc.disable()"),
        "`json.loads` of the same list, for scale": ("json.loads(text)", "gc.enable()"),
    }
    found = {label: {} for label in jobs}
    for count in (10, 1_000, 10_000):
        text = workloads.case("openai", workloads.tools(count), 1).request
        names = globals() | {"convert": raindrop.tools.convert, "declarations": json.loads(text)["tools"], "text": text}
        for label, (statement, setup) in jobs.items():
            timer = timeit.Timer(statement, setup, time.process_time, names)
            found[label][count] = round(min(timer.repeat(5, 1)) * 1e3, 2)
    return found


if __name__ == "__main__":
    isolate_process()
    warnings.simplefilter("ignore")
    name, *arguments = json.loads(sys.argv[1])
    print(json.dumps(asyncio.run({"startup": startup, "idle": idle, "convert": convert}[name](*arguments))))
