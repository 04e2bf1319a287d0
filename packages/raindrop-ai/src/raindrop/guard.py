"""Containment: a failure of ours is logged once and never reaches the host program."""

import functools
import logging
import os
from collections.abc import Callable
from types import TracebackType

__all__ = ["contained", "report", "warn_once"]

log = logging.getLogger("raindrop")

observers: list[Callable[[str, BaseException], None]] = []
"""These are told of every contained failure, repeats included, so that a test can fail on one."""

at_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **hooks: None)  # Windows has no forks.

_warned: set[str] = set()


def warn_once(key: str, message: str, *args: object) -> None:
    if key not in _warned:
        _warned.add(key)
        log.warning(message, *args)


def report(site: str, error: BaseException) -> None:
    """Log the first failure at a site. Its message may quote a prompt, so that is left to the debug level."""
    for observer in observers:
        observer(site, error)
    warn_once(site, "raindrop: %s in %s; your program is not affected", type(error).__name__, site)
    log.debug("raindrop: failure in %s", site, exc_info=error)


class Once:
    """Lets only the first of several endings through, whichever threads they come from."""

    __slots__ = ("_tickets",)

    def __init__(self) -> None:
        self._tickets = [True]

    def claim(self) -> bool:
        try:
            return self._tickets.pop()  # This is atomic, and unlike a lock it is safe in a finaliser.
        except IndexError:
            return False


class _Guard:
    __slots__ = ("site",)

    def __init__(self, site: str) -> None:
        self.site = site

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if error is None or not isinstance(error, Exception):
            return False
        report(self.site, error)
        return True


contained: Callable[[str], _Guard] = functools.lru_cache(maxsize=512)(_Guard)
"""`with contained("site"):` around our own code, never around the user's call. Catches `Exception` only."""
