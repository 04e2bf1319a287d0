"""The arguments of queries: filters, times and pages."""

import re
import time
from datetime import UTC, datetime, timedelta

import msgspec

from raindrop.tools.jsonio import encodable
from raindrop_playground.queries.results import Page
from raindrop_playground.store import BadQuery, words
from raindrop_playground.store.engine import (
    LABELS,
    ORIGIN_COLUMNS,
    REPLAY,
    TRAFFIC,
    TRIAL,
    CallRow,
    Position,
    Selection,
    TraceRow,
)

_EPOCH = datetime.fromtimestamp(0, UTC)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LATEST = 2**63 - 1


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    """Which calls a query looks at. Text must match whole, and empty text sets no condition."""

    search: str | None = None  # words, each of which must be in the prompt, the answer, the arguments or the results
    since: str | datetime | None = None
    until: str | datetime | None = None
    user: str | None = None
    conversation: str | None = None
    event: str | None = None
    agent: str | None = None
    service: str | None = None
    release: str | None = None
    environment: str | None = None
    model: str | None = None
    provider: str | None = None
    tool: str | None = None  # in the list, or called
    called: str | None = None
    failed: bool = False  # the call failed, or one of its tools did
    invalid: bool = False  # it gave a tool arguments that break the schema
    expected: bool = False  # it carries an expectation
    trace: str | None = None
    run: str | None = None
    response_id: str | None = None
    replays: bool = False  # replays pass too
    replay_of: str | None = None  # only the replays of this call
    trial: str | None = None  # only the runs of this trial, which are otherwise left out

    def selection(self) -> Selection:
        """All but `tool` and `trace`, which must be looked up."""
        searched = words.wanted(self.search or "")
        if self.search and self.search.strip() and not searched:
            raise BadQuery(f"there is no word to search for in {self.search!r}: a word is letters or digits")
        columns = (*LABELS, *ORIGIN_COLUMNS)
        with_replays = self.replays or self.replay_of
        return Selection(
            purposes=(TRIAL,) if self.trial else (TRAFFIC, REPLAY) if with_replays else (TRAFFIC,),
            equal={column: encodable(value) for column in columns if (value := getattr(self, column, None))},
            since=nanoseconds(self.since) if self.since else None,
            until=nanoseconds(self.until) if self.until else None,
            called=(encodable(self.called),) if self.called else (),
            words=tuple(searched),
            failed=self.failed,
            invalid=self.invalid,
            expected=self.expected,
        )


def nanoseconds(when: str | datetime) -> int:
    """A time, or an age such as `2h`. A time without a zone is local."""
    try:
        if isinstance(when, str) and (age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", when.strip())):
            found = time.time_ns() - int(float(age[1]) * _SECONDS[age[2]] * 1e9)
        else:
            moment = datetime.fromisoformat(when.strip()) if isinstance(when, str) else when
            found = ((moment if moment.tzinfo else moment.astimezone()) - _EPOCH) // timedelta(microseconds=1) * 1000
    except (ValueError, OverflowError, OSError):
        raise BadQuery(f"{when!r} is not a time: give an age (30m, 2h, 7d) or a date (2027-01-31T14:00)") from None
    return min(max(found, 0), _LATEST)


def moment(ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=ns // 1000)


def read_cursor(cursor: str | None) -> Position | None:
    if not cursor:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,19})-([0-9a-f]+)", cursor)) or int(found[1]) > _LATEST:
        raise BadQuery(f"{cursor!r} is not a cursor: pass the `next` of the page before")
    return int(found[1]), found[2]


def one_over(limit: int) -> int:
    """One row more than a page holds shows whether another page follows."""
    if limit < 0:
        raise BadQuery(f"the limit cannot be negative: {limit}")
    return min(limit, 2**62) + 1


def page_of[Listed: (CallRow, TraceRow)](rows: list[Listed], limit: int) -> Page[Listed]:
    """`rows` are at most `one_over` the limit."""
    if not 0 < limit < len(rows):
        return Page(rows[:limit], None)
    return Page(rows[:limit], f"{rows[limit - 1].start_ns}-{rows[limit - 1].id}")
