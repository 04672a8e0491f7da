"""Starting an MCP server and speaking to it, whatever it does in return."""
