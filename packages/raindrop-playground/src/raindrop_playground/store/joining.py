"""Joins results to the tool calls that they answer, in whatever order the spans arrive."""

import bisect
import sqlite3
from collections import defaultdict
from typing import Any

from msgspec import Struct

from raindrop.tools.jsonio import dumps, encode
from raindrop_playground.store import facts, loading, pieces, results, sql, words
from raindrop_playground.store.facts import Facts
from raindrop_playground.store.pieces import Piece
from raindrop_playground.store.results import Result, Use

_LOOK_BACK = 64  # the earlier tool calls with one link that a result is compared with

# For each [link, earliest, latest]: its uses in that time, and the last few before it.
_CANDIDATES = """
json_each(?) AS wanted CROSS JOIN uses ON uses.{column} = json_extract(wanted.value, '$[0]')
AND uses.start_ns <= json_extract(wanted.value, '$[2]') AND uses.start_ns >= ifnull((
    SELECT start_ns FROM uses AS older WHERE older.{column} = json_extract(wanted.value, '$[0]')
    AND older.start_ns < json_extract(wanted.value, '$[1]') ORDER BY start_ns DESC LIMIT 1 OFFSET {look_back}
), 0)
CROSS JOIN calls ON span = call CROSS JOIN traces ON traces.key = calls.trace
"""
_USE = "call, position, traces.id, uses.start_ns, conversation, prompt, name, arguments, carried, seconds"
_WAITING = """
(SELECT DISTINCT waiting.span FROM uses CROSS JOIN waiting ON waiting.link IN (uses.link, uses.place)
AND waiting.start_ns >= uses.start_ns WHERE uses.call >= ?)
"""
# A tool's own span tells best why it failed, and a request tells best what the model was given.
_ANSWER = """
UPDATE uses SET
    result = iif(new.carried, ifnull(new.result, uses.result), ifnull(uses.result, new.result)),
    error = iif(new.carried, ifnull(uses.error, new.error), ifnull(new.error, uses.error)),
    outcome = iif(ifnull(new.error, uses.error) IS NULL, 'returned', 'failed'),
    carried = uses.carried OR new.carried, seconds = ifnull(new.seconds, uses.seconds)
FROM (
    SELECT json_extract(value, '$[0]') AS call, json_extract(value, '$[1]') AS position,
        json_extract(value, '$[2]') AS result, json_extract(value, '$[3]') AS error,
        json_extract(value, '$[4]') AS seconds, json_extract(value, '$[4]') IS NULL AS carried
    FROM json_each(?)
) AS new WHERE uses.call = new.call AND uses.position = new.position
"""
_NAME_FAILURES = f"""
UPDATE calls SET failed_tools = (
    SELECT json_group_array(name)
    FROM (SELECT name FROM uses WHERE call = span AND outcome = 'failed' ORDER BY position)
) WHERE span {sql.AMONG}
"""


class _Answer(Struct):
    call: int
    position: int
    value: Any
    error: str | None
    seconds: float | None = None


def join(db: sqlite3.Connection, new: dict[int, Facts]) -> None:
    """`new` are the spans that have just been inserted, by key. A result that finds no call waits for one."""
    told = [(key, result) for key, span in new.items() for result in span.results]
    # These results came before the calls that have just been inserted.
    if woken := [key for (key,) in sql.fetch(db, "span", _WAITING, min(new))]:
        still = {tuple(row) for row in sql.fetch(db, "span, link", f"waiting WHERE span {sql.AMONG}", woken)}
        sql.run(db, f"DELETE FROM waiting WHERE span {sql.AMONG}", woken)
        for key, record in loading.spans(db, f"spans.key {sql.AMONG}", woken).items():
            told += [(key, result) for result in facts.read(record).results if (key, result.links[0]) in still]
    told.sort(key=lambda pair: pair[1].start_ns)

    answers = [
        _Answer(key, position, *made.result)
        for key, span in new.items()
        for position, made in enumerate(span.made)
        if made.result
    ]
    waiting = set()
    candidates = _candidates(db, [result for _, result in told])
    for key, result in told:
        if use := _find(key, result, candidates):
            if not (use.carried and result.carried):  # Each later request carries the result again.
                answers.append(_Answer(use.call, use.position, result.value, result.error, result.seconds))
                use.carried, use.seconds = (
                    use.carried or result.carried,
                    use.seconds if result.carried else result.seconds,
                )
        elif result.fresh:
            waiting |= {(link, result.start_ns, key) for link in result.links}
    sql.insert(db, "waiting", list(waiting))
    _save(db, answers)


def _candidates(db: sqlite3.Connection, told: list[Result]) -> dict[int, list[Use]]:
    """By link, oldest first. `told` is oldest first too."""
    times: dict[int, tuple[int, int]] = {}
    for result in told:
        for link in result.links:
            times[link] = times[link][0] if link in times else result.start_ns, result.start_ns
    wanted = [(link, *span) for link, span in times.items()]
    uses: dict[tuple[int, int], Use] = {}  # One object for each, however it is found.
    found = defaultdict(list)
    for column in ("link", "place") if wanted else ():
        source = _CANDIDATES.format(column=column, look_back=_LOOK_BACK)
        for link, *values in sql.fetch(db, f"uses.{column}, {_USE}", source, wanted):
            use = Use(*values)
            found[link].append(uses.setdefault((use.call, use.position), use))
    return {link: sorted(each, key=_start) for link, each in found.items()}


def _find(span: int, result: Result, candidates: dict[int, list[Use]]) -> Use | None:
    for link in result.links:
        uses = candidates.get(link, [])
        if end := bisect.bisect_right(uses, result.start_ns, key=_start):
            # The calls of one answer have one start, and are never parted.
            start = bisect.bisect_left(uses, uses[max(end - _LOOK_BACK, 0)].start_ns, key=_start)
            if use := results.choose(result, [each for each in uses[start:end] if each.call != span]):
                return use
    return None


def _start(use: Use) -> int:
    return use.start_ns


def _save(db: sqlite3.Connection, answers: list[_Answer]) -> None:
    if not answers:
        return
    values = [None if each.value is None else Piece(encode(each.value)) for each in answers]
    errors = [None if each.error is None else Piece(each.error.encode()) for each in answers]
    keys = pieces.save(db, filter(None, values + errors))
    rows = [
        (each.call, each.position, value and keys[value.digest], error and keys[error.digest], each.seconds)
        for each, value, error in zip(answers, values, errors, strict=True)
    ]
    # A statement changes a row once, and a tool call may have an answer of each kind.
    db.execute(_ANSWER, [dumps([row for row in rows if row[4] is None])])
    db.execute(_ANSWER, [dumps([row for row in rows if row[4] is not None])])
    sql.run(db, _NAME_FAILURES, list({each.call for each in answers if each.error is not None}))
    # The index holds no copy of a row, so inserting a row again adds to its words.
    texts = defaultdict[int, list[Any]](list)
    for each in answers:
        texts[each.call] += [results.parsed(each.value), each.error]
    sql.insert(db, "words (rowid, text)", [(call, words.indexed(words.text_of(texts[call]))) for call in sorted(texts)])
