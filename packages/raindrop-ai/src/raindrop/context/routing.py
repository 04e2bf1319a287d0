"""Who records a span: the recorders in play, merged into one route."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from opentelemetry import trace

from raindrop.guard import contained, warn_once
from raindrop.otel.provider import SharedProvider, share
from raindrop.records.privacy import Privacy
from raindrop.records.record import Sink, SpanRecord

Edit = Callable[[SpanRecord], SpanRecord]


@dataclass(eq=False, frozen=True, slots=True, kw_only=True)
class Recorder:
    """One set-up: a call of `init`, a `Raindrop`, a factory, `raindrop run` or a test's capture."""

    sinks: tuple[Sink, ...] = ()
    providers: tuple[trace.TracerProvider, ...] = ()
    account: Sink | None = None  # a Raindrop project; a span goes to the nearest one alone
    fallback: Callable[[], Sink | None] = lambda: None  # used if nothing is named and there is no global provider
    enabled: bool = True
    privacy: Privacy = field(default_factory=Privacy)
    edit: Edit | None = None
    capture_body: bool = False
    conventions: frozenset[str] = frozenset()
    hears: Callable[[str], bool] = lambda integration: True  # spans of no integration ask with ""

    @property
    def names_destination(self) -> bool:
        return bool(self.sinks or self.providers or self.account)


@dataclass(eq=False, frozen=True, slots=True)
class Route:
    """Each destination once, under the strictest privacy that any recorder asked for."""

    sinks: tuple[Sink, ...]
    providers: tuple[SharedProvider, ...]
    privacy: Privacy
    edits: tuple[Edit, ...]
    conventions: frozenset[str]
    body_everywhere: bool
    wants_body: bool


class _Process:
    listeners: tuple[Recorder, ...] = ()  # hear every call
    default: Recorder | None = None  # lends its destinations to recorders that name none
    spare: Recorder | None = None  # hears the calls that no recorder owns
    listening = False  # true if any of those hears a call that nobody wrapped


process = _Process()


def configure(*, listeners: tuple[Recorder, ...], default: Recorder | None, spare: Recorder | None) -> None:
    process.listeners, process.default, process.spare = listeners, default, spare
    process.listening = bool(listeners or spare)
    _route.cache_clear()
    watch(*listeners, *filter(None, [spare]))


def watch(*recorders: Recorder) -> None:
    """Join the providers that these recorders use now: other instrumentations' spans may come before any of ours."""
    for recorder in recorders:
        with contained("the application's tracer provider"):
            floating = recorder.enabled and not recorder.names_destination
            for provider in filter(None, [global_provider()] if floating else recorder.providers):
                share(provider)


def route_for(integration: str, owners: tuple[Recorder, ...]) -> Route | None:
    """The route of a span that `owners` asked for, nearest last; None if it would go nowhere."""
    if not owners and not process.listening:
        return None
    return _route(integration, owners, trace._TRACER_PROVIDER)  # its getter reads the environment on every call


def global_provider() -> trace.TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider


@functools.lru_cache(maxsize=256)
def _route(integration: str, owners: tuple[Recorder, ...], _global_provider: object) -> Route | None:
    listeners = (*process.listeners, *([process.spare] if process.spare and not owners else []))
    involved = [recorder for recorder in (*listeners, *owners) if recorder.hears(integration)]
    default = process.default
    senders = [r if r.names_destination or default is None else default for r in involved if r.enabled]
    senders = [recorder for recorder in senders if recorder.enabled]

    sinks = [sink for recorder in senders for sink in recorder.sinks]
    sinks += [recorder.account for recorder in senders if recorder.account][-1:]
    providers = [provider for recorder in senders for provider in recorder.providers]
    if unnamed := next((recorder for recorder in senders if not recorder.names_destination), None):
        if provider := global_provider():
            providers.append(provider)
        elif sink := unnamed.fallback():
            sinks.append(sink)
    if not sinks and not providers:
        if senders:
            warn_once(
                "nowhere",
                "raindrop: spans go nowhere. Start the program with `raindrop run`, pass init() one of store=, "
                "api_key=, endpoint=, exporter= or tracer_provider=, or set OTEL_EXPORTER_OTLP_ENDPOINT",
            )
        return None

    everyone = [*involved, *owners, *([default] if default else [])]
    body_everywhere = any(recorder.capture_body for recorder in everyone)
    privacy = Privacy.strictest(recorder.privacy for recorder in everyone)
    edits = [privacy.scrub_labels if privacy.scrubs else None, *(recorder.edit for recorder in everyone)]
    first: dict[object, SharedProvider] = {}
    for each in map(share, providers):
        first.setdefault(each.destination, each)
    queues, shared = tuple(dict.fromkeys(sinks)), tuple(first.values())
    return Route(
        sinks=queues,
        providers=shared,
        privacy=privacy,
        edits=tuple(dict.fromkeys(filter(None, edits))),
        conventions=frozenset().union(*(recorder.conventions for recorder in everyone)),
        body_everywhere=body_everywhere,
        wants_body=body_everywhere or any(sink.keeps_body for sink in sinks),
    )
