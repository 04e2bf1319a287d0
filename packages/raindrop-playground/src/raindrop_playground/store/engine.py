"""What an engine must answer, and the rows that it answers with."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.model import ToolList
from raindrop_playground.store import RUN_ID, TRIAL_ID

type Position = tuple[int, str]  # a start time and an id: the order of every listing

DAY_NS = 86_400 * 10**9
AGENT = "gen_ai.agent.name"
TRAFFIC, REPLAY, TRIAL = PURPOSES = ("traffic", "replay", "trial")

# These four tables say which attribute each column is a copy of.
LABELS = {
    "user": names.USER,
    "conversation": names.CONVERSATION,
    "run": RUN_ID,
    "replay_of": names.REPLAY_OF,
    "trial": TRIAL_ID,
    "outcome": names.OUTCOME,
    "response_id": names.RESPONSE_ID,
}
ABOUT_OFFER = {
    "capture": names.TOOLS_CAPTURE,
    "source": names.TOOLS_SOURCE,
    "unknown": names.TOOLS_UNKNOWN,
    "withheld": names.WITHHELD,
    "choice": names.TOOL_CHOICE,
    "listings": names.MCP_LISTINGS,
}
ABOUT_ORIGIN = {
    "provider": names.PROVIDER,
    "model": names.REQUEST_MODEL,
    "response_model": names.RESPONSE_MODEL,
    "event": names.EVENT,
}
TOKENS = {  # The first that is present counts.
    "input_tokens": (names.INPUT_TOKENS,),
    "output_tokens": (names.OUTPUT_TOKENS,),
    "cache_read_tokens": ("gen_ai.usage.cache_read.input_tokens",),
    "cache_write_tokens": ("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"),
    "reasoning_tokens": ("gen_ai.usage.reasoning.output_tokens",),
    "cache_write_1h_tokens": (names.LONG_WRITE_TOKENS,),
}
# Some models cost more a token once the input is longer than one of these, so tokens are summed apart between them.
PRICE_STEPS = (32_000, 100_000, 128_000, 199_999, 200_000, 255_999, 256_000, 272_000, 512_000, 524_288)
RESOURCE = {  # These are attributes of the span's resource, or else of the span.
    "service": ("service.name",),
    "release": ("service.version",),
    "environment": ("deployment.environment.name", "deployment.environment"),
}
UNNAMED_SERVICE = "unknown_service"  # OpenTelemetry's default begins so, and names nothing.


class Offer(Struct, frozen=True):
    """All that a verdict depends on besides what was called."""

    digest: str | None  # None if the span has no list
    capture: str | None
    source: str | None
    unknown: str | None
    withheld: str | None
    choice: str | None
    answered: bool  # a whole answer came
    ending: str | None = None  # one of the values of `answers.ENDINGS`, or `answers.UNRECORDED`
    written: str | None = None  # the tool whose call the answer spells out as text
    listings: str | None = None  # the MCP listings that the span refers to


class Origin(Struct, frozen=True):
    """Who made a call, and to whom."""

    purpose: str  # one of PURPOSES
    agent: str | None
    service: str | None
    release: str | None
    environment: str | None
    event: str | None
    provider: str | None
    model: str | None
    response_model: str | None  # An alias or a deployment's name does not say whose prices apply.

    @property
    def caller(self) -> tuple[str | None, str | None, str | None]:
        """Calls are the same agent's if this is equal: staging and production each have a history of their own."""
        return self.agent, self.service, self.environment

    @property
    def priced_model(self) -> str | None:
        return self.response_model or self.model


class Tokens(Struct, frozen=True):
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    cache_write_1h_tokens: int | None


class CallRow(Struct, frozen=True):
    id: str
    trace_id: str
    start_ns: int
    end_ns: int
    error: str | None
    called: str | None  # a JSON array, like the next two
    failed_tools: str | None  # None if the engine cannot tell
    expected: str | None
    prompt: str | None
    wire_tools: str | None  # a hash of the tools as the body spells them; None without a body
    tool_tokens: int | None  # an estimate for the list; None if the engine keeps none
    billing: str | None  # a JSON object of the attributes under `names.BILLING`, if there are any
    caching: str | None  # a `prefixes.Caching` as JSON; None without a body
    instructions: int | None  # These three are those of `prefixes.Prefixes`.
    history: int | None
    continues: int | None
    user: str | None
    conversation: str | None
    run: str | None
    replay_of: str | None
    trial: str | None
    outcome: str | None
    response_id: str | None
    tokens: Tokens
    offer: Offer
    origin: Origin

    @property
    def position(self) -> Position:
        return self.start_ns, self.id


class Group(Struct, frozen=True):
    """The selected calls of one cohort. A cohort is all the calls with the same offer and origin."""

    key: int  # the engine's own name for the cohort
    count: int
    called: int  # how many of them called the tool that was asked about
    start_ns: int  # of the latest
    offer: Offer
    origin: Origin


class Prompt(Struct, frozen=True, gc=False):
    """The columns of a call that a provider's cache depends on. They mean what they do in `CallRow` and `Tokens`."""

    cohort: int
    id: str
    trace_id: str
    start_ns: int
    end_ns: int
    conversation: str | None
    response_id: str | None
    wire_tools: str | None
    billing: str | None
    caching: str | None
    instructions: int | None
    history: int | None
    continues: int | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cache_write_1h_tokens: int | None


class Bill(Struct, frozen=True):
    """Calls of one cohort to which the same prices apply, with the sums of their tokens."""

    cohort: int
    start_ns: int  # of the period
    billing: str  # as in `CallRow`, or empty
    calls: int
    tokens: Tokens  # The input is None for calls that report no usage.
    tool_tokens: int  # the list's estimate, or a call's input tokens if those are fewer
    tools_read: int  # These three say how many of those came from the cache, or went into it.
    tools_read_or_written_1h: int
    tools_read_or_written: int


class UseCount(Struct, frozen=True):
    """Tool calls that are alike."""

    cohort: int
    name: str
    count: int
    server: int  # Each of these says how many of them are so.
    invalid: int
    failed: int
    unanswered: int
    repeated: int


class Outcome(Struct, frozen=True, kw_only=True):
    """What the store knows of a tool call beyond the answer that holds it."""

    checked: bool
    faults: list[str]
    outcome: str
    result: Any
    error: str | None
    seconds: float | None
    repeated: bool


class TraceRow(Struct, frozen=True):
    id: str
    name: str
    start_ns: int
    end_ns: int
    spans: int
    failed: bool


class Selection(Struct, frozen=True, kw_only=True):
    """Which calls. Every condition that is set must hold."""

    purposes: Sequence[str] = (TRAFFIC,)
    equal: Mapping[str, str | None] = {}  # by the name of a column of `CallRow` or `Origin`
    since: int | None = None
    until: int | None = None
    traces: Sequence[str] | None = None
    called: Sequence[str] = ()
    not_called: Sequence[str] = ()
    cohorts: Sequence[int] | None = None
    concerning: tuple[str, Sequence[int]] | None = None  # called this tool, or is in one of these cohorts
    words: Sequence[str] = ()  # as `words.wanted` gives them
    failed: bool = False
    invalid: bool = False
    expected: bool = False
    before: Position | None = None


OFFER_COLUMNS, ORIGIN_COLUMNS = Offer.__struct_fields__, Origin.__struct_fields__
COHORT_COLUMNS = OFFER_COLUMNS + ORIGIN_COLUMNS
OWN_COLUMNS = CallRow.__struct_fields__[:-3]
CALL_COLUMNS = OWN_COLUMNS + Tokens.__struct_fields__ + COHORT_COLUMNS


def read_cohort(values: Sequence[Any]) -> tuple[Offer, Origin]:
    """From the values of COHORT_COLUMNS."""
    return Offer(*values[: len(OFFER_COLUMNS)]), Origin(*values[len(OFFER_COLUMNS) :])


def read_call(values: Sequence[Any]) -> CallRow:
    """From the values of CALL_COLUMNS."""
    tokens, cohort = len(OWN_COLUMNS), -len(COHORT_COLUMNS)
    fields: list[Any] = [*values[:tokens], Tokens(*values[tokens:cohort]), *read_cohort(values[cohort:])]
    return CallRow(*fields)


def read_bill(values: Sequence[Any]) -> Bill:
    """From the values of a bill, with each of its tokens by itself."""
    tokens = slice(4, 4 + len(TOKENS))
    fields: list[Any] = [*values[: tokens.start], Tokens(*values[tokens]), *values[tokens.stop :]]
    return Bill(*fields)


class Engine(ABC):
    """Where a method gives counts, a combination may come more than once, and its counts then add up."""

    location: str
    counts_outcomes: bool  # whether it knows, for many calls at once, what came of their tool calls

    @abstractmethod
    def calls(self, selection: Selection, limit: int | None) -> list[CallRow]:
        """Newest first."""

    @abstractmethod
    def every_call(self, selection: Selection) -> Iterator[CallRow]:
        """Oldest first, as they are read."""

    @abstractmethod
    def prompts(self, selection: Selection) -> Iterator[Prompt]:
        """Like `every_call`, and several times as quick."""

    @abstractmethod
    def groups(self, selection: Selection, tool: str | None = None) -> list[Group]:
        """One for each cohort that has a selected call."""

    @abstractmethod
    def uses(self, selection: Selection, groups: Sequence[Group], tool: str | None = None) -> Iterable[UseCount]:
        """The calls to one tool, or to each. `groups` are those of the selection."""

    @abstractmethod
    def bills(self, selection: Selection, groups: Sequence[Group], period_ns: int) -> Iterable[Bill]:
        """The calls, summed by period and by band of `PRICE_STEPS`. `groups` are those of the selection."""

    @abstractmethod
    def turns(self, selection: Selection, tool: str) -> Iterable[tuple[Sequence[int], int, int]]:
        """Traces by the cohorts of their calls: how many, and how many of those called the tool.

        The cohorts may include some that are not selected.
        """

    @abstractmethod
    def common_errors(self, selection: Selection, tool: str | None, most: int) -> Iterable[tuple[str, str, int]]:
        """A tool's name, an error and its count, for each tool's `most` commonest errors. Commonest first."""

    @abstractmethod
    def usual_results(self, selection: Selection, returned: Mapping[str, int]) -> Iterable[tuple[str, Any, int]]:
        """A tool's name, a result and its count, where that is more than half of the tool's count in `returned`."""

    @abstractmethod
    def switches(
        self, selection: Selection, lanes: Sequence[Mapping[int, int]], limit: int
    ) -> list[list[tuple[CallRow | None, CallRow]]]:
        """For each lane, its latest calls whose version is not that of the call before, each after that call.

        A lane gives a version to each of some cohorts. Its first call counts too, with None before it. Newest first.
        """

    @abstractmethod
    def outcomes(self, trace_id: str, span_id: str | None = None) -> dict[str, list[Outcome]]:
        """By the id of each call of a trace, or of one of them, and in the order of the call's `called`."""

    @abstractmethod
    def lists(self, seen: Mapping[str, int]) -> dict[str, ToolList]:
        """The lists with these digests, less any that is cut. Each comes with the start of a call that had it."""

    @abstractmethod
    def listings(self, ids: Sequence[str]) -> list[SpanRecord]:
        """One span for each of these MCP listings that the store has."""

    @abstractmethod
    def traces(self, selection: Selection, before: Position | None, limit: int) -> list[TraceRow]:
        """Newest first: those with a selected call. If only `purposes` selects, those with no call too.

        An MCP listing is not among them.
        """

    @abstractmethod
    def spans(self, trace_id: str, span_id: str | None = None, *, whole: bool = True) -> list[SpanRecord]:
        """A trace's spans, or one of them. Unless they are `whole`, they lack lists, bodies and input messages."""

    def whole_spans(self, ids: Sequence[tuple[str, str]]) -> list[SpanRecord]:
        """For pairs of a trace's id and a span's, in any order."""
        return [record for trace_id, span_id in ids for record in self.spans(trace_id, span_id)]

    @abstractmethod
    def spans_of(self, calls: Sequence[CallRow]) -> list[SpanRecord]:
        """These calls' spans, less lists, bodies and input messages."""

    @abstractmethod
    def call_ids(self, prefix: str) -> list[tuple[str, str]]:
        """The trace id and id of a few calls whose ids begin so."""

    @abstractmethod
    def trace_ids(self, prefix: str) -> list[str]:
        """A few trace ids that begin so."""

    @abstractmethod
    def marker(self) -> str:
        """Cheap to get, and different after a write."""
