"""`mcp:NAME`: the tools of a live MCP server. This starts programs, so only the command line may import it."""
