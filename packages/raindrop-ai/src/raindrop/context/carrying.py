"""What a thread, a pool's job and another process get of the scopes that they are started in."""

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from raindrop.context import scopes, worker_patches
from raindrop.context.routing import Recorder, process
from raindrop.context.scopes import CURRENT, Scope
from raindrop.records.offer import Override
from raindrop.records.privacy import CLOSED, Privacy


def follow_workers() -> None:
    """Patch threads, pools and processes, so that work handed to them stays in the scopes that it came from."""
    worker_patches.follow(_to_thread, in_this_scope, _to_process, _outside_all_scopes)


def in_this_scope(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it runs in the scope that is current now, whichever thread later calls it."""
    return _in_scope(scopes.current(), function)


def _outside_all_scopes(function: Callable[..., Any]) -> Callable[..., Any]:
    return _in_scope(None, function)


def _in_scope(scope: Scope | None, function: Callable[..., Any]) -> Callable[..., Any]:
    def inside(*args: Any, **kwargs: Any) -> Any:
        token = CURRENT.set(scope)
        try:
            return function(*args, **kwargs)
        finally:
            CURRENT.reset(token)

    return inside


class _ThreadStart(Scope):
    """Leads a thread to the innermost of the scopes around its start that has not ended yet.

    A thread may outlive them by days, so it must neither stay in them nor keep them in memory.
    """

    open = False

    def __init__(self, around: Iterable[Scope]) -> None:
        self._around = [weakref.ref(scope) for scope in around]

    @property
    def previous(self) -> Scope | None:  # type: ignore[override]
        alive = (reference() for reference in self._around)
        return next((scope for scope in alive if scope and scope.open and not scope.ended), None)


def _to_thread(run: Callable[[], Any]) -> Callable[[], Any]:
    """Wrap a thread's `run`, so that it starts in the scopes that are open now."""
    if scopes.current() is None:
        return run
    start = _ThreadStart(scopes.enclosing())

    def inside() -> Any:
        if CURRENT.get() is None:  # Otherwise the program has given the thread a context.
            CURRENT.set(start)
        return run()

    return inside


def _to_process(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a job for another process. It keeps our overrides and privacy, and uses the destinations there."""
    scope = scopes.current()
    if scope is None:
        return function
    override = scopes.override_for(scope)
    # The other process gets `init`'s settings by itself.
    owners = [owner for owner in scope.owners if owner is not process.default]
    privacy = Privacy.strictest(owner.privacy for owner in owners)
    if privacy.scrubs or any(owner.edit for owner in owners):
        privacy = CLOSED  # The user's functions may not survive pickling.
    if override is None and privacy == Privacy():
        return function
    return functools.partial(_run_with_privacy, override, privacy, function)


def _run_with_privacy(
    override: Override | None, privacy: Privacy, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    outer = scopes.keeping_catch_all(scopes.current())
    with Scope(parent=outer, override=override, recorder=Recorder(enabled=False, privacy=privacy)).active():
        return function(*args, **kwargs)
