"""One proxied exchange as a model span: the same `ModelCall` that an SDK's seam drives."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from time import time_ns

import msgspec
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from raindrop.calls.call import ModelCall
from raindrop.context.frames import Frame
from raindrop.context.routing import Route
from raindrop.formats import maker_of
from raindrop.formats.model import Format
from raindrop.guard import contained
from raindrop.providers import standard_name
from raindrop.records.record import SpanRecord
from raindrop.tools.model import REDACTED
from raindrop_playground.proxy.retries import Retries
from raindrop_playground.proxy.upstreams import Upstream, services

Headers = Mapping[str, str]

MAX_CALL_BYTES = 256 * 2**20

_CREDENTIAL = re.compile(r"auth(orization)?$|(^|api|access|subscription|virtual)[-_]?key$|token$|secret$", re.I)
# A shorter key is a placeholder, such as "not-needed", and a prompt or a tool may hold the same words by chance.
_SHORTEST_KEY = 16
_SHORTEST_KEY_IN_ERRORS = 6


class Exchange:
    """Only collects until it ends, so that reading a call never delays it."""

    def __init__(self, upstream: Upstream, url: URL, wire_format: Format, headers: Headers, body: bytes) -> None:
        self.upstream, self.url, self.format, self.headers, self.body = upstream, url, wire_format, headers, body
        self.start_ns = time_ns()
        self.status: int | None = None
        self.answer_headers: Headers = {}
        self.chunks: list[bytes] = []

    def record(self, route: Route, frame: Frame, retries: Retries, error: BaseException | None) -> None:
        with contained("recording a proxied call"):
            end_ns = time_ns()
            keys = sorted(self._keys(), key=len, reverse=True)
            route = dataclasses.replace(route, edits=(lambda record: _without(keys, record), *route.edits))
            call = ModelCall(route, self._provider(), self.format, frame=frame, start_ns=self.start_ns)
            if parent := self.headers.get("traceparent"):
                context = TraceContextTextMapPropagator().extract({"traceparent": parent})
                if (ids := get_current_span(context).get_span_context()).is_valid:
                    call.span.trace_id, call.span.parent_id = ids.trace_id, ids.span_id
            # An SDK never retries a stream that has begun.
            broken = error is not None and "event-stream" not in self.answer_headers.get("content-type", "")
            failed = broken or (self.status or 0) >= 400
            retries.join(call.span, str(self.url), self.headers, self.body, failed=failed)

            body = _plain(self.headers, [self.body])
            for key in keys:  # an agent that has read its own environment sends the key in a tool's result
                if len(key) >= _SHORTEST_KEY:
                    body = body.replace(key.encode(), REDACTED.encode())
            call.sending(body, self.url.raw_path, self.url.host, self.url.explicit_port)
            payload = _plain(self.answer_headers, self.chunks) if self.status else None
            call.finish(payload, status=self.status, error=error, end_ns=end_ns)

    def _provider(self) -> str:
        """For a host that is not known by name."""
        if self.upstream.name not in services() and self.upstream.variable.endswith("_BASE_URL"):
            return standard_name(self.upstream.name)
        return maker_of(self.format)

    def _keys(self) -> Iterator[str]:
        given = [*self.headers.items(), *self.url.query.items(), ("secret", self.upstream.url.password or "")]
        for name, value in given:
            key = value.rpartition(" ")[2]  # less "Bearer"
            if len(key) >= _SHORTEST_KEY_IN_ERRORS and key.isascii() and _CREDENTIAL.search(name):
                yield key


def _plain(headers: Headers, chunks: list[bytes]) -> bytes:
    encoding = headers.get("content-encoding")
    if not encoding:
        return b"".join(chunks)
    import httpx

    # In small pieces, so that the limit is noticed long before memory runs out.
    pieces = (chunk[start : start + 4096] for chunk in chunks for start in range(0, len(chunk), 4096))
    plain = bytearray()
    with suppress(httpx.DecodingError):  # cut off: keep what could be read
        for piece in httpx.Response(200, headers={"content-encoding": encoding}, content=pieces).iter_bytes():
            plain += piece
            if len(plain) > MAX_CALL_BYTES:
                return b""
    return bytes(plain)


def _without(keys: list[str], record: SpanRecord) -> SpanRecord:
    """A provider may quote the key that it refuses, and a model may repeat one across a stream's events."""
    attributes, error = record.attributes, record.error
    for key in keys:
        error = error and error.replace(key, REDACTED)
        if len(key) >= _SHORTEST_KEY:
            attributes = {
                name: value.replace(key, REDACTED) if isinstance(value, str) else value
                for name, value in attributes.items()
            }
    return msgspec.structs.replace(record, attributes=attributes, error=error)
