"""The arguments of queries: filters, times and cursors."""

import re
import time
from datetime import UTC, datetime, timedelta

import msgspec

from raindrop.tools.jsonio import encodable
from raindrop_playground.store import BadQuery
from raindrop_playground.store.engine import LABELS, Position, Selection

_EPOCH = datetime.fromtimestamp(0, UTC)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LATEST = 2**63 - 1


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    """Which calls a query looks at. Text must match whole, and empty text sets no condition."""

    since: str | datetime | None = None
    until: str | datetime | None = None
    user: str | None = None
    conversation: str | None = None
    event: str | None = None
    model: str | None = None
    provider: str | None = None
    tool: str | None = None  # in the list, or called
    called: str | None = None
    trace: str | None = None
    run: str | None = None
    replay_of: str | None = None
    response_id: str | None = None
    replays: bool = True

    def selection(self) -> Selection:
        """All but `tool` and `trace`, which must be looked up."""
        return Selection(
            equal={column: encodable(value) for column in LABELS if (value := getattr(self, column, None))},
            since=nanoseconds(self.since) if self.since else None,
            until=nanoseconds(self.until) if self.until else None,
            replays=self.replays,
            called=[encodable(self.called)] if self.called else (),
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


def cursor_at(start_ns: int, id: str) -> str:
    return f"{start_ns}-{id}"
