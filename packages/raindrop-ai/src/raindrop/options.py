"""The options of `init`, `Raindrop` and every factory, and the recorder that they describe."""

import enum
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, cast

from opentelemetry import trace

from raindrop import plugins
from raindrop.context.routing import Edit, Recorder
from raindrop.export.otlp import otlp_sink
from raindrop.otel.provider import share
from raindrop.records.privacy import Privacy, Scrub
from raindrop.records.record import Sink

DEFAULT_STORE = ".raindrop/traces.db"
CONVENTIONS = ("otel", "openinference")
NO_PII_REDACTION = (
    "redact_pii is not supported, since a pattern cannot promise to find personal data. "
    "Pass scrub=, a function that edits all recorded text, or capture_content=False"
)

# The vendor's options that change nothing here. Any other name is refused: it may be a misspelt privacy option.
_INERT = frozenset(
    {"app_git", "bypass_otel_for_tools", "local_workshop_url", "max_queue_size", "wizard_session", "image_uploader"}
    | {"telemetry_enabled", "traceloop_sync_enabled", "should_enrich_metrics", "use_attributes", "propagator"}
    | {"metrics_exporter", "metrics_headers", "logging_exporter", "logging_headers", "endpoint_is_traceloop"}
)
_INSTRUMENTS = """AGNO ALEPHALPHA ANTHROPIC BEDROCK CHROMA COHERE CREWAI GOOGLE_GENERATIVEAI GROQ HAYSTACK LANCEDB
    LANGCHAIN LITELLM LLAMA_INDEX MARQO MCP MILVUS MISTRAL OLLAMA OPENAI OPENAI_AGENTS PINECONE PYMYSQL QDRANT REDIS
    REPLICATE REQUESTS SAGEMAKER TOGETHER TRANSFORMERS URLLIB3 VERTEXAI VOYAGEAI WATSONX WEAVIATE WRITER"""
_INTEGRATION_NAMES = {"vertexai": "google-genai", "google-generativeai": "google-genai"}

Instruments = enum.StrEnum("Instruments", _INSTRUMENTS)  # type: ignore[misc]


@dataclass(kw_only=True)
class Options:
    """docs/python.md describes each."""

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
        if given.get("redact_pii"):
            raise ValueError(NO_PII_REDACTION)
        known = {field.name for field in fields(cls)}
        if unknown := sorted(given.keys() - known - _INERT - {"redact_pii"}):
            raise TypeError(f"raindrop has no option {unknown[0]!r}; it has {', '.join(sorted(known))}")
        for name in known.intersection(given):
            if name.startswith("capture_") and isinstance(given[name], str):  # "false" is true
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
            edit=self._edit(),
            capture_body=self.capture_body,
            conventions=self._conventions(),
        )

    def hears(self) -> Callable[[str], bool]:
        """Which integrations' calls are captured without a `wrap`."""
        only = None if self.instruments is None else _integrations(self.instruments)
        blocked = _integrations(self.block_instruments or ())
        return lambda name: (
            not name or (self.auto_instrument and name not in blocked and (only is None or name in only))
        )

    def _destinations(self) -> dict[str, Any]:
        resource = {**({"service.name": self.app_name} if self.app_name else {}), **(self.resource_attributes or {})}
        sampler = self.sampler or _sampler(os.getenv("OTEL_TRACES_SAMPLER"), os.getenv("OTEL_TRACES_SAMPLER_ARG"))
        queue = {"resource_attributes": resource or None, "sampler": sampler, "wait": self.disable_batch}
        otlp = functools.partial(_shared, otlp_sink, headers=self.headers, **queue)
        sinks, account = [], None
        if self.exporter:
            from raindrop.export.exporter import exporter_sink

            sinks.append(_shared(exporter_sink, exporter=self.exporter, **queue))
        if self.api_key:
            account = otlp(endpoint=self.endpoint, project_id=self.project_id, api_key=self.api_key)
        elif self.endpoint:
            sinks.append(otlp(endpoint=self.endpoint, project_id=self.project_id))
        if path := self.store_path():
            sinks.append(_shared(_open_store, path=path))
        providers = [self.tracer_provider] if self.tracer_provider else []
        if self.processor:
            providers.append(_shared(_private_provider, processors=self.processor, sampler=sampler, resource=resource))

        def from_environment() -> Sink | None:
            return otlp() if self.otlp_variable() else None

        return {"sinks": tuple(sinks), "account": account, "providers": tuple(providers), "fallback": from_environment}

    def _edit(self) -> Edit | None:
        if not self.span_postprocess_callback:
            return None
        from raindrop.export.exporter import postprocessor

        return postprocessor(self.span_postprocess_callback)

    @staticmethod
    def otlp_variable() -> str | None:
        return next(filter(os.environ.get, ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")), None)

    def store_path(self) -> Path | None:
        if self.store is False:
            return None
        if self.store not in (None, True):
            return Path(self.store).expanduser().absolute()
        configured = os.environ.get("RAINDROP_DB", "")
        if "://" in configured:  # a database that the reading commands query, and that we never write
            configured = ""
        return Path(configured or DEFAULT_STORE).expanduser().absolute() if configured or self.store else None

    def _conventions(self) -> frozenset[str]:
        given = os.environ.get("RAINDROP_CONVENTIONS", "") if self.conventions is None else self.conventions
        chosen = frozenset(given.replace(",", " ").split() if isinstance(given, str) else given)
        if unknown := sorted(chosen.difference(CONVENTIONS)):
            raise ValueError(f"raindrop knows the conventions {' and '.join(CONVENTIONS)}, not {unknown[0]!r}")
        return chosen


_made: list[tuple[object, dict[str, Any], Any]] = []


def _shared[T](make: Callable[..., T], **settings: Any) -> T:
    """Equal settings give the same object, so that a program may make a factory for each request."""
    for earlier, its_settings, made in _made:
        if earlier is make and its_settings == settings:
            return cast(T, made)
    _made.append((make, settings, made := make(**settings)))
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


@functools.cache
def _sampler(name: str | None, argument: str | None) -> Any:
    if not name:
        return None
    from opentelemetry.sdk.trace import TracerProvider

    return TracerProvider(shutdown_on_exit=False).sampler  # it reads the two variables


def _private_provider(processors: Any, sampler: Any, resource: Mapping[str, Any]) -> trace.TracerProvider:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider, sampling

    provider = TracerProvider(sampler or sampling.ALWAYS_ON, Resource.create(resource))
    listed = processors if isinstance(processors, list | tuple) else [processors]
    for processor in listed:
        provider.add_span_processor(processor)
    share(provider).destination = frozenset(map(id, listed))
    return provider
