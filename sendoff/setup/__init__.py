"""The pages on which admins set Sendoff up and change its configuration."""
