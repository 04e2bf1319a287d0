"""The options of `init`, `Raindrop` and every factory, and the recorder that they describe."""

__lazy_modules__ = [
    "opentelemetry.sdk.resources",
    "opentelemetry.sdk.trace",
    "opentelemetry.sdk.trace.sampling",
    "raindrop.export.exporter",
]

import enum
import functools
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, cast

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from raindrop import plugins
from raindrop.context.routing import BY_HAND, Recorder, hears_all, hears_known_calls, process
from raindrop.export.exporter import exporter_sink, postprocessor
from raindrop.export.otlp import otlp_sink
from raindrop.guard import warn_once
from raindrop.lifecycle import ending
from raindrop.otel.provider import global_provider, share
from raindrop.records.privacy import Privacy, Scrub
from raindrop.records.record import Sink

DEFAULT_STORE = ".raindrop/traces.db"
CONVENTIONS = ("otel", "openinference")
NO_PII_REDACTION = (
    "redact_pii is not supported, since a pattern cannot promise to find personal data. "
    "Pass scrub=, a function that edits all recorded text, or capture_content=False"
)

# The vendor's options that change nothing here. Any other name is refused: it may be a misspelt privacy option.
_IGNORED = frozenset(
    {
        "app_git",
        "bypass_otel_for_tools",
        "endpoint_is_traceloop",
        "image_uploader",
        "local_workshop_url",
        "logging_exporter",
        "logging_headers",
        "max_queue_size",
        "metrics_exporter",
        "metrics_headers",
        "propagator",
        "should_enrich_metrics",
        "telemetry_enabled",
        "traceloop_sync_enabled",
        "use_attributes",
        "wizard_session",
    }
)
_INSTRUMENTS = """AGNO ALEPHALPHA ANTHROPIC BEDROCK CHROMA COHERE CREWAI GOOGLE_GENERATIVEAI GROQ HAYSTACK LANCEDB
    LANGCHAIN LITELLM LLAMA_INDEX MARQO MCP MILVUS MISTRAL OLLAMA OPENAI OPENAI_AGENTS PINECONE PYMYSQL QDRANT REDIS
    REPLICATE REQUESTS SAGEMAKER TOGETHER TRANSFORMERS URLLIB3 VERTEXAI VOYAGEAI WATSONX WEAVIATE WRITER"""
_INTEGRATION_NAMES = {"vertexai": "google-genai", "google-generativeai": "google-genai", "mistral": "mistralai"}

Instruments = enum.StrEnum("Instruments", _INSTRUMENTS)  # type: ignore[misc]


@dataclass(kw_only=True)
class Options:
    """The options as the user gave them. docs/python.md describes each."""

    api_key: str | None = None
    endpoint: str | None = None
    project_id: str | None = None
    headers: Mapping[str, str] | None = None
    store: bool | str | os.PathLike[str] | None = None
    exporter: Any = None
    processor: Any = None
    tracer_provider: trace.TracerProvider | None = None

    tracing_enabled: bool = True
    auto_instrument: bool = True
    instruments: Iterable[str] | None = None
    block_instruments: Iterable[str] | None = None
    capture_http: bool = False
    sampler: Any = None
    app_name: str | None = None
    resource_attributes: Mapping[str, Any] | None = None
    conventions: Iterable[str] | None = None
    disable_batch: bool = False

    capture_content: bool = True
    capture_tools: bool = True
    capture_messages: bool = True
    capture_body: bool = False
    scrub: Scrub | None = None
    max_text_field_chars: int | None = None
    span_postprocess_callback: Callable[[Any], object] | None = None

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "Options":
        """Check the options, and drop those that are None or that change nothing here."""
        if given.get("redact_pii"):
            raise ValueError(NO_PII_REDACTION)
        known = {field.name for field in fields(cls)}
        if unknown := sorted(given.keys() - known - _IGNORED - {"redact_pii"}):
            raise TypeError(f"raindrop has no option {unknown[0]!r}; it has {', '.join(sorted(known))}")
        for name in known.intersection(given):
            if name.startswith("capture_") and isinstance(given[name], str):  # Even "false" would count as true.
                raise TypeError(f"{name}= takes True or False, not the text {given[name]!r}")
        if given.get("scrub") is not None and not callable(given["scrub"]):
            raise TypeError("scrub= takes a function from text to text")
        return cls(**{name: value for name, value in given.items() if name in known and value is not None})

    def recorder(self) -> Recorder:
        enabled = self.tracing_enabled and os.environ.get("OTEL_SDK_DISABLED", "").lower() != "true"
        return Recorder(
            **(self._destinations() if enabled else {}),
            enabled=enabled,
            privacy=Privacy(
                tools=self.capture_content and self.capture_tools,
                messages=self.capture_content and self.capture_messages,
                scrubs=(self.scrub,) if self.scrub else (),
                max_chars=self.max_text_field_chars,
            ),
            edit=postprocessor(self.span_postprocess_callback) if self.span_postprocess_callback else None,
            capture_body=self.capture_body,
            conventions=self._conventions(),
            resource=self._resource(),
            hears=hears_all if self.capture_http else hears_known_calls,
        )

    def hears(self) -> Callable[[str], bool]:
        """A test of an integration's name that says whether its calls are captured without a `wrap`."""
        only = None if self.instruments is None else _integrations(self.instruments)
        blocked = _integrations(self.block_instruments or ())

        def hears(name: str) -> bool:
            if name.startswith(BY_HAND):
                return self.capture_http and name.removeprefix(BY_HAND) not in blocked
            return not name or (self.auto_instrument and name not in blocked and (only is None or name in only))

        return hears

    def _resource(self) -> dict[str, Any]:
        named = {"service.name": self.app_name} if self.app_name else {}
        return {**named, **(self.resource_attributes or {})}

    def _destinations(self) -> dict[str, Any]:
        """The fields of a `Recorder` that say where spans go."""
        resource = self._resource()
        sampler = self.sampler or _sampler(os.getenv("OTEL_TRACES_SAMPLER"), os.getenv("OTEL_TRACES_SAMPLER_ARG"))
        queue = {"resource_attributes": resource or None, "sampler": sampler, "wait": self.disable_batch, **_limits()}
        otlp = functools.partial(_reused, otlp_sink, headers=self.headers, **queue)
        sinks = []
        account = None
        if self.exporter:
            sinks.append(_reused(exporter_sink, exporter=self.exporter, **queue))
        if self.api_key:
            account = otlp(endpoint=self.endpoint, project_id=self.project_id, api_key=self.api_key)
        elif self.endpoint:
            sinks.append(otlp(endpoint=self.endpoint, project_id=self.project_id))
        if path := self.store_path():
            sinks.append(_reused(_open_store, path=path))
        providers = [self.tracer_provider] if self.tracer_provider else []
        if self.processor:
            providers.append(_reused(_private_provider, processors=self.processor, sampler=sampler, resource=resource))
        ending.providers.update(providers)

        fallback = functools.partial(_from_environment, otlp)
        needs_fallback = not (sinks or account or providers or process.default or global_provider())
        if needs_fallback and self.otlp_variable():
            fallback()  # Trying it now reports a mistake in the variables at start-up, and not at the first call.
        return {"sinks": tuple(sinks), "account": account, "providers": tuple(providers), "fallback": fallback}

    @staticmethod
    def otlp_variable() -> str | None:
        """The name of the variable whose endpoint gets the spans when the program names no destination."""
        return _endpoint_variable() if _otlp_is_wanted() else None

    def store_path(self) -> Path | None:
        if self.store is False:
            return None
        if self.store not in (None, True):
            return Path(self.store).expanduser().absolute()
        configured = os.environ.get("RAINDROP_DB", "")
        if "://" in configured:  # This is a database that the reading commands query, and that we never write.
            configured = ""
        return Path(configured or DEFAULT_STORE).expanduser().absolute() if configured or self.store else None

    def _conventions(self) -> frozenset[str]:
        given = os.environ.get("RAINDROP_CONVENTIONS", "") if self.conventions is None else self.conventions
        chosen = frozenset(given.replace(",", " ").split() if isinstance(given, str) else given)
        if unknown := sorted(chosen.difference(CONVENTIONS)):
            raise ValueError(f"raindrop knows the conventions {' and '.join(CONVENTIONS)}, not {unknown[0]!r}")
        return chosen


def _endpoint_variable() -> str | None:
    return next(filter(os.environ.get, ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")), None)


def _otlp_is_wanted() -> bool:
    """`OTEL_TRACES_EXPORTER` lists exporters, such as `otlp`, `console` or `none`. Its default is `otlp`."""
    listed = os.environ.get("OTEL_TRACES_EXPORTER", "").lower().replace(",", " ").split()
    return not listed or ("none" not in listed and any(name.startswith("otlp") for name in listed))


def _from_environment(otlp: Callable[[], Sink]) -> Sink | None:
    """The destination that the standard variables name. The warnings here take the place of the general one."""
    if not (variable := _endpoint_variable()):
        return None
    if not _otlp_is_wanted():
        warn_once("nowhere", "raindrop: spans do not go to %s, as OTEL_TRACES_EXPORTER does not ask for otlp", variable)
        return None
    try:
        return otlp()
    except ValueError as error:
        # This is not raised: the variables may be meant for a gRPC exporter that the program has yet to set up.
        warn_once("nowhere", "raindrop: %s; spans go nowhere unless the program sets a global tracer provider", error)
        return None


def _limits() -> dict[str, int | None]:
    """The limits on attributes that the standard variables set. The SDK's default of 128 attributes is not ours."""
    limits = {}
    if os.getenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT") or os.getenv("OTEL_ATTRIBUTE_COUNT_LIMIT"):
        limits["max_attributes"] = SpanLimits().max_span_attributes
    if os.getenv("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT") or os.getenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"):
        limits["max_attribute_length"] = SpanLimits().max_span_attribute_length
    return limits


# Each entry has a function, the settings that it was called with, and a weak reference to its result.
_made: dict[object, tuple[object, dict[str, Any], weakref.ref[Any]]] = {}


def _reused[T](make: Callable[..., T], **settings: Any) -> T:
    """Call `make`, unless its result for equal settings is still in use.

    A program may make a factory for each request, and must not get a new queue and connection each time.
    """
    for its_maker, its_settings, reference in _made.copy().values():
        if its_maker is make and its_settings == settings and (made := reference()) is not None:
            return cast(T, made)
    made = make(**settings)
    key = object()
    _made[key] = (make, settings, weakref.ref(made, functools.partial(_made.pop, key)))
    return made


def _open_store(path: Path) -> Sink:
    sink: Sink | None = plugins.manager().hook.raindrop_store(path=path)
    if sink is None:
        raise ValueError("the local store (store= or RAINDROP_DB) needs the raindrop-playground package")
    return sink


def _integrations(instruments: Iterable[str]) -> set[str]:
    listed = [instruments] if isinstance(instruments, str) else instruments
    spelled = (str(getattr(each, "value", each)).replace("_", "-") for each in listed)
    return {_INTEGRATION_NAMES.get(name, name) for name in spelled}


@functools.lru_cache(maxsize=1)
def _sampler(name: str | None, argument: str | None) -> Any:
    """The sampler that the standard variables name.

    The SDK reads those itself; they are passed for the cache's sake.
    """
    return TracerProvider(shutdown_on_exit=False).sampler if name else None


def _private_provider(processors: Any, sampler: Any, resource: Mapping[str, Any]) -> trace.TracerProvider:
    """A tracer provider of our own, to hold the span processors that were given as `processor=`."""
    provider = TracerProvider(sampler or ALWAYS_ON, Resource.create(resource))
    listed = processors if isinstance(processors, list | tuple) else [processors]
    for processor in listed:
        provider.add_span_processor(processor)
    share(provider).destination = frozenset(map(id, listed))
    return provider
