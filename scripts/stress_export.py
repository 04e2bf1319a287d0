"""The large runs behind docs/export.md: real openai calls, exported to a loopback collector that refuses over 4 MiB.

    python scripts/stress_export.py [burst] [outage] [distinct] [concurrent] [encode]

Each run is a process of its own, and this one is its collector. The provider is an in-memory transport, so that
calls follow each other as fast as the SDK allows. Exits 1 if a span is lost, repeated or mixed up.
"""

import asyncio
import json
import subprocess
import sys
import threading
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.isolation import isolate_process

CALLS = {"burst": 10_000, "outage": 600, "distinct": 100_000, "concurrent": 4_200}
OUTAGE_SECONDS = 60
MESSAGE = {"role": "assistant", "content": "Hello there"}
ANSWER = {"id": "c", "model": "m", "choices": [{"index": 0, "message": MESSAGE, "finish_reason": "stop"}]}


def tools(count, name):
    """About 850 bytes each, as in real MCP catalogs."""
    fields = {f"field_{n}": {"type": "string", "description": f"What field {n} of the record holds"} for n in range(8)}
    shape = {"description": "Looks a record up. " * 8, "parameters": {"type": "object", "properties": fields}}
    return [{"type": "function", "function": {"name": f"{name}.{n}", **shape}} for n in range(count)]


def clients():
    import httpx2
    import openai

    async def later(request):
        await asyncio.sleep(0.01)
        return httpx2.Response(200, json=ANSWER)

    at_once = httpx2.MockTransport(lambda request: httpx2.Response(200, json=ANSWER))
    url = "http://127.0.0.1/v1"  # never connected to
    return (
        openai.OpenAI(base_url=url, http_client=httpx2.Client(transport=at_once)),
        openai.AsyncOpenAI(base_url=url, http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(later))),
    )


def ask(client, name, offered):
    # extra_body skips the SDK's slow walk over the tools, which would give the exporter time to catch up.
    messages = [{"role": "user", "content": "Hi"}]
    return client.chat.completions.create(model=name, messages=messages, extra_body={"tools": offered})


def megabytes(field="VmRSS"):
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return round(int(status[field].split()[0]) / 1000, 1)


def application(run, url):
    import raindrop

    client, async_client = clients()
    shared = tools(128, "shared")
    ask(client, "warm-up", shared)
    before, start, figures = megabytes(), time.monotonic(), {}
    raindrop.init(endpoint=url)
    if run == "concurrent":

        def in_thread(name):
            with raindrop.begin(name):
                ask(client, name, tools(3, name))

        async def in_task(name):
            with raindrop.begin(name):
                await ask(async_client, name, tools(3, name))

        async def all_tasks():
            await asyncio.gather(*(in_task(f"task{n}") for n in range(1000)))

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(in_thread, (f"thread{n}" for n in range(CALLS[run] - 1000))))
        asyncio.run(all_tasks())
    else:
        print(flush=True)  # an outage is timed from here
        for number in range(CALLS[run]):
            name = f"m{number}" if run == "distinct" else "shared"
            ask(client, name, shared if name == "shared" else tools(10, name))
            if run == "outage":
                time.sleep(max(start + (number + 1) / 10 - time.monotonic(), 0))
            elif run == "distinct" and (number + 1) % 20_000 == 0:
                figures.setdefault("growth_mb_every_20000", []).append(round(megabytes() - before, 1))
    figures["calls_per_second"] = round(CALLS[run] / (time.monotonic() - start))
    figures["flushed"] = raindrop.flush(60)
    print(json.dumps({**figures, "peak_growth_mb": round(megabytes("VmHWM") - before, 1)}))


def collect(run):
    from support.collector import Collector, decode

    ids, wrong, refused = [], [], []

    class Counting(Collector):
        def record(self, request):
            if request.status != 200:
                refused.append(request.status)
            for span in decode(request.body):
                if model := span.attributes.get("gen_ai.request.model"):
                    ids.append(span.span_id)
                    documents = span.attributes["ai.prompt.tools"]
                    user = span.attributes.get("traceloop.association.properties.user_id", model)
                    count = {"distinct": 10, "concurrent": 3}.get(run, 128)
                    if user != model or len(documents) != count or any(f'"{model}.' not in d for d in documents):
                        wrong.append(span.span_id)

    with Counting() as collector:
        if run == "outage":
            collector.stop()
        command = [sys.executable, __file__, "--application", run, collector.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            if run == "outage":
                child.stdout.readline()
                threading.Timer(OUTAGE_SECONDS, collector.start).start()
            figures = json.loads(child.stdout.read())
    counts = {"calls": CALLS[run], "arrived": len(set(ids)), "repeated": len(ids) - len(set(ids))}
    print(run, {**counts, "wrong": len(wrong), "refused": len(refused), **figures}, flush=True)
    return len(set(ids)) == len(ids) == CALLS[run] and not wrong


def encode():
    """Microseconds a span, in batches of 25 as a real call records them, beside OpenTelemetry's encoder."""
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    import raindrop.testing
    from raindrop.export.exporter import readable
    from raindrop.export.protobuf import Encoder

    client, encoder = clients()[0], Encoder({}, {})
    for count in (0, 128):
        with raindrop.testing.capture() as calls:
            for number in range(25):
                with raindrop.begin(f"user{number}", "support", convo_id=f"c{number}"):
                    ask(client, "m", tools(count, "shared"))
        records = [call.record for call in calls]
        spans = list(map(readable, records))
        ours, stock = (
            min(timeit.repeat(job, number=4, repeat=30, timer=time.process_time)) * 1e4
            for job in (lambda r=records: encoder.request(r), lambda s=spans: encode_spans(s).SerializeToString())
        )
        size = f"{len(spans[0].attributes)} attributes, {count} tools"
        print(f"encode {size}: {ours:.1f} us, stock {stock:.1f} us, ratio {ours / stock:.2f}")
    return True


if __name__ == "__main__":
    isolate_process()
    if sys.argv[1:2] == ["--application"]:
        application(*sys.argv[2:])
    elif unknown := set(sys.argv[1:]) - {*CALLS, "encode"}:
        sys.exit(f"no run is named {unknown.pop()}\n\n{__doc__}")
    else:
        passed = [encode() if run == "encode" else collect(run) for run in sys.argv[1:] or [*CALLS, "encode"]]
        sys.exit(not all(passed))
