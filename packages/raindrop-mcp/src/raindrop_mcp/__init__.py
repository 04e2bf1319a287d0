"""Capture for MCP clients: what each server listed, and what came of each call to it."""

from raindrop.capture.wrappers import after, followed
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop_mcp import sessions, tool_calls

_SESSION = "mcp.client.session"
_calling = followed(tool_calls.begin)

INTEGRATION = Integration(
    name="mcp",
    distribution="mcp",
    module="mcp",
    requires="1.24",
    capture="servers' listings",
    package="raindrop-mcp",
    seams=[
        Seam(_SESSION, "ClientSession.send_request", followed(sessions.begin_request)),
        Seam(_SESSION, "ClientSession._absorb_tool_listing", after(sessions.absorbed), since="2"),
        Seam(_SESSION, "ClientSession.__aexit__", after(sessions.closing)),
        Seam(_SESSION, "ClientSession.call_tool", _calling),
        # One call of this may be several of the session's, as when the server asks for input.
        Seam("mcp.client.client", "Client.call_tool", _calling, since="2"),
    ],
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
