"""Spans over OTLP/HTTP, to Raindrop, to an endpoint, or to wherever the standard variables say."""

import functools
import math
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult

from opentelemetry.util.re import parse_env_headers

from raindrop.export.failures import Refused, TooLarge
from raindrop.export.http import Connection, account_headers, address, base_address
from raindrop.export.queues import loading
from raindrop.export.shedding import MAX_REQUEST_BYTES, lighter
from raindrop.export.spans import SpanQueue, resource
from raindrop.guard import warn_once
from raindrop.records.record import Sink, SpanRecord

if TYPE_CHECKING:
    from raindrop.export.protobuf import Encoder

_ZLIB_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_TLS_FILES = ("certificate", "client_certificate", "client_key")
_SETTINGS = ("endpoint", "protocol", "headers", "compression", "timeout", *_TLS_FILES)
_DEFAULT_TIMEOUT = 10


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
    settings = {name: "" if api_key else _variable(name) for name in _SETTINGS}
    if api_key or endpoint:
        base = base_address(endpoint)
        url = base._replace(path=base.path + "traces")
    else:
        url = _standard_address()
        _check_protocol(settings["protocol"])

    sent = {"content-type": "application/x-protobuf"}
    # The variable's credentials are meant for the variable's endpoint, if there is one, and never for Raindrop.
    elsewhere = endpoint and settings["endpoint"] and settings["endpoint"].split("/")[2:3] != [url.netloc]
    if settings["headers"] and not elsewhere and url.hostname != base_address(None).hostname:
        sent |= parse_env_headers(settings["headers"], liberal=True)
    compression = settings["compression"].lower()
    if compression in _ZLIB_WINDOW_BITS:
        sent["content-encoding"] = compression
    sent |= headers or {}
    sent |= account_headers(api_key, project_id)

    connection = Connection(url, sent, timeout=_seconds(settings["timeout"]), **_tls_files(settings))
    on_every_span = {"raindrop.project_id": project_id} if project_id else {}
    uploader = _Uploader(connection, compression, resource(resource_attributes).attributes, on_every_span)
    return SpanQueue(uploader.deliver, (url, frozenset(sent.items())), name=connection.name, **_schedule(), **queue)


class _Uploader:
    def __init__(
        self, connection: Connection, compression: str, origin: Mapping[str, Any], on_every_span: Mapping[str, Any]
    ) -> None:
        self._connection = connection
        self._window_bits = _ZLIB_WINDOW_BITS.get(compression)
        self._origin = origin
        self._on_every_span = on_every_span

    def deliver(self, batch: list[SpanRecord]) -> None:
        """Post a batch.

        The queue halves one that is too large, and a single span is tried again with less and less content.
        """
        if len(batch) > 1:
            return self._post(batch)
        for record in lighter(batch[0]):
            with suppress(TooLarge):
                return self._post([record])
        return self._post([record], limit=math.inf)  # The tools alone are that large, so the destination decides.

    @functools.cached_property
    def _encoder(self) -> "Encoder":
        # protobuf is slow to import, so that is left to the queue's thread, on Python 3.13 too, which ignores
        # `__lazy_modules__`. The import must also happen under this lock, which a fork waits for.
        with loading:
            from raindrop.export.protobuf import Encoder

            return Encoder(self._origin, self._on_every_span)

    def _post(self, records: list[SpanRecord], limit: float = MAX_REQUEST_BYTES) -> None:
        body = self._encoder.request(records)
        if len(body) > limit:
            raise TooLarge("too large")
        answer = self._connection.post(zlib.compress(body, 1, self._window_bits) if self._window_bits else body)
        if count := self._encoder.rejected_spans(answer):
            raise Refused("it reported a partial success", count)


def _variable(name: str) -> str:
    name = name.upper()
    return (os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.getenv(f"OTEL_EXPORTER_OTLP_{name}") or "").strip()


def _check_protocol(protocol: str) -> None:
    if protocol.lower() not in ("", "http/protobuf"):
        warn_once(
            f"protocol:{protocol}",
            "raindrop: OTEL_EXPORTER_OTLP_PROTOCOL asks for %s, but spans go as http/protobuf (usually port 4318); "
            "for another protocol, pass init() an exporter=",
            protocol,
        )


def _tls_files(settings: Mapping[str, str]) -> dict[str, str]:
    files = {name: settings[name] for name in _TLS_FILES if settings[name]}
    for name, path in files.items():
        if not os.path.isfile(path):
            raise ValueError(f"OTEL_EXPORTER_OTLP_{name.upper()} names {path}, which is not a file")
    return files


def _schedule() -> dict[str, Any]:
    milliseconds = os.getenv("OTEL_BSP_SCHEDULE_DELAY", "").strip()
    return {"delay": int(milliseconds) / 1000} if milliseconds.isdecimal() and len(milliseconds) < 10 else {}


def _standard_address() -> SplitResult:
    if whole := os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        return address(whole, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    url = address(_variable("endpoint") or "http://localhost:4318", "OTEL_EXPORTER_OTLP_ENDPOINT")
    return url._replace(path=url.path.rstrip("/") + "/v1/traces")


def _seconds(timeout: str) -> float:
    """OpenTelemetry for Python reads this variable as seconds, and so do we."""
    with suppress(ValueError):
        if 0 < (seconds := float(timeout or _DEFAULT_TIMEOUT)) < 1e9:
            return seconds
    warn_once("timeout", "raindrop: OTEL_EXPORTER_OTLP_TIMEOUT is not a positive number of seconds; using 10")
    return _DEFAULT_TIMEOUT
