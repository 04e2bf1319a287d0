"""The entry point that `opentelemetry-instrument` loads, which also brings the package that this imports."""

from collections.abc import Collection
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor

from raindrop import analytics


class RaindropInstrumentor(BaseInstrumentor):
    """`instrument(**options)` is `raindrop.init(**options)`, and `uninstrument()` is `raindrop.uninstrument()`."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()  # Each seam waits for its SDK, so none has to be installed.

    def _instrument(self, **options: Any) -> None:
        # A distribution passes these to every instrumentor, and we have no metrics or logs.
        for name in ("meter_provider", "logger_provider", "event_logger_provider"):
            options.pop(name, None)
        analytics.init(**options)

    def _uninstrument(self, **options: Any) -> None:
        analytics.uninstrument()
