"""The client for language models, which the judge and workflows use. Start at `client.ask`."""
