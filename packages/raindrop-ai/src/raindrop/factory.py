"""The base of every integration's class, which is also its `create_*` factory."""

import functools
import os
import uuid
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

from raindrop import analytics
from raindrop.client import Raindrop, attach
from raindrop.context import bindings, overrides
from raindrop.context.bindings import Binding, Summary
from raindrop.context.overrides import Declarations
from raindrop.context.routing import process
from raindrop.events import Events
from raindrop.guard import warn_once
from raindrop.records import attributes as names
from raindrop.records.association import association
from raindrop.records.offer import Rank
from raindrop.records.privacy import Privacy
from raindrop.tools.jsonio import Json
from raindrop.turns import Interaction

__all__ = [
    "FrameworkIntegration",
    "Interaction",
    "Raindrop",
    "RaindropIntegration",
    "by_position",
    "common_order",
]

_USAGE = {
    names.INPUT_TOKENS: "ai.usage.prompt_tokens",
    names.OUTPUT_TOKENS: "ai.usage.completion_tokens",
    "gen_ai.usage.cache_read.input_tokens": "ai.usage.cached_tokens",
    "gen_ai.usage.reasoning.output_tokens": "ai.usage.thoughts_tokens",
}

_alive: "weakref.WeakValueDictionary[str, RaindropIntegration]" = weakref.WeakValueDictionary()


def by_position[F: Callable[..., None]](constructor: F) -> F:
    """Decorate a constructor, so that its positional arguments get the names in its class's `positional`."""

    @functools.wraps(constructor)
    def named(self: "RaindropIntegration", *args: object, **kwargs: object) -> None:
        if len(args) > len(self.positional):
            raise TypeError(f"{type(self).__name__}() takes at most {len(self.positional)} arguments by position")
        constructor(self, **dict(zip(self.positional, args, strict=False)), **kwargs)

    return cast(F, named)


def common_order(*, without: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The order of positional arguments that most of the vendor's packages have, less some names."""
    order = (
        "api_key",
        "user_id",
        "convo_id",
        "project_id",
        "tracing_enabled",
        "bypass_otel_for_tools",
        "disable_auto_instrument",
        "event_name",
        "event_id",
        "endpoint",
    )
    return tuple(name for name in order if name not in without)


class _OwnBinding(Binding):
    """A factory's own binding.

    It is pickled as a reference to the factory, so that no key or destination is written.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.reporter, "binding")


class RaindropIntegration:
    """Captures what it is attached to, and nothing else. It takes `raindrop.init`'s options too.

    If it names no destination, it uses those of `raindrop.init`. With a write key, it sends one event for each run.
    """

    integration: ClassVar[str]
    finish_reason_property: ClassVar[str] = "ai.finish_reason"
    positional: ClassVar[tuple[str, ...]] = common_order()  # The vendor's packages differ in this.

    @by_position
    def __init__(
        self,
        api_key: str | None = None,
        user_id: str | None = None,
        convo_id: str | None = None,
        project_id: str | None = None,
        tracing_enabled: bool = True,
        bypass_otel_for_tools: bool = True,
        *more: object,  # From here on the order differs between packages, and `positional` gives it.
        disable_auto_instrument: bool = True,
        event_name: str = "ai_generation",
        event_id: str | Callable[[], str] | None = None,
        endpoint: str | None = None,
        tools: Declarations | None = None,
        client: Raindrop | None = None,
        debug: bool = False,
        **options: Any,
    ) -> None:
        override = overrides.at_setup(tools, Rank.FACTORY, self.integration)
        if client and options.keys() - {"app_git"}:
            raise TypeError(f"with client=, give {', '.join(sorted(options))} to that Raindrop instead")
        api_key = api_key or os.environ.get("RAINDROP_WRITE_KEY")
        self.client = client or Raindrop(
            api_key,
            endpoint=endpoint or (os.environ.get("RAINDROP_ENDPOINT") if api_key else None),
            project_id=project_id,
            tracing_enabled=tracing_enabled,
            debug_logs=debug,
            **{"auto_instrument": not disable_auto_instrument, **options},
        )
        self.binding: Binding = _OwnBinding(self.client.recorder, override, self)
        self._token = uuid.uuid4().hex
        _alive[self._token] = self
        self.last_event_id: str | None = None
        self._event_id = event_id
        self._identity = association(user_id=user_id, convo_id=convo_id, event=event_name, event_name=event_name)
        self._created()

    def _created(self) -> None:
        """Called at the end of the constructor.

        A subclass overrides this, so that it need not repeat that signature.
        """

    def wrap[T](self, client: T, tools: Declarations | None = None) -> T:
        """Capture this provider client's calls. Returns the same object."""
        return attach(client, self.binding_with(tools))

    def binding_with(self, tools: Declarations | None) -> Binding:
        """The binding for one `wrap`: the factory's own, or a copy that overrides the tools if any are given."""
        override = overrides.at_setup(tools, Rank.WRAP, self.integration)
        return Binding(self.binding.recorder, override, self) if override else self.binding

    def identify(self, user_id: str, traits: dict[str, Any] | None = None) -> None:
        self._events().identify(user_id, traits)

    def track_signal(self, event_id: str, name: str, signal_type: str = "default", **details: Any) -> None:
        self._events().track_signal(event_id, name, signal_type, **details)

    def flush(self) -> bool:
        return self.client.flush()

    def shutdown(self) -> bool:
        return self.client.shutdown()

    def identity(self) -> Json:
        """The attributes that tie a new run to its user, its conversation and a new event."""
        given = self._event_id() if callable(self._event_id) else self._event_id
        self.last_event_id = str(given or uuid.uuid4())
        return {**self._identity, names.EVENT_ID: self.last_event_id}

    def report(self, identity: Json, summary: Summary, privacy: Privacy | None) -> None:
        """Send the event of a run that has ended, if there is a write key."""
        events = self._events(privacy or Privacy().now())
        if events.event_queue:
            properties = {
                **{key: summary.usage.get(attribute) for attribute, key in _USAGE.items()},
                self.finish_reason_property: summary.finish_reason,
                names.ERROR_TYPE: summary.error_type,
                **summary.properties,
            }
            run = {"input": summary.input, "output": summary.output, "model": summary.model, **summary.stated}
            events.send_event(
                identity.get(names.USER, "unknown"),
                identity[names.EVENT],
                identity[names.EVENT_ID],
                convo_id=identity.get(names.CONVERSATION),
                properties={key: value for key, value in properties.items() if value is not None},
                attachments=summary.attachments,
                **(run if events.privacy().messages else {**run, "input": None, "output": None}),
            )

    def _events(self, *policies: Privacy) -> Events:
        """A factory that names no destination borrows `init`'s write key, and keeps its own `scrub=`."""
        own = self.client
        borrows = not own.event_queue and not own.recorder.names_destination and process.default
        return Events((analytics.default_client() if borrows else own).event_queue, own.recorder.privacy, *policies)

    def __getitem__(self, name: str) -> Any:
        """The vendor's factories allow `rd["flush"]`."""
        return getattr(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles hold a reference, and never a key, a destination or the user's functions."""
        recorder = self.binding.recorder
        withholds = bool(recorder.privacy != Privacy() or recorder.edit or self.binding.override)
        return _unpickle, (type(self), self._token, withholds)


def _unpickle(kind: type[RaindropIntegration], token: str, withholds: bool) -> RaindropIntegration:
    """The original factory if it lives in this process, or else a stand-in that follows `init`.

    The original's privacy settings do not travel, so if it had any, the stand-in records no content at all.
    """
    if original := _alive.get(token):
        return original
    warn_once("unpickled", "raindrop: a handler from another process has no destination; call raindrop.init() here")
    return kind(client=Raindrop(tracing_enabled=False, auto_instrument=False, capture_content=not withholds))


class FrameworkIntegration(RaindropIntegration):
    """For a framework whose seams look their targets up with `bindings.binding_for`."""

    targets: ClassVar[tuple[str, ...]] = ("object",)  # `wrap` takes only instances of the classes with these names.

    def wrap[T](self, target: T, tools: Declarations | None = None) -> T:
        """Capture this agent's runs. Returns the same object."""
        if not any(kind.__name__ in self.targets for kind in type(target).__mro__):
            raise TypeError(
                f"wrap() takes {self.integration}'s {' or '.join(self.targets)}, not {type(target).__name__}"
            )
        bindings.bind(target, self.binding_with(tools))
        return target

    def setup(self) -> None:
        """Capture the runs of all this framework's agents that are not wrapped. The first call wins."""
        bindings.everywhere.setdefault(self.integration, self.binding)

    @classmethod
    def create_and_setup(cls, *args: Any, **kwargs: Any) -> Self:
        """Create the integration, and capture all this framework's agents with it."""
        integration = cls(*args, **kwargs)
        integration.setup()
        return integration

    @property
    def handler(self) -> Self:
        """What the vendor's packages attach to an agent. Here, that is the integration itself."""
        return self
