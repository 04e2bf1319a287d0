"""Copies of the spans that a process has queued, so that none is lost if it is killed.

Committing each span at once would cost the program milliseconds a call, and a handler for SIGTERM would change how it
ends and miss `os._exit`. A small file costs microseconds, and outlives any ending.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import dumps, loads
from raindrop.tools.model import ToolList
from raindrop_playground.store.schema import create_file

_Copy = tuple[str, list[str] | None, bytes | None]  # the span as JSON, its tools' documents, and its body
_BATCH = 100
_ABANDONED_SECONDS = 600


class Spool:
    def __init__(self, store: Path) -> None:
        self._store, self._folder = store, f"{os.path.realpath(store)}-spool"

    def keep(self, record: SpanRecord) -> None:
        span = dumps(replace(record, tools=None, body=None))
        data = msgspec.msgpack.encode((span, record.tools and record.tools.documents, record.body))
        with suppress(OSError):  # the span is queued as well, and the queue reports a store that cannot be written
            for _ in range(5):  # a reader removes the folder whenever it finds it empty
                with suppress(FileNotFoundError), open(self._file(record), "wb", buffering=0) as file:
                    file.write(data)
                    return
                create_file(self._store)  # and its folder, which git ignores
                with suppress(FileExistsError):
                    os.mkdir(self._folder, 0o700)

    def drop(self, record: SpanRecord) -> None:
        with suppress(OSError):
            os.unlink(self._file(record))

    def recover(self) -> None:
        """Store what is here. Its process may be alive and about to do the same: a span is stored only once."""
        from raindrop_playground.store.sqlite import Sqlite

        files = list(Path(self._folder).glob("*.span"))
        for start in range(0, len(files), _BATCH):
            batch = {file: _read(file) for file in files[start : start + _BATCH]}
            Sqlite(self._store).write(filter(None, batch.values()), patience=1)
            for file, record in batch.items():
                with suppress(FileNotFoundError):
                    if record or time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                        file.unlink()
        with suppress(OSError):
            os.rmdir(self._folder)

    def _file(self, record: SpanRecord) -> str:
        return f"{self._folder}/{record.trace_id:032x}-{record.span_id:016x}.span"


def _read(file: Path) -> SpanRecord | None:
    try:
        span, documents, body = msgspec.msgpack.decode(file.read_bytes(), type=_Copy)
    except (FileNotFoundError, msgspec.DecodeError):  # stored meanwhile, still being written, or cut short
        return None
    tools = None if documents is None else ToolList(documents=documents)
    return SpanRecord(**loads(span) | {"tools": tools, "body": body})
