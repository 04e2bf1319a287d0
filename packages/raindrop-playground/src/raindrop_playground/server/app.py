"""The application: its routes, who may call them, and the page.

The page is plain ES modules in `static`, with no build step; restart `raindrop ui` to see an edit. Only Preact, htm and
CodeMirror are bundled, into `static/vendor` with their licences, by `npm install && npm run build` in the package's
`web` folder. `npm run format` there formats the page, and `pytest tests/browser` drives it with the `chromium` on PATH.
"""

import hashlib
import mimetypes
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raindrop.tools import ToolError
from raindrop_playground.loopback import refusal
from raindrop_playground.queries import BadQuery, NotFound, Store, StoreError
from raindrop_playground.replay import ReplayError
from raindrop_playground.server import declarations, ingest, playground, reading, trials
from raindrop_playground.server.http import answer, schemas

STATIC = Path(__file__).with_name("static")
PAGES = [
    "/",
    "/calls/{id}",
    "/traces",
    "/traces/{id}",
    "/tools",
    "/history",
    "/why/{name:path}",
    "/playground",
    "/trials",
    "/trials/{id}",
    "/docs",
]
STATUSES = {NotFound: 404, BadQuery: 400, ReplayError: 400, ToolError: 400, StoreError: 503}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Turns other sites' requests away, and tells the browser to run nothing but our own files."""

    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        self.app, self.names = app, names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                lasting = scope["path"].startswith("/static/") and message["status"] == 200
                caching = "max-age=31536000, immutable" if lasting else "no-store"
                MutableHeaders(scope=message).update({**HEADERS, "Cache-Control": caching})
            await send(message)

        headers = Headers(raw=scope.get("headers", []))
        reason = scope["type"] == "http" and refusal(headers.get("host"), headers.get("origin"), self.names)
        await (answer({"detail": reason}, 403) if reason else self.app)(scope, receive, send_guarded)


def create_app(
    store: Store,
    token: str,
    *,
    open_ingest: bool = False,
    names: Collection[str] = (),
    keys: Collection[tuple[str, str]] = (),
) -> FastAPI:
    """`open_ingest` takes spans without the token. `names` are host names to answer to, besides `localhost`.

    `keys` pairs each variable that a replay may name as its key with a base URL that it may go to.
    """

    async def authorize(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if not (given and secrets.compare_digest(given.credentials.encode(), token.encode())):
            detail = "this needs the token that `raindrop ui` printed, as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    app = FastAPI(
        title="Raindrop Query API",
        version="1",
        description="Send the token as `Authorization: Bearer TOKEN`. An id may be a unique prefix, or `last`.",
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.store, app.state.keys = store, keys
    app.add_middleware(Guard, names=names)
    app.include_router(reading.router, dependencies=[Depends(authorize)])
    app.include_router(playground.router, dependencies=[Depends(authorize)])
    app.include_router(trials.router, dependencies=[Depends(authorize)])
    app.include_router(declarations.router, dependencies=[Depends(authorize)])
    app.include_router(ingest.router, dependencies=[] if open_ingest else [Depends(authorize)])
    for kind in (*STATUSES, RequestValidationError):
        app.add_exception_handler(kind, _explain)

    _add_page(app)

    def openapi() -> dict[str, Any]:
        document = FastAPI.openapi(app)
        document["components"].setdefault("schemas", {}).update(schemas)
        return document

    app.openapi = openapi  # type: ignore[method-assign]
    return app


def _add_page(app: FastAPI) -> None:
    """The page holds no data, so it needs no token. Its files' path changes with them, so browsers may keep them."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may have another type on record
    files = b"".join(path.read_bytes() for path in sorted(STATIC.rglob("*.*")))
    prefix = f"/static/{hashlib.sha256(files).hexdigest()[:12]}"
    page = (STATIC / "index.html").read_text("utf-8").replace("/static", prefix)
    app.mount(prefix, StaticFiles(directory=STATIC))
    for path in PAGES:
        app.add_route(path, lambda _: HTMLResponse(page), include_in_schema=False)


def one_time_link(app: FastAPI, token: str) -> str:
    """A path that leads to the token once. It is for the browser's command line, which other users can read."""
    targets = [f"/?{urlencode({'token': token})}"]

    async def follow(request: Request) -> Response:
        return RedirectResponse(targets.pop() if targets else "/")

    app.add_route(path := f"/open/{secrets.token_urlsafe()}", follow, include_in_schema=False)
    return path


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return answer({"detail": "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())}, 400)
    return answer({"detail": str(error)}, next(code for kind, code in STATUSES.items() if isinstance(error, kind)))
