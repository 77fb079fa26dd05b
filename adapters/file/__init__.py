"""The `file` adapter."""
