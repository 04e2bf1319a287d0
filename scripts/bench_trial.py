"""How long `raindrop trial` takes, from start to exit, against a loopback provider that answers in 200 ms.

The ideal is the provider's time alone: calls / concurrency x 200 ms.
"""

import argparse
import asyncio
import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from aiohttp import web

from raindrop_playground import open_store
from support.isolation import isolate_process
from support.replays import ORDER, record

SECONDS = 0.2
CALL = {"id": "call_1", "type": "function", "function": {"name": "tool0", "arguments": '{"order": 1}'}}
ANSWER = {"choices": [{"message": {"role": "assistant", "tool_calls": [CALL]}, "finish_reason": "tool_calls"}]}


def fill(db: Path, calls: int, tools: int) -> None:
    about = "Does one thing to an order, and says what came of it. Use it when the customer asks for that."
    declared = [{"name": f"tool{number}", "description": about, "parameters": ORDER} for number in range(tools)]
    body = {"model": "gpt", "tools": [{"type": "function", "function": each} for each in declared]}
    store = open_store(db)
    for number in range(calls):
        record(store, "openai", body | {"messages": [{"role": "user", "content": f"Order {number}"}]}, answer=ANSWER)


async def answer(request: web.Request) -> web.Response:
    await request.read()
    await asyncio.sleep(SECONDS)
    return web.json_response(ANSWER)


async def measure(folder: Path, calls: int, concurrency: int) -> None:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    (edit := folder / "edit.json").write_text(json.dumps({"name": "tool1", "description": "New", "parameters": ORDER}))
    options = f"--edit {edit} --db {folder}/traces.db --limit {calls} --concurrency {concurrency} --yes --json"
    environment = os.environ | {"OPENAI_BASE_URL": f"http://127.0.0.1:{runner.addresses[0][1]}/v1"}

    start = time.monotonic()
    command = [sys.executable, "-m", "raindrop_playground", "trial", *options.split()]
    process = await asyncio.create_subprocess_exec(*command, env=environment, stdout=asyncio.subprocess.PIPE)
    result = json.loads((await process.communicate())[0])
    seconds, ideal = time.monotonic() - start, calls / concurrency * SECONDS
    await runner.cleanup()

    assert (result["verdict"], result["requests"]) == ("pass", calls), result["reason"]
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{calls:,} calls in {seconds:.1f} s, {seconds / ideal:.2f} times the ideal of {ideal:.1f} s")
    print(f"Sending took {result['seconds']:.1f} s. CPU: {used.ru_utime + used.ru_stime:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--tools", type=int, default=20)
    parser.add_argument("--concurrency", type=int, default=8)
    options = parser.parse_args()
    isolate_process()
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder, "traces.db"), options.calls, options.tools)
        asyncio.run(measure(Path(folder), options.calls, options.concurrency))


if __name__ == "__main__":
    main()
