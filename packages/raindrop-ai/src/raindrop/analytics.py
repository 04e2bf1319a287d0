"""The functions of the process's default client. `import raindrop` offers the same."""

from collections.abc import Callable
from typing import Any, Concatenate

from raindrop.client import SHUTDOWN_SECONDS, Raindrop, attach, end_everything, set_debug_logs, stop
from raindrop.context import overrides, routing
from raindrop.context.bindings import Binding
from raindrop.context.overrides import Declarations
from raindrop.context.routing import Recorder, process
from raindrop.events import Attachment
from raindrop.lifecycle import workers
from raindrop.options import NO_PII_REDACTION, Instruments, Options
from raindrop.records.offer import Rank
from raindrop.spans import ManualSpan, interaction, prompt_tools, set_llm_span_io, set_span_properties, task, tool
from raindrop.turns import Interaction

__all__ = [
    "Attachment",
    "Instruments",
    "Interaction",
    "ManualSpan",
    "Raindrop",
    "begin",
    "flush",
    "identify",
    "init",
    "interaction",
    "prompt_tools",
    "resume_interaction",
    "set_debug_logs",
    "set_llm_span_io",
    "set_redact_pii",
    "set_span_properties",
    "shutdown",
    "start_span",
    "task",
    "task_span",
    "tool",
    "tool_span",
    "track",
    "track_ai",
    "track_signal",
    "uninstrument",
    "wrap",
]


_FOLLOWS_INIT = Recorder()
_default: Raindrop | None = None


def init(
    api_key: str | None = None,
    wizard_session: object = None,
    tracing_enabled: bool = True,
    auto_instrument: bool = True,
    bypass_otel_for_tools: bool = False,
    endpoint: str | None = None,
    local_workshop_url: object = None,
    max_text_field_chars: int | None = None,
    project_id: str | None = None,
    app_git: object = True,
    **options: Any,
) -> None:
    """Capture the model calls of every installed SDK and framework, whether it is imported before or after.

    Spans go to `api_key`, `endpoint`, `store`, `exporter` and `tracer_provider`, as many as are given; with none, to
    the global tracer provider, or else to `OTEL_EXPORTER_OTLP_ENDPOINT`. Calling this again replaces the settings.
    """
    options.update(tracing_enabled=tracing_enabled, auto_instrument=auto_instrument, endpoint=endpoint)
    options.update(api_key=api_key, max_text_field_chars=max_text_field_chars, project_id=project_id)
    set_default(Raindrop(**options))
    workers.remember(init, {**options, "store": Options(store=options.get("store")).store_path() or False})


def set_default(new: Raindrop | None) -> None:
    """Make this the client behind the module's functions, in place of the previous one. Other listeners stay."""
    global _default
    others = tuple(listener for listener in process.listeners if listener is not process.default)
    ambient = new.ambient if new else None
    routing.configure(listeners=(ambient, *others) if ambient else others, default=ambient, catch_all=None)
    _default = new
    workers.forget()


def default_client() -> Raindrop:
    """The client that `init` made.

    Before `init`, it is one that names no destination and captures only what it wraps.
    """
    global _default
    if _default is None:
        _default = Raindrop(auto_instrument=False)
    return _default


def wrap[T](client: T, tools: Declarations | None = None) -> T:
    """Capture this provider client's calls, and those of its copies. Returns the same object."""
    # A recorder that names no destination follows `init`, whether that is called before or after.
    recorder = _FOLLOWS_INIT if process.default else Options().recorder()
    return attach(client, Binding(recorder, overrides.at_setup(tools, Rank.WRAP)))


def shutdown(timeout: float = SHUTDOWN_SECONDS) -> bool:
    """End the streams and interactions that are still open, and flush. This also happens at exit."""
    end_everything()
    return flush(timeout)


def uninstrument() -> None:
    """Stop capturing, and put back every attribute that we patched. `init` or `wrap` starts again."""
    shutdown()
    set_default(None)
    stop()


def set_redact_pii(value: bool) -> None:
    if value:
        raise ValueError(NO_PII_REDACTION)


def _on_default[**P, T](method: Callable[Concatenate[Raindrop, P], T]) -> Callable[P, T]:
    """Turn a method of `Raindrop` into a function that calls it on the default client."""

    def function(*args: P.args, **kwargs: P.kwargs) -> T:
        return method(default_client(), *args, **kwargs)

    function.__name__ = method.__name__
    function.__qualname__ = method.__name__
    function.__doc__ = method.__doc__
    return function


begin = _on_default(Raindrop.begin)
resume_interaction = _on_default(Raindrop.resume_interaction)
task_span = _on_default(Raindrop.task_span)
tool_span = _on_default(Raindrop.tool_span)
start_span = _on_default(Raindrop.start_span)
track = _on_default(Raindrop.track)
track_ai = _on_default(Raindrop.track_ai)
track_signal = _on_default(Raindrop.track_signal)
identify = _on_default(Raindrop.identify)
flush = _on_default(Raindrop.flush)
