"""For integrations: the scopes of runs, tasks and tools."""

import copy
from collections.abc import Iterable

from raindrop.context import deferred, overrides
from raindrop.context.bindings import Binding, Summary
from raindrop.context.following import UNSET
from raindrop.context.overrides import Declarations
from raindrop.context.routing import Recorder, route_for, with_owner
from raindrop.context.scopes import (
    Activation,
    Kind,
    Outcome,
    Scope,
    current,
    enclosing,
    keeping_catch_all,
    override_for,
)
from raindrop.records import attributes as names
from raindrop.records.association import association
from raindrop.records.offer import Override, Rank
from raindrop.records.privacy import Privacy
from raindrop.tools.jsonio import encodable
from raindrop.tools.model import Unknown

__all__ = [
    "Activation",
    "Declarations",
    "Kind",
    "Outcome",
    "Override",
    "Privacy",
    "Scope",
    "Summary",
    "association",
    "current",
    "enclosing",
    "end_safely",
    "on_behalf_of",
    "open_run",
    "override_for",
    "privacy_for",
    "unknown_tools",
    "wanted",
    "without_messages",
]

end_safely = deferred.run
"""`end_safely(function, *args)` calls a function that ends spans, after any garbage collection that is under way."""

_NO_MESSAGES = Recorder(enabled=False, privacy=Privacy(messages=False))


def wanted(integration: str, binding: Binding | None = None) -> bool:
    """Whether anybody would record a run that started now. If not, a framework's seam only passes the call on."""
    return binding is not None or route_for(integration, _owners(current())) is not None


def privacy_for(integration: str, binding: Binding | None = None) -> Privacy | None:
    """What may be recorded of a run that started now; None if nobody would record it."""
    route = route_for(integration, with_owner(_owners(current()), binding.recorder if binding else None))
    return route.privacy.now() if route else None


def open_run(
    integration: str,
    name: str | None,
    binding: Binding | None = None,
    *,
    tools: Declarations | None = None,
    input: object = None,
    user_id: str | None = None,
    convo_id: str | None = None,
    session_id: str | None = None,
    parent: Scope | None = UNSET,
) -> Scope:
    """An agent's run. `tools` is the override given for this run alone; the outermost run sends the event.

    Without a name it has no span, as suits a single model call.
    """
    outer = current() if parent is UNSET else parent
    inherited = outer.identity if outer else {}
    reporter = binding.reporter if binding and names.EVENT_ID not in inherited else None
    identity = {
        **association(convo_id=session_id),  # The framework's own notion serves if no conversation is stated.
        **(reporter.identity() if reporter else {}),
        **association(user_id=user_id, convo_id=convo_id),
        **inherited,
    }
    run = Scope(
        "plain" if name is None else "agent",
        name,
        integration=integration,
        parent=outer,
        recorder=binding.recorder if binding else None,
        override=overrides.on_request(tools, Rank.CALL, integration) or (binding.override if binding else None),
        identity=identity,
        input=input,
        attributes={names.OPERATION: "invoke_agent", names.AGENT_NAME: encodable(name or "")},
    )
    if reporter:
        run.reporter = reporter
        run.summary = Summary(input=input if isinstance(input, str) else None)
    return run


def without_messages(outer: Scope | None, binding: Binding | None = None) -> Scope:
    """A scope that withholds messages and changes nothing else, for a run with this binding."""
    return Scope(parent=outer if binding else keeping_catch_all(outer), recorder=_NO_MESSAGES)


def on_behalf_of(runs: Iterable[Scope]) -> Scope:
    """A model scope for requests that each belong to one of these runs, when nothing says to which.

    It takes the privacy settings of them all, and the destinations of none.
    """
    outer = keeping_catch_all(current())
    scope = Scope("model", parent=outer)
    for owner in {owner for run in runs for owner in run.owners}.difference(scope.owners):
        scope.owners += (copy.replace(owner, enabled=False),)
    return scope


def unknown_tools(unknown: Unknown) -> Override:
    """An override that withholds the captured list, and records a reason in its place."""
    return Override(unknown, Rank.CALL)


def _owners(scope: Scope | None) -> tuple[Recorder, ...]:
    return scope.owners if scope else ()
