"""The proxy's server. It has a thread of its own, which leaves the main one to the program and its signals."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from aiohttp import web

from raindrop.context.routing import Recorder, route_for
from raindrop.context.scopes import Scope
from raindrop.records.record import Sink
from raindrop_playground.proxy.recording import MAX_CALL_BYTES
from raindrop_playground.proxy.relay import Relay, take_back_added_headers
from raindrop_playground.proxy.upstreams import Upstream

FLUSH_SECONDS = 30

# aiohttp logs the line that it could not parse, which may be the one with the key. The client is told instead.
_SILENT = logging.Logger("raindrop.proxy", logging.CRITICAL)


@contextmanager
def serving(listener: socket.socket, upstreams: Iterable[Upstream], sink: Sink, scope: Scope) -> Iterator[None]:
    """Record calls, as if made in `scope`, into `sink`. On leaving, those still open are ended and recorded."""
    route = route_for("", (Recorder(sinks=(sink,)),))
    assert route is not None
    loop = asyncio.new_event_loop()

    async def start() -> tuple[Relay, web.AppRunner]:
        relay = Relay(upstreams, route, scope)
        app = web.Application(client_max_size=MAX_CALL_BYTES)
        app.router.add_route("*", "/{path:(?s:.*)}", relay.handle)
        app.on_response_prepare.append(take_back_added_headers)
        runner = web.AppRunner(
            app,
            shutdown_timeout=0.1,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=_SILENT,
            max_line_size=2**16,
            max_field_size=2**16,
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        return relay, runner

    relay, runner = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever, name="raindrop-proxy", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(runner.cleanup())
        loop.run_until_complete(relay.close())
        loop.close()
        sink.flush(FLUSH_SECONDS)
