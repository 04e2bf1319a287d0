"""Model APIs that are spoken over a WebSocket: Responses, OpenAI Realtime and Gemini Live.

The seam is in the websockets library, since the SDKs queue some frames and openai-agents opens its own connections.
"""

import pkgutil
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from raindrop.guard import contained
from raindrop.plugins import Integration, Private, Seam, hookimpl

if TYPE_CHECKING:
    from raindrop.sdks.sockets.session import Session

# How each API's path ends, and the class that follows its sessions. That is imported once a connection needs it.
_APIS = {
    r"/responses": "responses:ResponsesSession",
    r"/realtime": "realtime:RealtimeSession",
    r"[./]BidiGenerateContent(?:Constrained)?": "gemini_live:LiveSession",
}


def _session_of(connection: Any) -> "Session | None":
    """None if the connection leads to no model. The connection alone holds its session, so both are freed together."""
    held = vars(connection)
    if "_raindrop_session" not in held:
        session = None
        with contained("opening a session"):
            session = _open(connection)
        held.setdefault("_raindrop_session", session)  # One thread may send while another receives.
    found: Session | None = held["_raindrop_session"]
    return found


def _open(connection: Any) -> "Session | None":
    request, protocol = connection.request, connection.protocol
    path = request.path.partition("?")[0].rstrip("/")
    for ending, follower in _APIS.items():
        if re.search(f"{ending}$", path):
            address = getattr(protocol, "uri", None) or protocol.wsuri  # That was its name before websockets 15.
            url = f"{'wss' if address.secure else 'ws'}://{request.headers.get_all('Host')[0]}{request.path}"
            session: Session = pkgutil.resolve_name(f"{__name__}.{follower}")(url, dict(request.headers.raw_items()))
            return session
    return None


def _on_send(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    """The frame is read before it is sent, since another thread or task may get the answer before `send` returns."""
    if session := _session_of(connection):
        with contained("reading a frame"):
            if connection.protocol.state.name == "OPEN":
                session.sent(args[0] if args else kwargs["message"])
    return wrapped(*args, **kwargs)


def _on_recv(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    if (session := _session_of(connection)) is None:
        return wrapped(*args, **kwargs)
    with session:
        return session.received(wrapped(*args, **kwargs))


def _on_async_recv(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    session = _session_of(connection)
    return wrapped(*args, **kwargs) if session is None else _receive(session, wrapped, args, kwargs)


async def _receive(session: "Session", recv: Callable[..., Awaitable[Any]], args: Any, kwargs: Any) -> Any:
    with session:
        return session.received(await recv(*args, **kwargs))


def _on_close(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    if session := vars(connection).get("_raindrop_session"):
        session.close()
    return wrapped(*args, **kwargs)


# The seams below only tell a session whose client opened it, which is what `wrap` goes by.


def _opened_by(manager: Any, connection: Any) -> Any:
    with contained("opening a session"):
        if session := _session_of(connection):
            session.client = getattr(manager, f"_{type(manager).__name__}__client")
    return connection


def _on_openai_connect(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _opened_by(manager, wrapped(*args, **kwargs))


async def _on_async_openai_connect(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _opened_by(manager, await wrapped(*args, **kwargs))


def _on_gemini_session(wrapped: Any, live: Any, args: Any, kwargs: Any) -> None:
    wrapped(*args, **kwargs)
    with contained("opening a session"):
        if session := _session_of(live._ws):
            session.client = live._api_client


OPENAI_SEAMS = [
    Seam(f"openai.resources.{module}", f"{prefix}{api}ConnectionManager._connect_ws", wrapper, since="3.77")
    for module, api in (
        ("responses.responses", "Responses"),
        ("beta.responses.responses", "Responses"),
        ("realtime.realtime", "Realtime"),
    )
    for prefix, wrapper in (("", _on_openai_connect), ("Async", _on_async_openai_connect))
]
OPENAI_PRIVATE = [Private("openai.resources.realtime.realtime", "__client", since="3.77")]
GEMINI_SEAMS = [Seam("google.genai.live", "AsyncSession.__init__", _on_gemini_session)]
GEMINI_PRIVATE = [Private("google.genai.live", "_ws"), Private("google.genai.live", "_api_client")]

INTEGRATION = Integration(
    name="websockets (Responses, Realtime, Live)",
    distribution="websockets",
    module="websockets",
    requires="13",
    seams=[
        Seam("websockets.sync.client", "ClientConnection.send", _on_send),
        Seam("websockets.sync.client", "ClientConnection.recv", _on_recv),
        Seam("websockets.sync.client", "ClientConnection.close", _on_close),
        Seam("websockets.asyncio.client", "ClientConnection.send", _on_send),
        Seam("websockets.asyncio.client", "ClientConnection.recv", _on_async_recv),
        Seam("websockets.asyncio.client", "ClientConnection.close", _on_close),
    ],
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
