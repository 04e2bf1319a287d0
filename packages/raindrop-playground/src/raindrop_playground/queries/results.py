"""What the queries return. Encoded as they are, these are the JSON of the command line and of the Query API."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from raindrop.tools.comparison import Diff
from raindrop.tools.jsonio import Json
from raindrop_playground.store.arguments import ToolCall


class Page[T](Struct):
    items: list[T]  # newest first
    next: str | None  # the cursor of the following page


class Call(Struct, kw_only=True):
    id: str
    trace_id: str
    start: datetime
    seconds: float
    provider: str | None
    model: str | None
    tools: list[str] | None  # None if unknown
    capture: str | None
    source: str | None
    unknown: str | None  # why the list is unknown
    digest: str | None
    choice: Json | None
    called: list[str]
    input_tokens: int | None
    output_tokens: int | None
    outcome: str | None
    error: str | None
    user: str | None
    conversation: str | None
    event: str | None
    replay_of: str | None  # None unless it is a replay; empty for a replay that was started from nothing


class CallDetail(Call, kw_only=True):
    definitions: list[Json] | None
    tool_tokens: list[int] | None  # an estimate for each definition
    system: list[Json]
    messages: list[Json]
    output: list[Json]
    parameters: Json
    format: str | None
    has_body: bool
    tool_calls: list[ToolCall]
    previous: str | None
    changes: Diff | None  # since `previous`; None if there is none, or if either list is unknown
    replays: list[Call]
    attributes: dict[str, Any]  # all but the list, the body and the messages


class Trace(Struct, kw_only=True):
    id: str
    name: str
    start: datetime
    seconds: float
    span_count: int
    call_count: int
    models: list[str]
    user: str | None
    conversation: str | None
    called: list[str]
    input_tokens: int
    output_tokens: int
    failed: bool
    replay: bool


class Span(Struct, kw_only=True):
    id: str
    parent_id: str | None
    name: str
    kind: str
    offset: float  # seconds from the start of the trace
    seconds: float
    error: str | None
    attributes: dict[str, Any]
    call: Call | None
    changes: Diff | None  # since the trace's previous call


class TraceDetail(Trace, kw_only=True):
    spans: list[Span]
    grid: dict[str, list[str]]  # each tool's verdict at each call


class Judged(Call, kw_only=True):
    verdict: str
    reason: str


class Reason(Struct):
    verdict: str
    reason: str
    count: int


class Why(Struct, kw_only=True):
    tool: str
    total: int
    counts: dict[str, int]
    reasons: list[Reason]
    similar: list[str]  # names like the tool's, if no call has ever seen it
    calls: list[Judged]
    next: str | None


class ToolUsage(Struct):
    name: str
    offered: int = 0  # model calls whose captured list held it
    listed: int = 0  # model calls whose catalog or override held it
    called: int = 0
    invalid_arguments: int = 0
    never_offered: int = 0  # calls to it by a model that provably did not have it
    versions: int = 0
    estimated_tokens: int = 0  # spent on its definition, over all the calls that offered it
    estimated_tokens_each: int = 0  # of its latest definition


class Usage(Struct, kw_only=True):
    calls: int
    unknown_calls: int
    estimated_tokens: int
    tools: list[ToolUsage]  # costliest first


class Pruned(Struct):
    calls: int
    spans: int
    traces: int
