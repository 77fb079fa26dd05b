"""The processes that Sendoff runs, and the HTTP front of the web process."""
