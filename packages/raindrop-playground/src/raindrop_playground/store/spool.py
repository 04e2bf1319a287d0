"""Copies of the spans that a process has queued, so that none is lost if it is killed.

Committing each span at once would cost the program milliseconds a call, and no hook runs on SIGKILL or
`os._exit`. A small file costs microseconds, and outlives any ending.
"""

__lazy_modules__ = ["raindrop_playground.store.sqlite"]  # A program that only records starts faster without it.

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from raindrop.guard import log, warn_once
from raindrop.records.record import SpanRecord
from raindrop.tools.jsonio import dumps, loads
from raindrop.tools.model import ToolList
from raindrop_playground.store.schema import create_file
from raindrop_playground.store.sqlite import Sqlite

MAX_BYTES, MAX_FILES = 256 << 20, 10_000

_Copy = tuple[str, list[str] | None, bytes | None]  # the span as JSON, its tools' documents, and its body
_BATCH = 100
_ABANDONED_SECONDS = 600
_FULL_SECONDS = 10


class Spool:
    def __init__(self, store: Path) -> None:
        self._store, self._folder = store, f"{os.path.realpath(store)}-spool"
        self._allowance = 0  # the bytes that may be written before the folder is measured again
        self._full_until = 0.0

    def keep(self, record: SpanRecord) -> None:
        if time.monotonic() < self._full_until:
            return
        span = dumps(replace(record, tools=None, body=None))
        data = msgspec.msgpack.encode((span, record.tools and record.tools.documents, record.body))
        if not self._has_room(len(data)):
            return
        with suppress(OSError):  # The span is queued as well, and the queue reports a store that cannot be written.
            for _ in range(5):  # A reader removes the folder whenever it finds it empty.
                with suppress(FileNotFoundError), open(self._file(record), "wb", buffering=0) as file:
                    file.write(data)
                    return
                create_file(self._store)  # This also makes the store's folder, and tells git to ignore it.
                with suppress(FileExistsError):
                    os.mkdir(self._folder, 0o700)

    def drop(self, record: SpanRecord) -> None:
        with suppress(OSError):
            os.unlink(self._file(record))

    def recover(self) -> None:
        """Store what is here. Its process may be alive and about to do the same: a span is stored only once."""
        files = list(Path(self._folder).glob("*.span"))
        for start in range(0, len(files), _BATCH):
            batch = {file: _read(file) for file in files[start : start + _BATCH]}
            self._write([record for record in batch.values() if record])
            for file, record in batch.items():
                with suppress(FileNotFoundError):
                    if record or time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                        file.unlink()
        with suppress(OSError):
            os.rmdir(self._folder)

    def _write(self, records: list[SpanRecord]) -> None:
        """Raises if the store takes nothing now. A span that it can never take costs only itself."""
        for problem in Sqlite(self._store).write(records, patience=1).refused:
            log.warning("raindrop: a span in %s cannot be stored (%s)", self._folder, problem)

    def _has_room(self, size: int) -> bool:
        """Other processes write here too, so the folder is measured, though only every few megabytes."""
        if _weight(size) > self._allowance:
            room = MAX_BYTES - self._measure()
            if _weight(size) > room:
                self._full_until = time.monotonic() + _FULL_SECONDS
                warn_once(
                    f"spool:{self._folder}",
                    "raindrop: %s is full (%d MiB or %d spans), so spans that the store does not take are now lost. "
                    "Once %s can be written, any raindrop command stores the spans that wait there",
                    self._folder,
                    MAX_BYTES >> 20,
                    MAX_FILES,
                    self._store,
                )
                return False
            self._allowance = min(room, MAX_BYTES // 16)
        self._allowance -= _weight(size)
        return True

    def _measure(self) -> int:
        total = 0
        with suppress(OSError), os.scandir(self._folder) as files:
            for file in files:
                with suppress(FileNotFoundError):
                    total += _weight(file.stat().st_size)
        return total

    def _file(self, record: SpanRecord) -> str:
        return f"{self._folder}/{record.trace_id:032x}-{record.span_id:016x}.span"


def _weight(size: int) -> int:
    """A small file counts as its share of the cap, so that one sum limits both bytes and files."""
    return max(size, MAX_BYTES // MAX_FILES)


def _read(file: Path) -> SpanRecord | None:
    """None for a file that was stored meanwhile, is still being written, or is damaged."""
    try:
        span, documents, body = msgspec.msgpack.decode(file.read_bytes(), type=_Copy)
        tools = None if documents is None else ToolList(documents=documents)
        return SpanRecord(**loads(span) | {"tools": tools, "body": body})
    except (OSError, ValueError, TypeError, RecursionError):
        return None
