"""Replay over HTTP. The server keeps no state: each request carries its whole draft."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse

from raindrop.tools.jsonio import Json, dumps, loads
from raindrop_playground import replay
from raindrop_playground.queries import Store
from raindrop_playground.server.http import Body, TheStore, answer, content

MAX_RUNS = 50
RUNS_AT_ONCE = 4

router = APIRouter(prefix="/api/replay")
_TAKES_DRAFT = {"requestBody": content(replay.Draft)}


@router.get("/providers")
def providers() -> Response:
    """The providers, each with its choice modes and parameters, and whether its SDK and key are present."""
    return answer(replay.providers())


@router.get("/draft", responses={200: content(replay.Draft)})
def draft(store: TheStore, call: str | None = None) -> Response:
    """An editable copy of a call, or an empty draft. Each tool is JSON text."""
    found = replay.draft(store, call)
    if found.tools is not None:
        found.tools = list(map(dumps, found.tools))
    return answer(found)


@router.get("/variants", responses={200: content(list[replay.Variant])})
def variants(store: TheStore, call: str) -> Response:
    """All of a call's replays, grouped by the request that they sent."""
    return answer(replay.variants(store, call))


@router.post("/prepare", openapi_extra=_TAKES_DRAFT)
def prepare(store: TheStore, request: Request, body: Body) -> Response:
    """What a draft would send, with its `losses`, `warnings` and `refusals`. Nothing is sent."""
    return answer(replay.prepare(store, read_draft(request, read_json(body))).to_json())


@router.post("", openapi_extra=_TAKES_DRAFT, response_class=StreamingResponse)
def send(
    store: TheStore, request: Request, body: Body, repeat: Annotated[int, Query(ge=1, le=MAX_RUNS)] = 1
) -> Response:
    """Sends a draft. Streams JSON lines: for each `run`, `partial` events with its answer so far, then `done`."""
    prepared = replay.prepare(store, read_draft(request, read_json(body)))
    if prepared.refusals:
        raise HTTPException(400, " ".join(prepared.refusals))
    return StreamingResponse(_events(store, prepared, repeat), media_type="application/x-ndjson")


def read_draft(request: Request, fields: Any) -> replay.Draft:
    """Only whoever started the server decides which of its variables may go to which address."""
    found = replay.Draft.read(fields)
    if found.key_env and (found.key_env, (found.base_url or "").strip().rstrip("/")) not in request.app.state.keys:
        raise HTTPException(403, "To send this variable to this base URL, start with: raindrop ui --key-env NAME=URL")
    return found


def read_json(body: bytes) -> Any:
    try:
        return loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from error


async def _events(store: Store, prepared: replay.Prepared, repeat: int) -> AsyncIterator[str]:
    """Runs cost money, so when the client goes away those in flight are cancelled and the rest never start."""
    loop, events = asyncio.get_running_loop(), asyncio.Queue[Json]()
    runs: list[replay.Run] = []
    wanted = True

    def run(index: int) -> None:
        try:
            runs.append(started := replay.send(store, prepared))
            if not wanted:
                started.cancel()
            for event in started:
                loop.call_soon_threadsafe(events.put_nowait, {"run": index, **event})
        except Exception as error:
            failed = {"run": index, "type": "done", "outcome": "failed", "sent": False, "error": str(error)}
            loop.call_soon_threadsafe(events.put_nowait, failed)

    pool = ThreadPoolExecutor(RUNS_AT_ONCE)
    try:
        for index in range(repeat):
            pool.submit(run, index)
        while repeat:
            event = await events.get()
            repeat -= event["type"] == "done"
            yield dumps(event) + "\n"
    finally:
        wanted = False
        pool.shutdown(wait=False, cancel_futures=True)
        for each in runs:
            loop.run_in_executor(None, each.cancel)  # it writes to the store
