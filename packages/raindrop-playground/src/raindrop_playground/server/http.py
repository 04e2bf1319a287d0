"""What the routes share: the store, request bodies within a limit, and JSON answers."""

from typing import Annotated, Any

import msgspec
from fastapi import Depends, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from raindrop.tools.jsonio import dumps
from raindrop_playground.queries import Store

MAX_BODY = 64 * 2**20
TOO_LARGE = f"the body is larger than {MAX_BODY // 2**20} MiB"

schemas: dict[str, Any] = {}
"""The OpenAPI components of our result types, which are msgspec's and so unknown to FastAPI."""


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


async def _body(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise HTTPException(413, TOO_LARGE)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                raise HTTPException(413, TOO_LARGE)
    except ClientDisconnect:  # the page abandons a preview at each edit
        raise HTTPException(400, "the body was cut short") from None
    return bytes(body)


TheStore = Annotated[Store, Depends(_store)]
Body = Annotated[bytes, Depends(_body)]


def answer(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, "application/json")


def content(kind: Any) -> dict[str, Any]:
    """An OpenAPI request body or response that holds this type as JSON."""
    (schema,), components = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    schemas.update(components)
    return {"content": {"application/json": {"schema": schema}}}
