"""Trace files: reading one, importing some into a store, and exporting a store's traces to one."""

import gzip
import io
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop_playground.otlp.decoding import read_json
from raindrop_playground.otlp.encoding import lines
from raindrop_playground.otlp.spans import BadExport, readable
from raindrop_playground.queries import Filter, NotFound, Store, StoreError

type File = str | os.PathLike[str]  # a path, or `-` for the standard stream
type Progress = Callable[[int], object]  # is told how many spans are done

_GZIP = b"\x1f\x8b"
_BATCH_BYTES = 16 << 20
_EVERYTHING = Filter()


class Exported(msgspec.Struct):
    traces: int = 0
    calls: int = 0
    spans: int = 0


class Imported(msgspec.Struct):
    calls: int = 0
    spans: int = 0
    new: int = 0  # the spans that the store lacked
    problems: list[str] = []  # one for each span or line that was left out


def read_spans(file: File, on_problem: Callable[[str], object] | None = None) -> Iterator[SpanRecord]:
    """The spans in a file of OTLP JSON, gzipped or not, with their lists and bodies. It needs no store.

    A span or a line that cannot be read raises `BadExport`, unless `on_problem` takes the message.
    """
    label = "stdin" if file == "-" else os.fspath(file)

    def report(problem: str) -> None:
        if on_problem is None:
            raise BadExport(problem)
        on_problem(f"{label}: {problem}")

    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if file == "-" else stack.enter_context(open(file, "rb"))
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
        if stream.peek(2).startswith(_GZIP):
            stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
        try:
            yield from readable(stack.enter_context(closing(read_json(stream))), report)
        except (BadExport, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise BadExport(f"{label}: {error}") from error


def import_traces(store: Store, *files: File, progress: Progress | None = None) -> Imported:
    """Store the spans in these files. A span that the store has already is left as it is."""
    done = Imported()
    for file in files:
        for batch in _batches(read_spans(file, done.problems.append)):
            written = store.write(batch)
            done.problems += written.refused
            done.new += written.new
            done.calls += _count_calls(batch)
            done.spans += len(batch)
            if progress:
                progress(done.spans)
    return done


def export_traces(store: Store, file: File, filter: Filter = _EVERYTHING, progress: Progress | None = None) -> Exported:
    """Write each trace that holds a call which passes the filter, whole. A name that ends in `.gz` is gzipped."""
    if os.path.exists(file) and os.path.exists(store.location) and os.path.samefile(file, store.location):
        raise StoreError(f"{os.fspath(file)} is the store itself; name another file")
    done = Exported()
    with _output(file) as output:
        for trace in store.whole_traces(filter):
            output.writelines(lines(trace))
            done.traces += 1
            done.calls += _count_calls(trace)
            done.spans += len(trace)
            if progress:
                progress(done.spans)
        if not done.traces:
            raise NotFound(f"no call in {store.location} matches, so nothing was written")
    return done


@contextmanager
def _output(file: File) -> Iterator[Any]:
    """A file appears whole or not at all, and is its owner's alone, as the store is."""
    if file == "-":
        yield sys.stdout.buffer
    elif os.path.exists(file) and not os.path.isfile(file):  # A device or a pipe must not be replaced.
        with open(file, "wb") as output:
            yield output
    else:
        path = Path(file).resolve()
        try:
            descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(file)) from None
        try:
            with ExitStack() as stack:
                stream: Any = stack.enter_context(open(descriptor, "wb"))
                if os.fspath(file).endswith(".gz"):  # With no time in it, the same traces give the same file.
                    stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
                yield stream
            os.replace(draft, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)


def _batches(records: Iterable[SpanRecord]) -> Iterator[list[SpanRecord]]:
    """Bounded by size, since a span may be a few bytes or hold a whole conversation."""
    batch: list[SpanRecord] = []
    size = 0
    for record in records:
        batch.append(record)
        texts = [value for value in record.attributes.values() if isinstance(value, str)]
        size += 4000 + sum(map(len, texts)) + len(record.body or b"") + (record.tools.size if record.tools else 0)
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _count_calls(records: list[SpanRecord]) -> int:
    return sum(record.attributes.get(names.OPERATION) in names.MODEL_OPERATIONS for record in records)
