"""What the queries return. Encoded as they are, these are the JSON of the command line and of the Query API."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from raindrop.tools.comparison import Changed, Diff
from raindrop.tools.findings import Finding
from raindrop.tools.jsonio import Json
from raindrop.tools.model import Tool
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
    response_model: str | None
    tools: list[str] | None  # None if unknown
    capture: str | None
    source: str | None
    unknown: str | None  # why the list is unknown
    digest: str | None
    choice: Json | None
    called: list[str]
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None  # these are among the input tokens
    cache_write_tokens: int | None  # and so are these
    cache_write_1h_tokens: int | None  # those of the writes that are kept for an hour
    reasoning_tokens: int | None  # these are among the output tokens
    cost_usd: float | None  # None if the price or the usage is unknown
    outcome: str | None
    ending: str | None  # token_limit, content_filter, malformed_call or unrecorded; None if it ended as usual
    error: str | None
    prompt: str | None  # the start of the latest user message
    failed_tools: list[str] | None  # those of `called` that failed; None where the store cannot tell
    expected: list[str] | None  # what it should have called; None if nobody has said
    agent: str | None
    service: str | None
    release: str | None
    environment: str | None
    user: str | None
    conversation: str | None
    event: str | None
    replay_of: str | None  # None unless it is a replay; empty for a replay that was started from nothing
    trial: str | None  # the trial that this call is a run of


class ToolUse(ToolCall, kw_only=True):
    """A tool call, with what came of it."""

    outcome: str  # failed, returned or unanswered
    result: Any  # as the model was given it, or else as the tool's span has it
    error: str | None  # set if it failed
    seconds: float | None  # known if the tool had a span
    repeated: bool  # the model had already made this call, with the same arguments, since the user last spoke
    never_offered: bool  # the model provably did not have the tool


class ServerOffer(Struct, kw_only=True):
    """What became of an MCP server's tools on the way to one request."""

    name: str
    version: str | None
    listed: int
    offered: dict[str, str]  # from a name in the request to the name that the server listed
    ambiguous: list[str]  # names in the request that may or may not be this server's
    left_out: list[str]  # listed, and provably not in the request
    altered: list[Changed]  # from the listing to the request, by the name in the request


class CallDetail(Call, kw_only=True):
    definitions: list[Json] | None
    tool_tokens: list[int] | None  # an estimate for each definition
    system: list[Json]
    messages: list[Json]
    output: list[Json]
    parameters: Json
    format: str | None
    has_body: bool
    remarks: list[str]  # what went wrong with the answer, in sentences
    tool_calls: list[ToolUse]
    previous: str | None  # the same agent's previous call, or a replay's source
    changes: Diff | None  # since `previous`; None if there is none, or if the lists cannot be compared
    replays: list[Call]
    servers: list[ServerOffer]
    attributes: dict[str, Any]  # all but the list, the body and the messages


class Trace(Struct, kw_only=True):
    id: str
    name: str
    start: datetime
    seconds: float
    span_count: int
    call_count: int
    models: list[str]
    prompt: str | None  # that of its first call
    user: str | None
    conversation: str | None
    called: list[str]
    input_tokens: int
    output_tokens: int
    cost_usd: float | None  # None if no call has a cost
    unpriced_calls: int  # those that `cost_usd` leaves out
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
    tool_calls: list[ToolUse]  # of a model call
    previous: str | None  # the same agent's previous call, which may be in an earlier trace
    changes: Diff | None  # since `previous`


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


class Cause(Struct):
    # never_offered, token_limit, content_filter, malformed_call, call_as_text, invalid, failed, repeated, other_agents
    kind: str
    count: int
    text: str  # a whole sentence


class Common(Struct):
    """An error or a result that a tool gave, and how often."""

    text: str
    count: int


class LastListed(Struct):
    version: str | None
    time: datetime  # of the latest call that referred to a listing with the tool


class ServerVerdict(Struct, kw_only=True):
    """The calls for which an MCP server did one thing with a tool."""

    name: str
    version: str | None
    status: str  # offered, left_out (listed, but not in the request), not_listed or ambiguous
    calls: int
    offered_as: str | None  # its name in the request
    last_listed: LastListed | None  # set if it is not listed here, but this server has listed it


class Why(Struct, kw_only=True):
    tool: str
    known: bool  # false if no call in the store ever held or called this name, and no server listed it
    similar: list[str]  # names like it, if it is not known; or its other names, if requests held it under several
    causes: list[Cause]  # likeliest first
    total: int
    counts: dict[str, int]
    turns: dict[str, int]  # traces, each under the first verdict that any of its calls has
    reasons: list[Reason]
    failed: int | None  # calls to it that failed; None where the store cannot tell
    errors: list[Common]  # commonest first
    usual_result: Common | None  # set if most of its results are the same
    servers: list[ServerVerdict]
    calls: list[Judged]
    next: str | None


class ToolUsage(Struct):
    name: str
    offered: int = 0  # model calls whose captured list held it
    listed: int = 0  # model calls whose catalog or override held it
    called: int = 0
    invalid_arguments: int = 0
    failed: int | None = None  # these three are None where the store cannot tell
    unanswered: int | None = None
    repeated: int | None = None
    errors: list[Common] = []  # commonest first
    usual_result: Common | None = None  # set if most of its results are the same
    never_offered: int = 0  # calls to it by a model that provably did not have it
    versions: int = 0
    estimated_tokens: int = 0  # spent on its definition, over all the calls that offered it
    estimated_tokens_each: int = 0  # of its latest definition
    cost_usd: float | None = None  # what `estimated_tokens` cost; None if no call that offered it has a cost
    server: str | None = None  # the MCP server that it is from
    possible_servers: list[str] = []  # set in place of `server` if the match is ambiguous


class ServerUsage(Struct, kw_only=True):
    name: str
    versions: list[str]  # the most recently used last
    listed: int  # distinct tools
    offered: int  # those of them that any call had, or may have had
    called: int  # This and the rest are sums over the tools that are certainly this server's.
    failed: int | None
    estimated_tokens: int
    cost_usd: float | None


class NeverCalled(Struct, kw_only=True):
    """The functions that were in a prompt whose answer is known, and that none of the calls called."""

    tools: list[str]  # costliest first
    estimated_tokens: int
    cost_usd: float | None


class Usage(Struct, kw_only=True):
    calls: int
    unknown_calls: int
    unrecorded_answers: int  # the calls of which nobody can tell what they called
    estimated_tokens: int
    cost_usd: float | None  # the tools' share of `calls_cost_usd`
    calls_cost_usd: float | None  # None if no call has a cost
    unpriced_calls: int  # The dollars leave these out, as their price or usage is unknown.
    unpriced_models: list[str]  # those without a price
    never_called: NeverCalled
    tools: list[ToolUsage]  # costliest first
    servers: list[ServerUsage]  # costliest first


class Break(Struct, kw_only=True):
    """A call that missed a prompt cache because of its tools."""

    call: str
    previous: str  # the call whose cache it should have used
    trace_id: str
    start: datetime
    agent: str | None
    service: str | None
    environment: str | None
    conversation: str | None
    model: str | None
    cause: str  # added, removed, edited, reordered, key_order or choice: the first of these that applies
    tools: list[str]  # those at fault
    paths: list[str]  # of what was edited, such as `search/description`
    also: list[str]  # the other causes that apply
    evidence: str  # confirmed by the reported usage, or likely
    tokens: int  # those that should have been read from the cache
    cost_usd: float | None  # what they cost above the cached rate


class BreakCause(Struct, kw_only=True):
    cause: str
    count: int
    confirmed: int
    tokens: int
    cost_usd: float | None
    tools: list[str]  # These two hold the commonest.
    paths: list[str]
    advice: str


class CacheReport(Struct, kw_only=True):
    calls: int
    unknown_calls: int  # those whose exact list is unknown, and so cannot be compared
    total: int  # of breaks
    tokens: int
    cost_usd: float | None
    unpriced_calls: int  # the breaks that `cost_usd` leaves out
    causes: list[BreakCause]  # Both are costliest first.
    breaks: list[Break]


class ListInUse(Struct, kw_only=True):
    """One of the distinct lists that calls had."""

    digest: str
    tools: list[Tool]
    calls: int
    call: str  # the latest of them, as `TRACE:CALL`


class CheckedList(Struct, kw_only=True):
    """As `ListInUse`, with what a provider would refuse."""

    digest: str
    tools: list[str]
    calls: int
    call: str
    findings: list[Finding]


class CheckedCalls(Struct, kw_only=True):
    calls: int
    unknown_calls: int  # those whose list is unknown, and so was not checked
    lists: list[CheckedList]  # each that holds a tool, the most used first

    @property
    def findings(self) -> list[Finding]:
        return [finding for each in self.lists for finding in each.findings]


class Refusal(Struct):
    call: str
    tool: str
    faults: list[str]


class Unjudged(Struct):
    tool: str
    calls: int
    reason: str


class Upgrade(Diff, frozen=True, kw_only=True):
    """A diff, with the breaking changes that recorded use would hit."""

    calls: int  # the model calls that were looked at
    tool_calls: int  # their calls to a tool of the old list
    removed_called: dict[str, int]  # the removed tools that were called, and how often
    refused: list[Refusal]  # arguments that were valid then, and that the new schema refuses
    unjudged: list[Unjudged]  # calls to a tool with a breaking change that the record cannot test

    @property
    def breaks_use(self) -> bool:
        return bool(self.removed_called or self.refused or self.unjudged)


class ListChange(Struct, kw_only=True):
    """The call with which an agent began to have a list."""

    call: str
    trace_id: str
    start: datetime
    release: str | None
    tools: list[str]
    previous: str | None  # the agent's last call with the list before; None if this is the first that was recorded
    previous_release: str | None
    changes: Diff | None


class AgentHistory(Struct, kw_only=True):
    agent: str | None
    service: str | None
    environment: str | None
    calls: int  # those whose list is known
    changes: list[ListChange]  # newest first
    more: bool  # there are earlier changes


class ServerChange(Struct, kw_only=True):
    """The first call after an MCP server's version or its list changed."""

    call: str
    start: datetime
    version: str | None
    previous_version: str | None
    tools: list[str]
    changes: Diff | None  # None for the first that was recorded


class ServerHistory(Struct, kw_only=True):
    name: str
    service: str | None
    environment: str | None
    changes: list[ServerChange]  # newest first
    more: bool


class History(Struct, kw_only=True):
    tool: str | None
    known: bool  # as in `Why`
    similar: list[str]
    agents: list[AgentHistory]  # the most recently active first
    servers: list[ServerHistory]


class Pruned(Struct):
    calls: int
    spans: int
    traces: int
    trials: int
