"""Signed webhooks that tell an agent when its operations change state."""
