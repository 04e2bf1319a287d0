"""`raindrop mcp`."""

from typing import Annotated

import typer

from raindrop_playground.cli.common import Db, open_db


def mcp(
    max_tokens: Annotated[int, typer.Option(min=200, help="About how long one page of an answer may be.")] = 4000,
    db: Db = None,
) -> None:
    """Let a coding agent read the store, as an MCP server on stdio. It writes and sends nothing."""
    # The MCP SDK takes most of a second to import, and Python 3.13 has no lazy imports.
    from raindrop_playground.mcp_server.serving import serve

    open_db(db)  # A slip in the name is told now, and not to the agent.
    serve(db, max_tokens)
