"""Calls that the provider answers later, when the program asks for the answer by its id.

Such a call stays open while the program keeps asking, so that one span holds both the request and the answer. If its
span cannot wait, that goes out marked as submitted, and an answer that is fetched afterwards gets a second span.
Both have the same start and response id, by which a store knows them for one call.
"""

import _thread
import time
from contextlib import suppress
from dataclasses import dataclass

from raindrop.calls.call import ModelCall
from raindrop.formats.memory import PARSED, Memory
from raindrop.formats.model import Response
from raindrop.guard import at_fork

PATIENCE_SECONDS = 60.0
"""How long a span waits for the program to ask again. Another process may be the one that fetches the answer."""

_SWEEP_SECONDS = 1.0


@dataclass(slots=True)
class _Open:
    """A call whose span waits for the answer."""

    call: ModelCall
    response: Response
    asked_ns: int


_open: dict[str, _Open] = {}
# These calls have had their span sent without an answer. Each list holds one call, which `take` pops, so that only one
# thread gets it.
_unanswered: Memory[list[ModelCall]] = Memory(64 << 20)
_sweeping = _thread.allocate_lock()  # It is held for as long as a thread sweeps, and nobody ever waits for it.


def hold(response_id: str, call: ModelCall, response: Response) -> None:
    """Keep a call until its answer is fetched."""
    if not call.started:  # Its request has been recorded already.
        _remember(response_id, call)
        return
    _open[response_id] = _Open(call, response, time.time_ns())
    _start_sweeping()


def take(response_id: str) -> ModelCall | None:
    """The call that waits for this answer. Whoever takes it must end it, or hold it again."""
    if waiting := _open.pop(response_id, None):
        return waiting.call
    with suppress(IndexError):
        return (_unanswered.get(response_id) or []).pop()
    return None


def release(older_than_seconds: float = 0) -> None:
    """Send the spans of the calls that still wait, or only of those not asked about for so many seconds."""
    latest_ns = time.time_ns() - older_than_seconds * 1e9
    for response_id, waiting in list(_open.items()):
        is_due = not older_than_seconds or waiting.asked_ns <= latest_ns
        if is_due and _open.pop(response_id, None) is not None:
            _remember(response_id, waiting.call.again())
            waiting.call.end(waiting.response, end_ns=waiting.asked_ns)


def _remember(response_id: str, call: ModelCall) -> None:
    _unanswered.put(response_id, [call], PARSED * len(call.body or b""))


def _start_sweeping() -> None:
    if _open and _sweeping.acquire(blocking=False):
        try:
            _thread.start_new_thread(_sweep, ())
        except RuntimeError:  # The process is out of threads, or is exiting. A flush or the exit sends the spans.
            _sweeping.release()


def _sweep() -> None:
    while _open:
        time.sleep(_SWEEP_SECONDS)
        release(PATIENCE_SECONDS)
    _sweeping.release()
    _start_sweeping()  # A call may have come since the loop last looked.


def _forget_parent() -> None:
    global _sweeping
    _sweeping = _thread.allocate_lock()
    _open.clear()


at_fork(after_in_child=_forget_parent)
