"""A call to a server's tool: it gets a span, unless a framework has opened one for it."""

import re
from typing import Any

from raindrop.capture.scopes import Scope, enclosing
from raindrop.capture.wrappers import UNSET, Invocation, Work, tool_scope
from raindrop.records import attributes as names
from raindrop.tools.jsonio import present
from raindrop_mcp.sessions import field_of, server_of


def begin(call: Invocation) -> Work | None:
    name = call["name"]
    server, version = server_of(getattr(call.instance, "session", call.instance))
    outer = _open_span_of(name)
    scope = outer or tool_scope("mcp", name, call["arguments"])
    if scope is None:
        return None
    about = {names.MCP_METHOD: "tools/call", names.MCP_SERVER: server, names.MCP_VERSION: version}
    scope.attributes |= present(**about)

    def end(result: Any, error: BaseException | None) -> None:
        output, failed = None, False
        if result is not UNSET:
            output, failed = _output(result), field_of(result, "is_error", "isError")
        # A tool's failure is returned and not raised, and some frameworks pass it on as an ordinary result.
        scope.failure = (output if isinstance(output, str) and output else "the tool failed") if failed else None
        if error is None:
            scope.attributes[names.MCP_IS_ERROR] = bool(failed)
        elif isinstance(error, Exception):
            scope.failure = error
        if not outer:
            scope.end(output, error)

    return (Scope() if outer else scope).active(), end


def _open_span_of(name: str) -> Scope | None:
    """The nearest tool's scope, if it is this tool's under a framework's name for it, and not one that uses it."""
    scope = next((each for each in enclosing() if each.kind == "tool" and not each.ended), None)
    if scope and _plain(name) in _plain(scope.attributes.get(names.ENTITY_NAME, "")):
        return scope
    return None


def _plain(name: str) -> str:
    """Frameworks put a prefix and a suffix on a name, and replace its odd characters."""
    return f"_{re.sub('[^A-Za-z0-9]', '_', name)}_"


def _output(result: Any) -> object:
    """Text if the result is all text. Media keep their type alone."""
    blocks = getattr(result, "content", None) or []
    if not blocks:
        return field_of(result, "structured_content", "structuredContent")
    return "\n".join(block.text if block.type == "text" else f"[{block.type}]" for block in blocks)
