"""`Raindrop`: one configuration, with its spans and its events."""

__lazy_modules__ = ["raindrop.sdks.neighbours"]

import copy
import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from raindrop import patching, plugins, turns
from raindrop.calls import taps
from raindrop.capture import remote
from raindrop.context import bindings, carrying, deferred, overrides, routing, scopes, worker_patches
from raindrop.context.bindings import Binding
from raindrop.context.blocks import Block
from raindrop.context.overrides import Declarations
from raindrop.context.routing import Recorder, process
from raindrop.context.scopes import Scope
from raindrop.events import Events
from raindrop.export import queues
from raindrop.export.events import queue_for
from raindrop.guard import log
from raindrop.lifecycle import ending
from raindrop.options import Options
from raindrop.otel import provider
from raindrop.records.association import association
from raindrop.records.offer import Rank
from raindrop.records.privacy import Privacy
from raindrop.records.record import Sink
from raindrop.sdks.neighbours import Neighbours
from raindrop.spans import ManualSpan, prompt_tools, set_span_properties
from raindrop.turns import Interaction

FLUSH_SECONDS = 30.0
SHUTDOWN_SECONDS = 10.0


class Raindrop(Events):
    """Captures the calls inside its interactions and of the clients that it wraps.

    The first one with `auto_instrument` also captures the calls that no other one claims. It takes `init`'s options.
    """

    def __init__(self, api_key: str | None = None, *, debug_logs: bool = False, **options: Any) -> None:
        settings = Options.read({"api_key": api_key, **options})
        self.recorder = settings.recorder()  # This recorder is for the clients that were given to `wrap`.
        # This copy is for all other calls, so `auto_instrument` and `instruments` limit what it captures.
        self.ambient = copy.replace(self.recorder, hears=settings.hears())
        self.write_key = api_key
        self.project_id = settings.project_id
        queue = queue_for(api_key, settings.endpoint, self.project_id) if api_key else None
        super().__init__(queue, self.recorder.privacy)
        if debug_logs:
            set_debug_logs(True)
        _start()
        routing.join_providers(self.recorder)
        if settings.auto_instrument and process.catch_all is None and process.default is None:
            routing.configure(listeners=process.listeners, default=None, catch_all=self.ambient)

    def wrap[T](self, client: T, tools: Declarations | None = None) -> T:
        """Capture this provider client's calls, and those of its copies. Returns the same object."""
        return attach(client, Binding(self.recorder, overrides.at_setup(tools, Rank.WRAP)))

    def begin(
        self,
        user_id: str | None = None,
        event: str = "interaction",
        event_id: str | None = None,
        properties: dict[str, Any] | None = None,
        input: str | None = None,
        attachments: list[Any] | None = None,
        convo_id: str | None = None,
        model: str | None = None,
        *,
        tools: Declarations | None = None,
    ) -> Interaction:
        """Begin one turn, which is one trace. End it with `finish()`, or use it in a `with` block."""
        turn = Interaction(self, self.ambient, event_id)
        turn.start(user_id=user_id, event=event, convo_id=convo_id, input=input, tools=tools)
        turn.update(properties=properties, attachments=attachments, model=model)
        return turn

    def resume_interaction(self, event_id: str | None = None) -> Interaction:
        """The open interaction with this id, or else the current one, or else a handle on an event begun elsewhere."""
        return turns.find(event_id) or Interaction(self, self.ambient, event_id)

    def as_current(self) -> AbstractContextManager[None]:
        """The calls in this block belong to this client."""
        return Block(Scope("block", recorder=self.ambient))

    def task_span(self, name: str, version: int | None = None) -> ManualSpan:
        return ManualSpan("task", name, version, recorder=self.ambient)

    def tool_span(self, name: str, version: int | None = None) -> ManualSpan:
        return ManualSpan("tool", name, version, recorder=self.ambient)

    def start_span(
        self,
        kind: str,
        name: str,
        version: int | None = None,
        event_id: str | None = None,
        user_id: str | None = None,
        event: str | None = None,
        convo_id: str | None = None,
    ) -> ManualSpan:
        """A span that lasts until its `end()`, and is not made current."""
        identity = association(event_id=event_id, user_id=user_id, event=event, convo_id=convo_id)
        return ManualSpan(kind, name, version, recorder=self.ambient, identity=identity)

    prompt_tools = staticmethod(prompt_tools)
    set_span_properties = staticmethod(set_span_properties)

    def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        """Wait until all that has ended is delivered. False, with a warning, if some of it was not."""
        return flush(timeout, self.recorder)

    def shutdown(self, timeout: float = SHUTDOWN_SECONDS) -> bool:
        """End this client's open interactions, and flush."""
        turns.end_open(self)
        return self.flush(timeout)


def attach[T](client: T, binding: Binding) -> T:
    """Do the work of `wrap`: tie the binding to the objects inside a client that its SDK's seam will see."""
    _start()
    senders = [sender for each in plugins.in_use() if each.senders for sender in each.senders(client)]
    if not senders:
        known = ", ".join(sorted(each.distribution for each in plugins.integrations() if each.senders))
        kind = f"{type(client).__module__}.{type(client).__qualname__}"
        raise TypeError(f"wrap() takes a client of {known}, not {kind}; an agent needs its framework's package")
    for sender in senders:
        bindings.bind(sender, binding)
    return client


def listen(sink: Sink, privacy: Privacy | None = None, *, capture_http: bool = False) -> Callable[[], None]:
    """Send every span of the process to one more sink as well. Returns a function that undoes this."""
    hears = routing.hears_all if capture_http else routing.hears_known_calls
    recorder = Recorder(sinks=(sink,), privacy=privacy or Privacy(), hears=hears)
    _start()
    routing.configure(listeners=(*process.listeners, recorder), default=process.default, catch_all=process.catch_all)

    def undo() -> None:
        others = tuple(listener for listener in process.listeners if listener is not recorder)
        routing.configure(listeners=others, default=process.default, catch_all=process.catch_all)

    return undo


def flush(timeout: float = FLUSH_SECONDS, *recorders: Recorder) -> bool:
    deadline = time.monotonic() + timeout
    taps.end_finished_taps()
    deferred.drain(timeout)
    provider.release_held_spans()
    delivered = queues.flush_all(deadline - time.monotonic())
    # The provider of an earlier set-up may have been shut down, and would say for ever that its flush has failed.
    in_use = [each for recorder in (*recorders, *process.listeners) for each in recorder.providers]
    delivered &= ending.flush_providers(in_use, deadline - time.monotonic())
    if not delivered and time.monotonic() >= deadline:
        log.warning("raindrop: flush() could not deliver everything within %g s", timeout)
    elif not delivered:
        log.warning("raindrop: flush() could not deliver everything: some of it was dropped, refused or held back")
    return delivered


def set_debug_logs(value: bool) -> None:
    """Log each contained failure with its traceback, which may quote a prompt."""
    log.setLevel(logging.DEBUG if value else logging.NOTSET)
    if value and not log.hasHandlers():
        log.addHandler(logging.StreamHandler())


def end_everything() -> None:
    """End the streams, remote runs and interactions that are still open, so that a flush can send their spans."""
    taps.end_open_taps()
    remote.end_open_runs()
    turns.end_open()
    deferred.drain(1)
    provider.release_held_spans()


def _start() -> None:
    """Install the patches and hooks that capture needs. Every set-up calls this, and repeating it is harmless."""
    plugins.install()
    deferred.watch_collections()
    scopes.on_open = carrying.follow_workers
    ending.start(end_everything)


def stop() -> None:
    """Undo `_start`, and forget every set-up."""
    routing.configure(listeners=(), default=None, catch_all=None)
    bindings.everywhere.clear()
    ending.stop()
    deferred.stop_watching()
    patching.unpatch_all()
    plugins.forget_installed()
    scopes.on_open = None
    worker_patches.follow.cache_clear()


# Without the lambda, naming `Neighbours` here would import OpenTelemetry's SDK before any provider is shared.
provider.make_neighbours = lambda shared: Neighbours(shared)
