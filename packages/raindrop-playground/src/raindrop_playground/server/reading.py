"""The Query API. Each route is one query of the store."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from raindrop.tools.comparison import Diff
from raindrop_playground.queries import Filter
from raindrop_playground.queries.results import (
    CacheReport,
    Call,
    CallDetail,
    History,
    Page,
    Trace,
    TraceDetail,
    Usage,
    Why,
)
from raindrop_playground.queries.verdicts import VERDICTS
from raindrop_playground.server.http import TheStore, answer, content

MAX_PAGE = 1000

router = APIRouter(prefix="/api")


class Conditions(BaseModel, extra="forbid"):  # A misspelt filter must not pass for "everything".
    search: str | None = Field(None, description="Words that the prompt, answer, arguments or results must hold.")
    since: str | None = Field(None, description="An age such as `2h` or `7d`, or an ISO 8601 time.")
    until: str | None = Field(None, description="Like `since`.")
    user: str | None = None
    conversation: str | None = None
    event: str | None = None
    agent: str | None = None
    service: str | None = Field(None, description="The resource's `service.name`.")
    release: str | None = Field(None, description="The resource's `service.version`.")
    environment: str | None = Field(None, description="The resource's `deployment.environment.name`.")
    model: str | None = None
    provider: str | None = None
    tool: str | None = Field(None, description="Calls that list this tool, or called it.")
    called: str | None = Field(None, description="Calls that called this tool.")
    failed: bool = Field(False, description="Calls that failed, or one of whose tools did.")
    invalid: bool = Field(False, description="Calls that gave a tool invalid arguments.")
    expected: bool = Field(False, description="Calls that carry an expectation.")
    trace: str | None = Field(None, description="A trace's id.")
    run: str | None = Field(None, description="The id of one `raindrop run`.")
    replay_of: str | None = Field(None, description="Replays of this call.")
    trial: str | None = Field(None, description="The runs of this trial.")
    replays: bool = Field(False, description="Whether lists include replays. Statistics never do.")

    def filter(self) -> Filter:
        return Filter(**{name: getattr(self, name) for name in Conditions.model_fields})


class Paging(Conditions):
    limit: int = Field(50, ge=0, le=MAX_PAGE, description=f"The size of a page, at most {MAX_PAGE}.")
    cursor: str | None = Field(None, description="The `next` of the page before.")


class Judging(Paging):
    verdict: str | None = Field(None, description=f"Narrows the calls, not the counts: {', '.join(VERDICTS)}.")


class Changes(Conditions):
    tool_name: str | None = Field(None, description="Only the changes to this tool.")
    limit: int = Field(10, ge=0, le=MAX_PAGE, description="The most changes for each agent.")


class Breaks(Conditions):
    limit: int = Field(50, ge=0, le=MAX_PAGE, description="The most breaks to list. The sums are of all.")


class Expectation(BaseModel, extra="forbid"):
    tools: list[str] = Field(description="The tools that the call should have called; empty for none.")


@router.get("/calls", responses={200: content(Page[Call])})
def calls(store: TheStore, query: Annotated[Paging, Query()]) -> Response:
    """Model calls, newest first. `tools` is a list of names, or null if the list is unknown."""
    return answer(store.calls(query.filter(), query.limit, query.cursor))


@router.get("/calls/{id}", responses={200: content(CallDetail)})
def call(store: TheStore, id: str, replays: bool = False) -> Response:
    """One call with its messages, its tools' definitions and outcomes, and what changed since the previous call."""
    return answer(store.call(id, replays=replays))


@router.put("/calls/{id}/expected", responses={200: content(Call)})
def expect(store: TheStore, id: str, expectation: Expectation) -> Response:
    """Records what a call should have called."""
    return answer(store.expect(id, expectation.tools))


@router.delete("/calls/{id}/expected", responses={200: content(Call)})
def forget_expectation(store: TheStore, id: str) -> Response:
    """Takes a call's expectation back."""
    return answer(store.expect(id, None))


@router.get("/traces", responses={200: content(Page[Trace])})
def traces(store: TheStore, query: Annotated[Paging, Query()]) -> Response:
    """Traces, newest first. A filter keeps those with a call that passes it."""
    return answer(store.traces(query.filter(), query.limit, query.cursor))


@router.get("/traces/{id}", responses={200: content(TraceDetail)})
def trace(store: TheStore, id: str, replays: bool = False) -> Response:
    """One trace with its spans, and each tool's verdict at each of its model calls."""
    return answer(store.trace(id, replays=replays))


@router.get("/tools", responses={200: content(Usage)})
def tools(store: TheStore, query: Annotated[Conditions, Query()]) -> Response:
    """How often each tool was offered and called, costliest first. Token figures are estimates."""
    return answer(store.tools(query.filter()))


@router.get("/tools/{name:path}")
def definition(store: TheStore, name: str, query: Annotated[Conditions, Query()]) -> Response:
    """A tool's latest definition among the calls: `call`, and `document` as the JSON text of `ai.prompt.tools`."""
    found, tool = store.definition(name, query.filter())
    return answer({"call": found.id, "document": tool.to_json()})


@router.get("/cache", responses={200: content(CacheReport)})
def cache(store: TheStore, query: Annotated[Breaks, Query()]) -> Response:
    """The calls that missed a prompt cache because their tools changed, by cause and costliest first."""
    return answer(store.cache(query.filter(), query.limit))


@router.get("/history", responses={200: content(History)})
def history(store: TheStore, query: Annotated[Changes, Query()]) -> Response:
    """For each agent, when its list changed, in which release, and how."""
    return answer(store.history(query.tool_name, query.filter(), query.limit))


@router.get("/why/{name:path}", responses={200: content(Why)})
def why(store: TheStore, name: str, query: Annotated[Judging, Query()]) -> Response:
    """Sorts calls by what they prove about a tool: called, offered, barred, not offered, in a catalog, or unknown."""
    return answer(store.why(name, query.filter(), query.verdict, query.limit, query.cursor))


@router.get("/diff", responses={200: content(Diff)})
def diff(store: TheStore, a: str, b: str) -> Response:
    """The tools that were added, removed, changed and reordered from call `a` to call `b`."""
    return answer(store.diff(a, b))


@router.get("/status")
def status(store: TheStore) -> Response:
    """The store's `location`, whether it is `writable`, and a `version` that changes with every write."""
    return answer({"location": store.location, "writable": store.writable, "version": store.marker()})
