"""The store as a destination: spans are written in batches, off the program's own threads."""

import functools
import importlib
import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from raindrop.export.batch import MAX_QUEUE_BYTES
from raindrop.export.failures import Refused, Retry
from raindrop.export.queues import loading
from raindrop.export.spans import SpanQueue, resource
from raindrop.guard import contained
from raindrop.records.record import SpanRecord
from raindrop_playground.store import RUN_ID, RUN_VARIABLE, Busy, StoreError
from raindrop_playground.store.engine import RESOURCE
from raindrop_playground.store.spool import Spool

_sinks: dict[Path, "StoreSink"] = {}


def sink_for(path: Path) -> "StoreSink":
    """One for each file, so that `raindrop run` and the program's own `store=` are one destination."""
    path = path.resolve()
    return _sinks.get(path) or _sinks.setdefault(path, StoreSink(path))


class StoreSink(SpanQueue):
    keeps_body = True

    def __init__(self, path: Path, max_bytes: int = MAX_QUEUE_BYTES) -> None:
        super().__init__(self._write, name="the store", delay=0.2, max_bytes=max_bytes, batch_bytes=32 << 20)
        self._path, self._run, self._spool = path, os.environ.get(RUN_VARIABLE), Spool(path)

    def emit(self, record: SpanRecord) -> None:
        attributes = {**record.attributes, RUN_ID: self._run} if self._run else record.attributes
        record = replace(record, attributes=attributes, resource=self._resource | record.resource)
        with contained("copying a span to the spool"):
            self._spool.keep(record)
        super().emit(record)

    @functools.cached_property
    def _resource(self) -> dict[str, Any]:
        """The service, release and environment that this process would report to any other destination."""
        with contained("reading the resource"):
            detected = resource(None).attributes
            return {name: detected[name] for sources in RESOURCE.values() for name in sources if name in detected}
        return {}

    def _write(self, records: list[SpanRecord]) -> None:
        # A fork waits for this lock. A child must inherit neither half a module nor an open connection.
        with loading:
            writing = importlib.import_module("raindrop_playground.store.writing")
        prepared, refused = writing.prepare(records)
        with loading:
            engine = importlib.import_module("raindrop_playground.store.sqlite").Sqlite(self._path)
            try:
                engine.insert(prepared, patience=1)
            except Busy as error:
                raise Retry(str(error)) from error
            except StoreError as error:
                raise Refused(str(error)) from error
        for record in records:
            self._spool.drop(record)
        if refused:
            raise Refused(refused[0], len(refused))
