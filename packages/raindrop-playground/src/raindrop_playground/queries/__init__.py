"""The questions that the command line, the Query API and Python users ask of a store, on either engine."""

from raindrop_playground.queries.filters import Filter
from raindrop_playground.queries.store import Store, open_store
from raindrop_playground.store import BadQuery, NotFound, StoreError, Unavailable

__all__ = ["BadQuery", "Filter", "NotFound", "Store", "StoreError", "Unavailable", "open_store"]
