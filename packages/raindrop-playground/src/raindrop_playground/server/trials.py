"""Trials over HTTP. One runs at a time, and goes on if the page that started it is closed."""

import threading
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from raindrop_playground import trials
from raindrop_playground.queries import Filter, Store
from raindrop_playground.server.http import Body, TheStore, answer, content
from raindrop_playground.server.playground import read_draft, read_json
from raindrop_playground.server.reading import Conditions
from raindrop_playground.trials.similar import plan_similar

MAX_CALLS = 1000
MAX_CONCURRENCY = 32

router = APIRouter(prefix="/api/trials")
_starting = threading.Lock()


class TrialRequest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """`draft` is the playground's. `filter` has the conditions of /api/calls, and replaces "similar".

    `renamed` is from the old name to the new of each tool that the draft renames.
    """

    draft: dict[str, Any]
    filter: dict[str, str | bool | None] | None = None
    renamed: dict[str, str] = {}
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_CALLS)] = trials.LIMIT
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=MAX_CONCURRENCY)] = trials.CONCURRENCY
    max_requests: Annotated[int, msgspec.Meta(ge=0)] | None = None


_TAKES_REQUEST = {"requestBody": content(TrialRequest)}


@router.post("/estimate", openapi_extra=_TAKES_REQUEST, responses={200: content(trials.Estimate)})
def estimate(store: TheStore, request: Request, body: Body) -> Response:
    """What trying a draft's edits on the calls like its source would send. Nothing is sent."""
    return answer(_plan(store, request, _read(body)).estimate)


@router.post("", status_code=201, openapi_extra=_TAKES_REQUEST, responses={201: content(trials.Summary)})
def start(store: TheStore, request: Request, body: Body) -> Response:
    """Starts that trial, which spends money."""
    asked = _read(body)
    with _starting:
        if (latest := _latest(request)) and not latest.wait(0):
            raise HTTPException(409, f"trial {latest.id} is still running")
        if not (plan := _plan(store, request, asked)).cases:
            raise HTTPException(400, " ".join(["There are no calls to try this on.", *plan.estimate.skipped]))
        request.app.state.trial = trials.Trial(plan, concurrency=asked.concurrency, max_requests=asked.max_requests)
        return answer(request.app.state.trial.result().summary, 201)


@router.get("", responses={200: content(list[trials.Summary])})
def listing(store: TheStore, request: Request, limit: Annotated[int, Query(ge=1, le=MAX_CALLS)] = 50) -> Response:
    """Trials, newest first."""
    found = {each.id: each for each in trials.kept(store, limit)}
    if (latest := _unsettled(request)) is not None:
        found[latest.id] = latest.summary
    return answer(sorted(found.values(), key=lambda each: each.start, reverse=True)[:limit])


@router.get("/{id}", responses={200: content(trials.Result)})
def trial(store: TheStore, request: Request, id: str, calls: bool = True) -> Response:
    """One trial, with both arms of each call. To follow one that is `running`, poll with `calls=false`."""
    result = _find(store, request, id)
    return answer(result if calls else result.summary)


@router.post("/{id}/stop", responses={200: content(trials.Summary)})
def stop(store: TheStore, request: Request, id: str) -> Response:
    """Closes the connections of a trial's requests in flight, and keeps what is known."""
    if (latest := _latest(request)) and _find(store, request, id).id == latest.id:
        latest.stop()
    return answer(_find(store, request, id).summary)


def _read(body: bytes) -> TrialRequest:
    try:
        return msgspec.convert(read_json(body), TrialRequest)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"this is not a request for a trial: {error}") from None


def _plan(store: Store, request: Request, asked: TrialRequest) -> trials.Plan:
    return plan_similar(store, read_draft(request, asked.draft), _filter(asked.filter), asked.limit, asked.renamed)


def _filter(conditions: dict[str, Any] | None) -> Filter | None:
    if conditions is None:
        return None
    try:
        return Conditions(**conditions).filter()
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _latest(request: Request) -> trials.Trial | None:
    return getattr(request.app.state, "trial", None)


def _unsettled(request: Request) -> trials.Result | None:
    """The latest trial that this server started, unless the store has all there is to know of it."""
    result = latest.result() if (latest := _latest(request)) else None
    return result if result is not None and (result.running or not result.kept) else None


def _find(store: Store, request: Request, id: str) -> trials.Result:
    latest = _unsettled(request)
    if latest is not None and (id == "last" or latest.id.startswith(id.lower())):
        return latest
    return trials.load(store, id)
