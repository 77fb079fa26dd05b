"""The mail payload, and the adapters that carry it."""
