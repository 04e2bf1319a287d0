"""Read recorded model calls: `open_store().why("refund")`. Names load on first use: every `init()` imports this."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raindrop_playground.queries import BadQuery, Filter, NotFound, Store, StoreError, open_store

__all__ = ["BadQuery", "Filter", "NotFound", "Store", "StoreError", "open_store"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module("raindrop_playground.queries"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
