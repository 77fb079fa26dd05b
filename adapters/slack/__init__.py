"""Slack as a destination, and the Web API client that approval cards share with it."""

from adapters.slack.adapter import SlackAdapter

__all__ = ["SlackAdapter"]
