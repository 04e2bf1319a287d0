"""Where spans are kept. Engines filter and group; what the rows mean is decided in `queries`."""

import os
from pathlib import Path

DEFAULT_PATH = ".raindrop/traces.db"
RUN_VARIABLE = "RAINDROP_RUN_ID"

# These attributes are on stored and exported spans only.
RUN_ID = "raindrop.run.id"  # which `raindrop run` recorded the span
TRIAL_ID = "raindrop.trial.id"  # which trial the call is a run of
EXPECTED = "raindrop.expected.tools"  # the names of the tools that the call should have called
RESULTS = "raindrop.tools.results"  # in an export, what came of each tool call, which another trace may have told


class StoreError(Exception):
    """The store cannot do what was asked. The message is one line, and holds no password."""


class NotFound(StoreError, LookupError):
    """No call or trace has this id."""


class BadQuery(StoreError, ValueError):
    """An argument of a query is malformed or ambiguous."""


class Unavailable(BadQuery):
    """This kind of store cannot answer the question."""


class Busy(StoreError):
    """Another process holds the store's lock."""


def locate(db: str | os.PathLike[str] | None = None) -> Path | str:
    """The absolute path of a store's file, or the URL of a server."""
    given = os.fspath(db or os.environ.get("RAINDROP_DB") or DEFAULT_PATH)
    return given if "://" in given else Path(given).expanduser().absolute()
