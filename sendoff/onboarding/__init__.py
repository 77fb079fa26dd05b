"""The steps of `sendoff init`."""
