"""Reading, ruling on and describing live MCP traffic. Nothing here may be slow to import."""
