"""The `twilio` adapter."""
