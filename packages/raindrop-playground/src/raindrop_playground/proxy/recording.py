"""One proxied exchange as a model span: the same `ModelCall` that an SDK's seam drives."""

from collections.abc import Mapping
from contextlib import suppress
from time import time_ns

from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from raindrop.calls.call import ModelCall
from raindrop.context.routing import Route
from raindrop.context.scopes import Scope
from raindrop.formats import maker_of
from raindrop.formats.model import Format
from raindrop.guard import contained
from raindrop.providers import standard_name
from raindrop.records import credentials
from raindrop_playground.proxy.retries import Retries
from raindrop_playground.proxy.upstreams import Upstream, services

Headers = Mapping[str, str]

MAX_CALL_BYTES = 256 * 2**20


class Exchange:
    """Only collects until it ends, so that reading a call never delays it."""

    def __init__(self, upstream: Upstream, url: URL, wire_format: Format, headers: Headers, body: bytes) -> None:
        self.upstream, self.url, self.format, self.headers, self.body = upstream, url, wire_format, headers, body
        self.start_ns = time_ns()
        self.status: int | None = None
        self.answer_headers: Headers = {}
        self.chunks: list[bytes] = []

    def record(self, route: Route, scope: Scope, retries: Retries, error: BaseException | None) -> None:
        with contained("recording a proxied call"):
            end_ns = time_ns()
            call = ModelCall(route, self._provider(), self.format, scope=scope, start_ns=self.start_ns)
            call.keep_out(credentials.of_request(str(self.upstream.url), None))
            call.sending(_plain(self.headers, [self.body]), str(self.url), self.headers)
            if parent := self.headers.get("traceparent"):
                context = TraceContextTextMapPropagator().extract({"traceparent": parent})
                if (ids := get_current_span(context).get_span_context()).is_valid:
                    call.span.trace_id, call.span.parent_id = ids.trace_id, ids.span_id
            # An SDK never retries a stream that has begun.
            broken = error is not None and "event-stream" not in self.answer_headers.get("content-type", "")
            failed = broken or (self.status or 0) >= 400
            retries.join(call.span, str(self.url), self.headers, self.body, failed=failed)

            payload = _plain(self.answer_headers, self.chunks) if self.status else None
            call.finish(payload, status=self.status, error=error, end_ns=end_ns)

    def _provider(self) -> str:
        """For a host that is not known by name."""
        if self.upstream.name not in services() and self.upstream.variable.endswith("_BASE_URL"):
            return standard_name(self.upstream.name)
        return maker_of(self.format)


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
