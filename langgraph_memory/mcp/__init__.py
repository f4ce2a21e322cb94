"""The MCP server, and its entry in the settings of a client."""
