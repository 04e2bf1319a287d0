"""Sessions with the scripted MCP server, on either major version of the SDK."""

import sys
from contextlib import asynccontextmanager
from pathlib import Path

import mcp

SERVER = str(Path(__file__).with_name("mcp_scripted_server.py"))


def parameters(*arguments):
    return mcp.StdioServerParameters(command=sys.executable, args=["-S", SERVER, *arguments])


@asynccontextmanager
async def connected(*arguments):
    """The arguments are the server's name, its version and its tools."""
    async with mcp.stdio_client(parameters(*arguments)) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        yield session


async def list_all(session):
    page = await session.list_tools()
    while cursor := page.model_dump(by_alias=True)["nextCursor"]:
        page = await session.list_tools(params=mcp.types.PaginatedRequestParams(cursor=cursor))


async def listed_by(*arguments):
    async with connected(*arguments) as session:
        await list_all(session)
