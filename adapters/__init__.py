"""Output adapters, intake and masking. No database and no retries."""
