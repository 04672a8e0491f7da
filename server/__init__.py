"""The faces (MCP tools, command line, worker) and the wiring behind them."""
