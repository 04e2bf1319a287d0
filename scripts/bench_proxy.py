"""The latency and memory that `raindrop proxy` adds, against a loopback upstream. Linux only, for /proc.

Calls alternate between the upstream itself and the proxy, so that both meet the same load.
"""

import asyncio
import http.client
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import aiohttp
from aiohttp import web

from raindrop_playground import open_store
from support.isolation import isolate_process
from support.proxy import COMMAND, base_urls

CALLS, STREAMS, EVENTS = 400, 200, 100
PAUSE = 0.01  # between calls: a span is made after its answer has gone, while a program is busy with that
USAGE = {"prompt_tokens": 11, "completion_tokens": 7}
ANSWER = {"choices": [{"message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}], "usage": USAGE}
EVENT = b'data: {"choices":[{"index":0,"delta":{"content":"word "}}]}\n\n'
LAST = b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'


async def answer(request):
    await request.read()
    if "pause" not in request.query:
        return web.json_response(ANSWER)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(EVENTS):
        await response.write(EVENT)
        await asyncio.sleep(float(request.query["pause"]))
    await response.write_eof(LAST)
    return response


async def upstream():
    server = await asyncio.get_running_loop().create_server(web.Server(answer), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


def body(tools, stream=False):
    fields = {f"field_{number}": {"type": "string", "description": "What it holds. " * 6} for number in range(5)}
    function = {"description": "What it does. " * 8, "parameters": {"type": "object", "properties": fields}}
    declared = [{"type": "function", "function": {"name": f"tool_{number}", **function}} for number in range(tools)]
    messages = [{"role": "user", "content": "Hello"}]
    return json.dumps({"model": "m", "messages": messages, "tools": declared, "stream": stream}).encode()


def timed(connection, path, sent):
    """Milliseconds to the first and the last byte of the answer's body."""
    time.sleep(PAUSE)
    start = time.perf_counter()
    connection.request("POST", path, sent)
    response = connection.getresponse()
    response.read(1)
    first = time.perf_counter()
    response.read()
    assert response.status == 200
    return (first - start) * 1000, (time.perf_counter() - start) * 1000


def compare(label, urls, sent, query=""):
    ends = [(http.client.HTTPConnection(url.netloc), f"{url.path}/chat/completions{query}") for url in urls]
    rounds = [[timed(connection, path, sent) for connection, path in ends] for _ in range(CALLS)]
    for index, name in enumerate((", first byte", ", last byte")) if query else [(1, "")]:
        direct, proxied = (statistics.median(each[side][index] for each in rounds) for side in (0, 1))
        print(f"{label + name:44}{direct:8.2f}{proxied:9.2f}{proxied - direct:8.2f}{proxied / direct:7.1f}")


async def burst(url):
    async def one(session):
        async with session.post(f"{url.geturl()}/chat/completions?pause=0.02", data=sent) as response:
            assert await response.read() == EVENT * EVENTS + LAST

    sent, start = body(128, stream=True), time.perf_counter()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(one(session) for _ in range(STREAMS)))
    return time.perf_counter() - start


def megabytes(process, field):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def main(db):
    served = subprocess.Popen([sys.executable, __file__, "upstream"], stdout=subprocess.PIPE, text=True)
    origin = f"http://127.0.0.1:{int(served.stdout.readline())}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    proxy = subprocess.Popen([*COMMAND, "--db", db], env=os.environ | base_urls(origin), **pipes)
    try:
        urls = [urlsplit(f"{origin}/v1"), urlsplit(proxy.stdout.readline().strip().partition("=")[2])]
        idle = megabytes(proxy, "VmRSS")
        print(f"{f'median ms of {CALLS} calls':44}  direct  proxied   added  ratio")
        for tools in (0, 10, 128):
            compare(f"{tools} tools ({len(body(tools)) / 1000:.0f} KB)", urls, body(tools))
        compare(f"10 tools, {EVENTS} events at once", urls, body(10, stream=True), "?pause=0")
        after_calls = megabytes(proxy, "VmRSS")
        direct, proxied = (asyncio.run(burst(url)) for url in urls)
        print(f"{STREAMS} streams at once, 128 tools: {direct:.2f} s direct, {proxied:.2f} s proxied")
        time.sleep(1)  # for the store's writes
        peak = megabytes(proxy, "VmHWM")
        print(f"memory: {idle:.0f} MB idle, {after_calls:.0f} MB after the calls, {peak:.0f} MB at the streams' peak")
    finally:
        for process in (proxy, served):
            process.terminate()
            process.wait()
    print(f"recorded {open_store(db).count()} of {4 * CALLS + STREAMS} calls; load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    isolate_process()
    if sys.argv[1:] == ["upstream"]:
        asyncio.run(upstream())
    else:
        with tempfile.TemporaryDirectory() as directory:
            main(f"{directory}/traces.db")
