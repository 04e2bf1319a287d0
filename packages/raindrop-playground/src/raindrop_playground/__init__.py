"""Read recorded model calls: `open_store().why("refund")`. Names load on first use: every `init()` imports this."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raindrop_playground.otlp.files import export_traces, import_traces, read_spans
    from raindrop_playground.queries import BadQuery, Filter, NotFound, Store, StoreError, Unavailable, open_store

__all__ = [
    "BadQuery",
    "Filter",
    "NotFound",
    "Store",
    "StoreError",
    "Unavailable",
    "export_traces",
    "import_traces",
    "open_store",
    "read_spans",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        module = "otlp.files" if name in ("export_traces", "import_traces", "read_spans") else "queries"
        return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
