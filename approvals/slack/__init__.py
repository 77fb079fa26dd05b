"""Approving and settling from Slack."""
