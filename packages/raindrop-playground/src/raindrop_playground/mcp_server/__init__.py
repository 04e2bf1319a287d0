"""`raindrop mcp`: the store's answers as the tools of an MCP server, for a coding agent."""
