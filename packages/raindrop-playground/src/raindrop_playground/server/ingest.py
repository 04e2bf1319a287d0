"""`POST /v1/traces`: the OTLP/HTTP receiver."""

__lazy_modules__ = ["raindrop_playground.otlp.protobuf"]  # Protobuf is slow to import, and the page does not need it.

import gzip
import io
import re
import zlib

from fastapi import APIRouter, HTTPException, Request, Response

from raindrop_playground.otlp.decoding import read_json
from raindrop_playground.otlp.protobuf import read_protobuf, receipt
from raindrop_playground.otlp.spans import BadExport, readable
from raindrop_playground.server.http import MAX_BODY, TOO_LARGE, Body, TheStore

JSON, PROTOBUF = "application/json", "application/x-protobuf"
_JSON_LINES = ("application/x-ndjson", "application/jsonl")
_EMPTY_JSON = re.compile(rb'\s*\{\s*("resourceSpans"\s*:\s*\[\s*\]\s*)?\}\s*')

router = APIRouter()


@router.post("/v1/traces", openapi_extra={"requestBody": {"content": {PROTOBUF: {}, JSON: {}}}})
def ingest(store: TheStore, request: Request, body: Body) -> Response:
    """Takes OTLP spans as protobuf or JSON, compressed or not, and answers once they are on disk."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    kind = JSON if kind in _JSON_LINES else kind
    if not store.writable:
        raise HTTPException(405, f"{store.location} is read-only: send spans to the Collector that writes it")
    if kind not in (PROTOBUF, JSON):
        raise HTTPException(415, f"the content type must be {PROTOBUF} or {JSON}, not {kind!r}")
    body = _decompressed(body, request.headers.get("content-encoding", "").lower())
    rejected: list[str] = []
    # OTLP asks for success on an export that is plainly empty, which is how a sender tests its connection.
    if _EMPTY_JSON.fullmatch(body) if kind == JSON else not body:
        return Response(receipt(rejected, as_json=kind == JSON), media_type=kind)
    try:
        found = read_json(io.BufferedReader(io.BytesIO(body))) if kind == JSON else read_protobuf(body)
        records = list(readable(found, rejected.append))
    except BadExport as error:
        raise HTTPException(400, f"the body is refused: {error}") from error
    rejected += store.write(records).refused
    return Response(receipt(rejected, as_json=kind == JSON), media_type=kind)


def _decompressed(body: bytes, encoding: str) -> bytes:
    """Stops one byte past the limit, so that a small body cannot fill memory."""
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY + 1)
        elif encoding == "deflate":
            inflater = zlib.decompressobj()
            body = inflater.decompress(body, MAX_BODY + 1)
            if not inflater.eof and len(body) <= MAX_BODY:
                raise EOFError("it is cut short")
        elif encoding not in ("", "identity"):
            raise HTTPException(415, f"the content encoding must be gzip, deflate or none, not {encoding!r}")
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"the body is not {encoding}: {error}") from error
    if len(body) > MAX_BODY:
        raise HTTPException(413, f"{TOO_LARGE} after decompression")
    return body
