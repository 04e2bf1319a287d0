"""Answers as text for people. The command line and the MCP server both print with these."""
