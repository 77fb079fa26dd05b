"""The `mcp` adapter: a channel whose calls go to another MCP server.

The client is Sendoff's own. The SDK's sends an exact number as a string, repeats a call that is redirected, cannot say
whether a call was written, and starts its child in another process group.
"""
