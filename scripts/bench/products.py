"""How each product is switched on, with content, to send OTLP to `url`. Each function returns its flush."""

import functools
import os

PEERS = {
    "openllmetry": "OpenLLMetry",
    "openinference": "OpenInference",
    "otel": "OpenTelemetry GenAI",
    "logfire": "Logfire",
    "vendor": "Raindrop's SDK",
}
# `floor` and `noise` are yardsticks: the least that a recorder could do, and nothing at all.
OURS = ("raindrop", "raindrop-provider", "floor", "noise")

_ENTRY_POINTS = {"bedrock": ("bedrock", "boto3"), "genai": ("google_genai", "google-genai", "google_generativeai")}


def stock_provider(url):
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider

    # OpenInference spends an attribute on each tool, and would lose some to the default limit.
    provider = TracerProvider(span_limits=SpanLimits(max_attributes=10_000))
    provider.add_span_processor(_stock_processor(url))
    return provider


def _stock_processor(url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    return BatchSpanProcessor(OTLPSpanExporter(url + "/v1/traces"))


def _raindrop(sdk, url):
    import raindrop

    raindrop.init(endpoint=url)
    return raindrop.flush


def _raindrop_provider(sdk, url):
    import raindrop

    raindrop.init(tracer_provider=stock_provider(url))
    return raindrop.flush


def _instrumentor(sdk, url):
    from importlib.metadata import entry_points

    provider, names = stock_provider(url), _ENTRY_POINTS.get(sdk, (sdk,))
    entry = next(entry for entry in entry_points(group="opentelemetry_instrumentor") if entry.name in names)
    entry.load()().instrument(tracer_provider=provider, skip_dep_check=True)
    return provider.force_flush


def _logfire(sdk, url):
    import logfire

    processors = [_stock_processor(url)]
    logfire.configure(send_to_logfire=False, console=False, metrics=False, additional_span_processors=processors)
    library = {"genai": "google_genai", "langchain": "openai"}.get(sdk, sdk)
    getattr(logfire, f"instrument_{library}", lambda: None)()  # it has nothing for boto3
    return functools.partial(logfire.force_flush, 60_000)


def _vendor(sdk, url):
    from opentelemetry import trace

    import raindrop.analytics

    raindrop.analytics.init("test", tracing_enabled=True, endpoint=url + "/v1/")
    return trace.get_tracer_provider().force_flush


def start(product, sdk, url):
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    special = {"raindrop": _raindrop, "raindrop-provider": _raindrop_provider, "logfire": _logfire, "vendor": _vendor}
    return special.get(product, _instrumentor)(sdk, url)
