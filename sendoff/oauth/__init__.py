"""OAuth for /mcp: how a hosted assistant gets a token of an agent."""
