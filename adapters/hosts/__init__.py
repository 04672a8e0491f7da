"""The config files in which agent hosts list their MCP servers."""
