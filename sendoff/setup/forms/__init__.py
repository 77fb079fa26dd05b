"""Django forms, generated from the pydantic models of the configuration."""
