"""Ask a live MCP server for its tools, and for nothing else."""

import asyncio
import importlib
import logging
import os
import re
import signal
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import IO, Any

import anyio
import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from raindrop.tools import REDACTED, ToolError
from raindrop.tools.jsonio import Json
from raindrop_playground.mcp_client.config import Server

TIMEOUT_VARIABLE, DEFAULT_SECONDS = "RAINDROP_MCP_TIMEOUT", 30

# We share the user's environment, where CrewAI or LangChain's adapters hold the SDK at version 1.
_VERSION_2 = hasattr(mcp, "Client")


def list_tools(server: Server) -> list[Json]:
    """Every page of the server's list. However this ends, a process that it started has ended too."""
    seconds = _time_limit()
    listing = _Listing(server)
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
        logging.disable()  # The SDK's log quotes addresses and whatever the server sent.
        try:
            anyio.run(listing.run, seconds, errors)
        except Exception as error:
            listing.failure = listing.failure or _cause(error, server)
        finally:
            logging.disable(logging.NOTSET)
        if listing.signal:
            raise SystemExit(128 + listing.signal)
        if listing.tools is not None:  # A server that fails only at the farewell has still listed its tools.
            return listing.tools
        failure = listing.failure or f"it did not list its tools in {seconds:g} s ({TIMEOUT_VARIABLE} sets the limit)"
        if listing.status:
            failure += f" (HTTP status {listing.status})"
        if said := _last_words(errors, server):
            failure += f". Its last output: {said}"
    raise ToolError(f"{server.label}: {failure}")


def _time_limit() -> float:
    with suppress(ValueError):
        if (seconds := float(os.environ.get(TIMEOUT_VARIABLE) or DEFAULT_SECONDS)) > 0:
            return seconds
    raise ToolError(f"{TIMEOUT_VARIABLE} must be a number of seconds")


class _Listing:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.tools: list[Json] | None = None
        self.failure: str | None = None
        self.status: int | None = None  # of the last answer to a POST, if it was an error
        self.signal: int | None = None  # the one that told us to stop

    async def run(self, seconds: float, errors: IO[str]) -> None:
        with anyio.move_on_after(seconds) as scope:
            self._stop_on_signals(scope)
            async with self._session(errors) as session:
                self.tools = await self._pages(session)

    def _stop_on_signals(self, scope: anyio.CancelScope) -> None:
        """The server runs in a session of its own, so a signal that simply killed us would leave it running."""

        def stop(number: int) -> None:
            self.signal = number
            scope.cancel()

        with suppress(AttributeError, RuntimeError):  # These need Unix, and the main thread.
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, stop, number)

    @asynccontextmanager
    async def _session(self, errors: IO[str]) -> AsyncIterator[mcp.ClientSession]:
        async with AsyncExitStack() as stack:
            transport = await self._transport(stack, errors)
            if _VERSION_2:  # Its client also speaks the protocol versions that have no `initialize`.
                yield (await stack.enter_async_context(mcp.Client(transport))).session
            else:
                reading, writing, *_ = await stack.enter_async_context(transport)
                session = await stack.enter_async_context(mcp.ClientSession(reading, writing))
                await session.initialize()
                yield session

    async def _transport(self, stack: AsyncExitStack, errors: Any) -> Any:
        server = self.server
        if server.url is None:
            program = mcp.StdioServerParameters(
                command=server.command or "",
                args=server.args,
                env=server.env,
                cwd=server.cwd,
                encoding_error_handler="replace",
            )
            return mcp.stdio_client(program, errors)
        if server.old_transport:
            return sse_client(server.url, server.headers)

        async def note_status(response: Any) -> None:
            if response.request.method == "POST":
                self.status = response.status_code if response.status_code >= 300 else None

        http = importlib.import_module("httpx2" if _VERSION_2 else "httpx")
        client = http.AsyncClient(headers=server.headers, timeout=None, event_hooks={"response": [note_status]})
        return streamable_http_client(server.url, http_client=await stack.enter_async_context(client))

    async def _pages(self, session: mcp.ClientSession) -> list[Json] | None:
        tools: list[Json] = []
        cursor, seen = None, set()
        while True:
            reply = await session.list_tools(params=mcp.types.PaginatedRequestParams(cursor=cursor) if cursor else None)
            page = reply.model_dump(mode="json", by_alias=True, exclude_none=True)
            tools += page["tools"]
            if not (cursor := page.get("nextCursor")):
                return tools
            if cursor in seen:
                self.failure = "its pages go round in a circle"
                return None
            seen.add(cursor)


def _cause(error: BaseException, server: Server) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and server.command:
        text = f"cannot start it: {error.strerror or error}: {error.filename or server.command}"
    else:
        text = f"it did not list its tools: {str(error) or type(error).__name__}"
    return " ".join(_without_secrets(text, server).split())[:300]


def _last_words(errors: IO[str], server: Server) -> str:
    """The end of what the server wrote to stderr, which usually says why it stopped."""
    errors.seek(max(0, errors.seek(0, os.SEEK_END) - 2**16))
    lines = [line.strip() for line in _without_secrets(errors.read(), server).splitlines() if line.strip()]
    return " | ".join(lines[-3:])[-400:]


def _without_secrets(text: str, server: Server) -> str:
    """A server may repeat a value whole or in part, as the token out of `Bearer TOKEN`."""
    after_host = re.sub(r"^\w+://([^/?#]*@)?[^/?#]*", r"\1 ", server.url or "")
    values = [*server.env.values(), *server.headers.values(), *server.filled_in, after_host]
    values += [argument for argument in server.args if len(argument) >= 16 and not os.path.exists(argument)]
    parts = {part for value in values for part in (value, *re.findall(r"[\w.~+%-]+", value)) if len(part) >= 4}
    pattern = "|".join(map(re.escape, sorted(parts, key=len, reverse=True)))
    return re.sub(pattern, REDACTED, text) if parts else text
