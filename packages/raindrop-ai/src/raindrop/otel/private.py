"""Every private name of OpenTelemetry that we use, each with its reason. `raindrop doctor` runs `missing_names`."""

__lazy_modules__ = ["opentelemetry.sdk.trace", "opentelemetry.sdk.trace.sampling"]

from collections.abc import MutableMapping
from typing import Any

from opentelemetry import context
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON


def attribute_limits(span: Any) -> tuple[int | None, int | None] | None:
    """The most attributes and the longest text that a span keeps; None if it is not the SDK's, or is not sampled.

    `_attributes` alone tells the limits, under which the SDK would cut our JSON into pieces that nobody can parse.
    """
    stored = getattr(span, "_attributes", None)
    return (stored.maxlen, stored.max_value_len) if stored is not None and hasattr(stored, "_dict") else None


def stored_attributes(span: Any) -> MutableMapping[str, Any]:
    """An SDK span's attributes, to edit past its limits.

    `_dict` is the only way to keep a tool list whole, and to remove a list that an override replaces.
    """
    stored: MutableMapping[str, Any] = span._attributes._dict
    return stored


class SeesSpansEnding:
    """For a span processor. `_on_ending` is the specification's OnEnding, the last moment to add to another's span."""

    def on_ending(self, span: Any) -> None:
        raise NotImplementedError

    def _on_ending(self, span: Any) -> None:
        self.on_ending(span)


def uninstrumented_context() -> context.Context:
    """A context in which HTTP instrumentations make no spans, or exporting a span would make another.

    They all look for `_SUPPRESS_INSTRUMENTATION_KEY`, which is random, and has no public name in the API or the SDK.
    """
    key = getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", "suppress_instrumentation")
    return context.Context({key: True})


def missing_names() -> list[str]:
    """Those of the names above that the installed OpenTelemetry lacks."""
    span = TracerProvider(ALWAYS_ON, shutdown_on_exit=False).get_tracer("raindrop").start_span("check")
    found = {
        "Span._attributes._dict": not span.is_recording() or attribute_limits(span) is not None,
        "SpanProcessor._on_ending": hasattr(SpanProcessor, "_on_ending"),
        "context._SUPPRESS_INSTRUMENTATION_KEY": hasattr(context, "_SUPPRESS_INSTRUMENTATION_KEY"),
    }
    return [name for name, present in found.items() if not present]
