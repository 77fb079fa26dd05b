"""The `slack` adapter, and the Web API client that approval cards share with it."""
