"""What a trial reports. Encoded as they are, these are the JSON of the command line, the Query API and the store."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from raindrop_playground.prices.wording import dollars, left_out
from raindrop_playground.store.arguments import ToolCall

type Verdict = Literal["pass", "fail", "inconclusive"]
type Stage = Literal["screen", "probe", "retest", "confirm"]
type CallResult = Literal["same", "fixed", "changed", "broken", "unfixed", "noisy", "failed"]

RESULTS: tuple[CallResult, ...] = ("same", "fixed", "changed", "broken", "unfixed", "noisy", "failed")
EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 2}

_MOST_DETAILS = 3
_LONGEST_QUOTE = 160


class Answer(Struct, kw_only=True):
    """What the model did with one request."""

    id: str | None = None  # of its call in the store, if it is kept there
    stage: Stage | None = None  # None for the recorded answer
    called: list[str] = []  # the decision: sorted, with no repeats, and under the tools' recorded names
    invalid: bool = False  # some arguments break the schema that was offered
    tool_calls: list[ToolCall] = []  # as the model made them
    text: str = ""  # the start of what it said
    error: str | None = None
    refused: bool = False  # the error is the provider's objection to the request itself

    @property
    def label(self) -> str:
        if self.error is not None:
            return "refused" if self.refused else "error"
        return ("+".join(self.called) or "no tool") + (" with invalid arguments" if self.invalid else "")


class TrialCall(Struct, kw_only=True):
    id: str
    trace_id: str
    result: CallResult
    detail: str  # such as "refund -> cancel_order", or the error
    harmed: bool  # it is a reason for the verdict `fail`
    arguments_differ: bool  # it is the same decision, with other arguments
    agent: str | None
    prompt: str | None  # the start of the latest user message
    expected: list[str] | None
    recorded: Answer
    unchanged: list[Answer]
    changed: list[Answer]


class Spend(Struct, kw_only=True):
    """The requests to one model, and their tokens."""

    provider: str  # as in `gen_ai.provider.name`
    model: str
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0  # these are among the input tokens
    cache_write_tokens: int = 0  # and so are these
    cost_usd: float | None = None  # None if no request has a cost
    unpriced_requests: int = 0  # those that `cost_usd` leaves out, as their price or usage is unknown


class Estimate(Struct, kw_only=True):
    """What a trial would send."""

    change: list[str]  # each edit, in a few words
    calls: int
    expected: int  # how many of them carry an expectation
    requests: int  # if no call departs from its reference
    most_requests: int  # if all do, and not counting retries
    usage: list[Spend]  # an estimate, for `requests`
    cost_usd: float | None  # the sum over `usage`, as if nothing were cached
    tokens_saved: int  # by how much the average call's list is shorter; negative if it is longer
    matched: int  # the calls that pass the filter; the next three count those passed over while choosing among them
    untouched: int
    duplicates: int
    skipped: dict[str, int]  # by reason
    notes: list[str]  # losses and warnings


class Summary(Struct, kw_only=True):
    id: str
    start: datetime
    seconds: float
    running: bool
    kept: bool  # it is in the store
    verdict: Verdict  # while it runs, what the verdict would be if it stopped now
    reason: str  # whole sentences
    p: float  # the chance of so much harm from noise alone
    could_miss: float | None  # on a pass, the share of such calls that a change could break and still have passed
    counts: dict[str, int]  # of calls, by result
    unfinished: int  # calls that have no result yet
    stage: Stage | None  # while it runs
    requests: int  # sent so far, retries included
    waiting: int  # requests that are known to be still to come, or are in flight
    usage: list[Spend]  # as the providers reported it
    cost_usd: float | None  # the sum over `usage`
    estimate: Estimate


class Result(Summary, kw_only=True):
    calls: list[TrialCall]  # those that need attention come first

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def summary(self) -> Summary:
        return Summary(**{name: value for name, value in asdict(self).items() if name != "calls"})

    @property
    def totals(self) -> str:
        calls, requests = self.estimate.calls, self.requests
        counts = f"{calls:,} call{'s' * (calls != 1)}, {requests:,} request{'s' * (requests != 1)}"
        unpriced = sum(spend.unpriced_requests for spend in self.usage)
        return counts if self.cost_usd is None else f"{counts}, {dollars(self.cost_usd)}{left_out(unpriced, 'request')}"

    def tally(self) -> Iterator[tuple[int, str, str]]:
        """For each kind of result, a count, its name and a remark."""
        for name, count in self.counts.items():
            if count:
                yield count, name, _remark(name, [call for call in self.calls if call.result == name])
        if self.unfinished:
            yield self.unfinished, "unfinished", ""
        if skipped := self.estimate.skipped:
            yield sum(skipped.values()), "skipped", short(next(iter(skipped))) + (" And others." * (len(skipped) > 1))

    def __bool__(self) -> bool:
        """So that `assert result` cannot pass a trial that failed."""
        return self.passed

    def __repr__(self) -> str:
        """It is short and in words, since a failed assertion shows it."""
        rows = [f"{count:5,}  {name:<8}  {remark}".rstrip() for count, name, remark in self.tally()]
        return "\n".join([self.totals, *rows, f"{self.verdict.upper()}: {self.reason}"])


def short(text: str) -> str:
    """On one line."""
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…"


def _remark(name: str, calls: list[TrialCall]) -> str:
    if name == "same":
        differing = sum(call.arguments_differ for call in calls)
        return f"{differing:,} with other arguments" if differing else ""
    if name == "noisy":
        return "they vary, but not clearly because of the change"
    details = Counter(short(call.detail) for call in calls).most_common()
    if len(details) == 1:
        return details[0][0]
    shown = [f"{detail} ({count:,})" for detail, count in details[: 1 if name == "failed" else _MOST_DETAILS]]
    return ", ".join(shown) + (f", and {len(details) - len(shown):,} more kinds" if details[len(shown) :] else "")
