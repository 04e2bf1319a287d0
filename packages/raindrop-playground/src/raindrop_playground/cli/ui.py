"""`raindrop ui`."""

import errno
import logging
import os
import re
import secrets
import socket
import sys
import threading
from typing import Annotated
from urllib.parse import quote

import typer

from raindrop_playground.cli.common import Db, fail
from raindrop_playground.loopback import is_loopback
from raindrop_playground.text.terminal import notice

DEFAULT_PORT = 4319
SPARE_PORTS = 20


def ui(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"By default {DEFAULT_PORT}, or the next that is free. 0 takes any."),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on. Beyond loopback, OTLP needs the token too.")] = (
        "127.0.0.1"
    ),
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A host name to answer to, besides localhost. Repeatable.")
    ] = None,
    key_env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=URL", help="Let replays send this variable as the key to this URL. Repeatable."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a terminal.")] = True,
    db: Db = None,
) -> None:
    """Serve the viewer, the playground, the Query API and OTLP ingest."""
    # The server's libraries are slow to import, and Python 3.13 has no lazy imports.
    import uvicorn

    from raindrop_playground.queries import open_store
    from raindrop_playground.server.app import create_app, one_time_link

    token = os.environ.get("RAINDROP_UI_TOKEN", "").strip() or secrets.token_urlsafe(24)
    if not re.fullmatch("[!-~]+", token):
        fail("RAINDROP_UI_TOKEN goes in a header, so it must be ASCII without spaces")
    keys = [(name, url.rstrip("/")) for name, _, url in (each.partition("=") for each in key_env or ())]
    if not all(name.isidentifier() and url.startswith(("http://", "https://")) for name, url in keys):
        fail("--key-env takes NAME=URL, such as LAB_KEY=http://127.0.0.1:8080/v1")
    store = open_store(db)
    store.marker()  # a file that is no store fails here, not in the page
    listener = _listen(host, port)
    address, port = listener.getsockname()[:2]
    # Another name means that a proxy or a tunnel brings requests from elsewhere.
    private = is_loopback(address) and not allow_host
    app = create_app(store, token, open_ingest=private, names=[host, *(allow_host or ())], keys=keys)

    shown = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    origin = f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"
    url = f"{origin}/?token={quote(token, safe='')}"
    print(url, flush=True)
    notice(f"Reading {store.location}. Ctrl+C stops.")
    if store.writable:
        notice(f"OTLP goes to {origin}/v1/traces{'' if private else ', with the token as a bearer token'}.")
    if not is_loopback(address):
        notice("Other machines can connect, and the traffic is not encrypted.")
    if browser and sys.stdout.isatty() and _has_desktop():
        threading.Thread(target=typer.launch, args=(origin + one_time_link(app, token),), daemon=True).start()
    # No access log: the first URL holds the token.
    config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    # Ctrl+C cuts replays short on purpose, which uvicorn would report with a traceback.
    logging.getLogger("uvicorn.error").addFilter(lambda _: not server.should_exit)
    server.run([listener])


def _has_desktop() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    spare = list(range(DEFAULT_PORT + 1, DEFAULT_PORT + SPARE_PORTS)) if port is None else []
    port = DEFAULT_PORT if port is None else port
    while True:
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                fail(f"cannot listen on {host}, port {port}: {error.strerror}")
            if not spare:
                fail(f"port {port} is in use: choose another with --port")
            port = spare.pop(0)
        else:
            # Connections inherit this. asyncio sets it only on sockets of its own, and without it answers wait 40 ms.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
