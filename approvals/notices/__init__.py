"""Mail to people: what waits for them, and what has gone wrong."""
