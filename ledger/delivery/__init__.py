"""The worker: it claims approved operations, sends them, and settles doubt where it can."""
