"""What `wrap` and the handlers attach to a client or an agent. The object itself is never touched."""

import weakref
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Protocol

from raindrop.context.routing import Recorder
from raindrop.records import credentials
from raindrop.records.offer import Override
from raindrop.records.privacy import Privacy
from raindrop.tools.jsonio import Json


@dataclass(slots=True)
class Summary:
    """What an integration's event says of one run, or of one call outside any run."""

    input: str | None = None
    output: str | None = None
    model: str | None = None
    finish_reason: str | None = None
    error_type: str | None = None
    usage: dict[str, int] = field(default_factory=dict)
    # It has the input, output or model that the user set, which win over what was captured.
    stated: Json = field(default_factory=dict)
    attachments: list[Any] = field(default_factory=list)
    properties: Json = field(default_factory=dict)  # These are a framework's own, such as `agno.run_id`.

    def remove(self, keys: Collection[str]) -> None:
        """Take credentials out of the text."""
        self.input = self.input and credentials.remove(keys, self.input)
        self.output = self.output and credentials.remove(keys, self.output)


class Reporter(Protocol):
    """Whoever sends one Raindrop event for each run. An integration's factory is one."""

    def identity(self) -> Json:
        """The association attributes of a new run: user, conversation, event."""

    def report(self, identity: Json, summary: Summary, privacy: Privacy | None) -> None:
        """Send the run's event, under the privacy of its span if it has one."""


@dataclass(frozen=True, slots=True)
class Binding:
    """What `wrap` ties to an object: who records its calls, with which override, and who sends its events."""

    recorder: Recorder
    override: Override | None = None
    reporter: Reporter | None = None

    def __deepcopy__(self, memo: object) -> "Binding":
        return self  # Frameworks copy their handlers, and the destinations stay the same.


bound: dict[int, Binding] = {}
"""The binding of each wrapped object, by its `id`, for as long as it lives."""


everywhere: dict[str, Binding] = {}
"""For each integration that `setup()` was called on, the binding of all its agents that were not wrapped."""


def bound_to(target: object) -> Binding | None:
    """The binding of an object that was wrapped itself."""
    return bound.get(id(target))


def binding_for(integration: str, *targets: object) -> Binding | None:
    """The binding of the first target that was wrapped, or else the one that the integration was set up with."""
    return next((bound[id(target)] for target in targets if id(target) in bound), everywhere.get(integration))


def bind(target: Any, binding: Binding) -> None:
    if id(target) not in bound:
        weakref.finalize(target, bound.pop, id(target), None).atexit = False
    bound[id(target)] = binding


def carry(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapt wrapper for a method that copies its object: the copy stays wrapped."""
    copy = wrapped(*args, **kwargs)
    if binding := bound.get(id(instance)):
        bind(copy, binding)
    return copy
