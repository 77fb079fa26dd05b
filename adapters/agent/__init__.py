"""The `agent` adapter."""
