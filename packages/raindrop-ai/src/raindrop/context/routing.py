"""Who records a span: the set-ups in play, merged into one route."""

import copy
import functools
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace

from raindrop.guard import contained, warn_once
from raindrop.otel.provider import SharedProvider, global_provider, share
from raindrop.records.privacy import Privacy
from raindrop.records.record import Edit, Sink

BY_HAND = "by-hand:"
"""This goes before an HTTP library's name when a POST only looks like a model call. `capture_http` turns those on."""


def hears_known_calls(integration: str) -> bool:
    return not integration.startswith(BY_HAND)


def hears_all(integration: str) -> bool:
    return True


@dataclass(eq=False, frozen=True, slots=True, kw_only=True)
class Recorder:
    """One set-up: a call of `init`, a `Raindrop`, a factory, `raindrop run` or a test's capture."""

    sinks: tuple[Sink, ...] = ()
    providers: tuple[trace.TracerProvider, ...] = ()
    account: Sink | None = None  # This is a Raindrop project. A span goes only to that of the nearest recorder.
    fallback: Callable[[], Sink | None] = lambda: None  # Used if nothing is named and there is no global provider.
    enabled: bool = True
    privacy: Privacy = field(default_factory=Privacy)
    edit: Edit | None = None
    capture_body: bool = False
    conventions: frozenset[str] = frozenset()
    resource: Mapping[str, Any] = field(default_factory=dict)
    # It says whether an integration's calls are captured. A span that belongs to no integration asks with "".
    hears: Callable[[str], bool] = hears_known_calls

    @property
    def names_destination(self) -> bool:
        return bool(self.sinks or self.providers or self.account)


@dataclass(eq=False, frozen=True, slots=True)
class Route:
    """Each destination once, under the strictest privacy that any recorder asked for."""

    sinks: tuple[Sink, ...]
    samplers: tuple[tuple[Sink, Any], ...]  # It pairs each sink that has a sampler with that sampler.
    providers: tuple[SharedProvider, ...]
    privacy: Privacy
    edits: tuple[Edit, ...]
    conventions: frozenset[str]
    resource: dict[str, Any]
    body_everywhere: bool  # `capture_body` puts the request's body in an attribute, which every destination gets.
    wants_body: bool  # This is also true if just one sink keeps bodies, as the local store does.

    def only(self, destinations: Container[object]) -> "Route":
        """This route with just these destinations, for a span that the others have already got."""
        return copy.replace(
            self,
            sinks=tuple(sink for sink in self.sinks if sink in destinations),
            providers=tuple(provider for provider in self.providers if provider in destinations),
        )

    def without(self, other: "Route") -> "Route":
        """This route less the other one's destinations, which have already got the span."""
        return self.only({*self.sinks, *self.providers} - {*other.sinks, *other.providers})


class _Process:
    """The recorders that apply to the whole process, as against the *owners* that a scope or a `wrap` brings."""

    listeners: tuple[Recorder, ...] = ()  # These hear every call.
    # This is the recorder of `init`, which lends its destinations to recorders that name none.
    default: Recorder | None = None
    catch_all: Recorder | None = None  # Without `init`, this hears the calls that no recorder owns.
    listening = False  # True if any of them hears a call that nobody wrapped.


process = _Process()


def configure(*, listeners: tuple[Recorder, ...], default: Recorder | None, catch_all: Recorder | None) -> None:
    process.listeners = listeners
    process.default = default
    process.catch_all = catch_all
    process.listening = bool(listeners or catch_all)
    _route.cache_clear()
    for recorder in (*listeners, catch_all):
        if recorder:
            join_providers(recorder)


def join_providers(recorder: Recorder) -> None:
    """Attach to a recorder's tracer providers now, since other instrumentations' spans may come before ours."""
    with contained("the application's tracer provider"):
        for provider in recorder.providers:
            share(provider)
        if recorder.enabled and not recorder.names_destination and (application := global_provider()):
            share(application)


def with_owner(owners: tuple[Recorder, ...], recorder: Recorder | None) -> tuple[Recorder, ...]:
    """A span's owners are the recorders of the scopes and bindings around it. This adds one, as the nearest."""
    return owners if recorder is None else (*(owner for owner in owners if owner is not recorder), recorder)


def route_for(integration: str, owners: tuple[Recorder, ...]) -> Route | None:
    """The route of a span that `owners` asked for, nearest last; None if it would go nowhere."""
    if not owners and not process.listening:
        return None
    return _route(integration, owners, global_provider())


@functools.lru_cache(maxsize=256)
def _route(integration: str, owners: tuple[Recorder, ...], application: trace.TracerProvider | None) -> Route | None:
    in_play = [*process.listeners, *owners]
    if process.catch_all and not owners:
        in_play.append(process.catch_all)
    hearing = [recorder for recorder in in_play if recorder.hears(integration)]

    sinks, providers = _destinations(hearing, application)
    if not sinks and not providers:
        return None

    # A set-up's privacy applies to all that it owns, even where it sends nothing itself.
    everyone = [*hearing, *owners]
    if process.default:
        everyone.append(process.default)
    privacy = Privacy.strictest(recorder.privacy for recorder in everyone)
    edits = [recorder.edit for recorder in everyone if recorder.edit]
    if privacy.scrubs:
        edits.insert(0, privacy.scrub_labels)
    body_everywhere = any(recorder.capture_body for recorder in everyone)
    return Route(
        sinks=sinks,
        samplers=tuple((sink, sampler) for sink in sinks if (sampler := getattr(sink, "sampler", None))),
        providers=providers,
        privacy=privacy,
        edits=tuple(dict.fromkeys(edits)),
        conventions=frozenset(convention for recorder in everyone for convention in recorder.conventions),
        resource=_resource(providers, everyone),
        body_everywhere=body_everywhere,
        wants_body=body_everywhere or any(sink.keeps_body for sink in sinks),
    )


def _destinations(
    recorders: Iterable[Recorder], application: trace.TracerProvider | None
) -> tuple[tuple[Sink, ...], tuple[SharedProvider, ...]]:
    senders = []
    for recorder in recorders:
        sender = recorder if recorder.names_destination else process.default or recorder
        if recorder.enabled and sender.enabled:
            senders.append(sender)

    sinks = [sink for sender in senders for sink in sender.sinks]
    providers = [provider for sender in senders for provider in sender.providers]
    if accounts := [sender.account for sender in senders if sender.account]:
        sinks.append(accounts[-1])
    if unnamed := next((sender for sender in senders if not sender.names_destination), None):
        if application:
            providers.append(application)
        elif sink := unnamed.fallback():
            sinks.append(sink)
    if senders and not sinks and not providers:
        warn_once(
            "nowhere",
            "raindrop: spans go nowhere. Start the program with `raindrop run`, pass init() one of store=, "
            "api_key=, endpoint=, exporter= or tracer_provider=, or set OTEL_EXPORTER_OTLP_ENDPOINT",
        )

    distinct: dict[object, SharedProvider] = {}
    for shared in map(share, providers):
        distinct.setdefault(shared.destination, shared)
    return tuple(dict.fromkeys(sinks)), tuple(distinct.values())


def _resource(providers: Iterable[SharedProvider], recorders: Iterable[Recorder]) -> dict[str, Any]:
    """What the application's providers and the set-ups say of the service, for a destination that has no resource."""
    resource: dict[str, Any] = {}
    for shared in providers:
        resource |= getattr(getattr(shared.provider, "resource", None), "attributes", {})
    if str(resource.get("service.name")).startswith("unknown_service"):  # That is the SDK's placeholder.
        del resource["service.name"]
    for recorder in recorders:
        resource |= recorder.resource
    return resource
