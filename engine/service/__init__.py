"""The one service behind the MCP tools and the command line."""
