"""A channel whose calls go to another MCP server.

The client is Sendoff's own. The SDK's rounds numbers, repeats some calls by itself, cannot say whether a call was
written, and starts its child in another process group.
"""
