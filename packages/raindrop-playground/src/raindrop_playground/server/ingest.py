"""`POST /v1/traces`: the OTLP/HTTP receiver."""

from fastapi import APIRouter, HTTPException, Request, Response

from raindrop_playground.server.http import MAX_BODY, TOO_LARGE, Body, TheStore

JSON, PROTOBUF = "application/json", "application/x-protobuf"

router = APIRouter()


@router.post("/v1/traces", openapi_extra={"requestBody": {"content": {PROTOBUF: {}, JSON: {}}}})
def ingest(store: TheStore, request: Request, body: Body) -> Response:
    """Takes OTLP spans as protobuf or JSON, gzipped or not, and answers once they are on disk."""
    from raindrop_playground.server import otlp  # protobuf is slow to import, and the page does not need it

    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    encoding = request.headers.get("content-encoding", "").lower()
    if not store.writable:
        raise HTTPException(405, f"{store.location} is read-only: send spans to the Collector that writes it")
    if kind not in (PROTOBUF, JSON):
        raise HTTPException(415, f"the content type must be {PROTOBUF} or {JSON}, not {kind!r}")
    if encoding not in ("", "identity", "gzip"):
        raise HTTPException(415, f"the content encoding must be gzip or none, not {encoding!r}")
    try:
        if encoding == "gzip" and len(body := otlp.gunzip(body, MAX_BODY + 1)) > MAX_BODY:
            raise HTTPException(413, f"{TOO_LARGE} after decompression")
        records, rejected = otlp.read_export(body, as_json=kind == JSON)
    except otlp.BadExport as error:
        raise HTTPException(400, str(error)) from error
    store.write(records)
    return Response(otlp.receipt(rejected, as_json=kind == JSON), media_type=kind)
