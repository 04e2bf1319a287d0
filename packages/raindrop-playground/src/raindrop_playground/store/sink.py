"""The store as a destination: spans are written in batches, off the program's own threads."""

import os
from pathlib import Path

from msgspec.structs import replace

from raindrop.export.batch import MAX_QUEUE_BYTES
from raindrop.export.failures import Refused, Retry
from raindrop.export.queues import loading
from raindrop.export.spans import SpanQueue
from raindrop.guard import contained
from raindrop.records.record import SpanRecord
from raindrop_playground.store import RUN_ID, RUN_VARIABLE, Busy, StoreError
from raindrop_playground.store.spool import Spool

_sinks: dict[Path, "StoreSink"] = {}


def sink_for(path: Path) -> "StoreSink":
    """One for each file, so that `raindrop run` and the program's own `store=` are one destination."""
    path = path.resolve()
    return _sinks.get(path) or _sinks.setdefault(path, StoreSink(path))


class StoreSink(SpanQueue):
    keeps_body = True

    def __init__(self, path: Path, max_bytes: int = MAX_QUEUE_BYTES, *, spool: bool = True) -> None:
        """A process that handles its own signals, and flushes before it ends, can do without the spool."""
        super().__init__(self._write, name="the store", delay=0.2, max_bytes=max_bytes, batch_bytes=32 << 20)
        self._path, self._run, self._spool = path, os.environ.get(RUN_VARIABLE), Spool(path) if spool else None

    def emit(self, record: SpanRecord) -> None:
        if self._run:
            record = replace(record, attributes={**record.attributes, RUN_ID: self._run})
        if self._spool:
            with contained("copying a span to the spool"):
                self._spool.keep(record)
        super().emit(record)

    def _write(self, records: list[SpanRecord]) -> None:
        # A fork waits for this lock. A child that inherited an open connection would misjudge SQLite's file locks.
        with loading:
            from raindrop_playground.store.sqlite import Sqlite

            try:
                Sqlite(self._path).write(records, patience=1)
            except Busy as error:
                raise Retry(str(error)) from error
            except StoreError as error:
                raise Refused(str(error)) from error
        if self._spool:
            for record in records:
                self._spool.drop(record)
