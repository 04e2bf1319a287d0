"""Spans over OTLP/HTTP, to Raindrop, to an endpoint, or to wherever the standard variables say."""

import functools
import os
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult

from raindrop.export.batch import Refused, TooLarge, loading
from raindrop.export.http import Connection, account_headers, address, base_address
from raindrop.export.spans import MAX_REQUEST_BYTES, SpanQueue, lighter, resource
from raindrop.guard import warn_once
from raindrop.records.record import Sink, SpanRecord

if TYPE_CHECKING:
    from raindrop.export.protobuf import Encoder

_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_FILES = ("certificate", "client_certificate", "client_key")


def otlp_sink(
    *,
    endpoint: str | None = None,
    api_key: str | None = None,
    project_id: str | None = None,
    headers: Mapping[str, str] | None = None,
    resource_attributes: Mapping[str, Any] | None = None,
    **queue: Any,
) -> Sink:
    """With a write key, no `OTEL_EXPORTER_OTLP_*` variable applies. Raises `ValueError` on a bad setting."""
    setting: Callable[[str], str] = (lambda name: "") if api_key else _setting
    if api_key or endpoint:
        base = base_address(endpoint)
        url = base._replace(path=base.path + "traces")
    else:
        url = _standard_address()
        if setting("PROTOCOL") == "grpc":
            warn_once("grpc", "raindrop: spans go over OTLP/HTTP (port 4318); for gRPC, pass init() an exporter=")

    sent = {"content-type": "application/x-protobuf"}
    # The variable's credentials are meant for the variable's endpoint, if there is one, and never for Raindrop.
    elsewhere = endpoint and setting("ENDPOINT") and setting("ENDPOINT").split("/")[2:3] != [url.netloc]
    if setting("HEADERS") and not elsewhere and url.hostname != base_address(None).hostname:
        from opentelemetry.util.re import parse_env_headers

        sent.update(parse_env_headers(setting("HEADERS"), liberal=True))
    if window_bits := _WINDOW_BITS.get(compression := setting("COMPRESSION").lower()):
        sent["content-encoding"] = compression
    files = {name: path for name in _FILES if (path := setting(name.upper()))}
    for name, path in files.items():
        if not os.path.isfile(path):
            raise ValueError(f"OTEL_EXPORTER_OTLP_{name.upper()} names {path}, which is not a file")
    sent = {**sent, **(headers or {}), **account_headers(api_key, project_id)}
    connection = Connection(url, sent, timeout=_seconds(setting("TIMEOUT")), **files)

    origin = resource(resource_attributes)

    @functools.cache
    def encoder() -> "Encoder":
        with loading:
            from raindrop.export.protobuf import Encoder
        stamp = {"raindrop.project_id": project_id} if project_id else {}
        return Encoder(origin.attributes, stamp)

    def post(records: list[SpanRecord], limit: float = MAX_REQUEST_BYTES) -> None:
        body = encoder().request(records)
        if len(body) > limit:
            raise TooLarge("too large")
        answer = connection.post(zlib.compress(body, 1, window_bits) if window_bits else body)
        if answer.startswith(b"\x0a"):  # the field that reports a partial success
            with loading:
                from raindrop.export.protobuf import rejected_spans

                if count := rejected_spans(answer):
                    raise Refused("it reported a partial success", count)

    def deliver(batch: list[SpanRecord]) -> None:
        if len(batch) > 1:
            return post(batch)
        for record in lighter(batch[0]):
            with suppress(TooLarge):
                return post([record])
        return post([record], limit=float("inf"))  # the tools alone are that large: let the destination decide

    return SpanQueue(deliver, (url, frozenset(sent.items())), name=connection.name, **_schedule(), **queue)


def _setting(name: str) -> str:
    return (os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.getenv(f"OTEL_EXPORTER_OTLP_{name}") or "").strip()


def _schedule() -> dict[str, Any]:
    milliseconds = os.getenv("OTEL_BSP_SCHEDULE_DELAY", "").strip()
    return {"delay": int(milliseconds) / 1000} if milliseconds.isdecimal() and len(milliseconds) < 10 else {}


def _standard_address() -> SplitResult:
    if whole := os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        return address(whole, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    url = address(_setting("ENDPOINT") or "http://localhost:4318", "OTEL_EXPORTER_OTLP_ENDPOINT")
    return url._replace(path=url.path.rstrip("/") + "/v1/traces")


def _seconds(timeout: str) -> float:
    """OpenTelemetry for Python reads this variable as seconds, and so do we."""
    with suppress(ValueError):
        if 0 < (seconds := float(timeout or 10)) < 1e9:
            return seconds
    warn_once("timeout", "raindrop: OTEL_EXPORTER_OTLP_TIMEOUT is not a positive number of seconds; using 10")
    return 10
