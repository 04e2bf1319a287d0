"""Connecting to ClickHouse by a URL, with errors that fit on a line and hold no password."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from raindrop_playground.store import StoreError

logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())  # or it prints what it then raises

FORM = "clickhouse://USER:PASSWORD@HOST:8123/DATABASE?table=otel_traces"
_SCHEMES = {"clickhouse": False, "clickhouses": True}  # whether it is TLS
_OPTIONS = ("table", "secure", "ca_cert")
_CAUSES = {
    "AUTHENTICATION_FAILED|REQUIRED_PASSWORD|UNKNOWN_USER|[Cc]ode:? (516|194|192)\\b": "the user or password is wrong",
    "UNKNOWN_TABLE": "it has no table {table}; name another with ?table=",
    "UNKNOWN_DATABASE": "the database does not exist",
    "is for clickhouse-client": "that is the native port; give the HTTP one, by default 8123",
    "Connection refused": "the server is unreachable (connection refused)",
    "timed out": "the server is unreachable or slow (timed out)",
    "NameResolutionError": "the server is unreachable (no such host)",
}


def connect(url: str) -> tuple[Any, str, str, str]:
    """The client, the table, the location to show, and the password."""
    try:
        parts = urlsplit(url)
        port, options = parts.port, dict(parse_qsl(parts.query))
        readable = parts.scheme in _SCHEMES and parts.hostname and "@" not in parts.path + parts.query + parts.fragment
    except ValueError:
        readable = False
    if not readable:  # Nothing of it is quoted, as any part may be a piece of the password.
        raise StoreError(f"a store is a file's path or {FORM}, with any / ? # @ in the password percent-encoded")
    if options.keys() - set(_OPTIONS):
        raise StoreError(f"a ClickHouse URL takes only the options {', '.join(_OPTIONS)}")
    try:
        import clickhouse_connect
    except ImportError:
        raise StoreError("reading ClickHouse needs its driver: pip install clickhouse-connect") from None

    password, table = unquote(parts.password or ""), options.get("table", "otel_traces")
    location = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    with one_line(location, table, password):
        client = clickhouse_connect.get_client(
            host=parts.hostname,
            port=port,
            username=unquote(parts.username or "default"),
            password=password,
            database=unquote(parts.path.strip("/")) or None,
            secure=_SCHEMES[parts.scheme] or options.get("secure", "").lower() in ("true", "1"),
            ca_cert=options.get("ca_cert"),
            autogenerate_session_id=False,  # a session allows one query at a time
        )
    return client, table, location, password


@contextmanager
def one_line(location: str, table: str, password: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        told = " ".join((str(error).replace(password, "***") if password else str(error)).split())
        known = (cause.format(table=table) for sign, cause in _CAUSES.items() if re.search(sign, str(error)))
        raise StoreError(f"cannot read {location}: {next(known, told[:300])}") from None
