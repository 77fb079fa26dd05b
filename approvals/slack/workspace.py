"""The configured workspace."""

import time
from typing import Any

from approvals.slack.config import SlackConfig, slack_config

TIMEOUT = 10


def is_configured() -> bool:
    return slack_config() is not None


def settings() -> SlackConfig:
    if (slack := slack_config()) is None:
        raise LookupError("sendoff.toml has no [slack] table")
    return slack


def deadline(seconds: float | None = None) -> float:
    return time.monotonic() + (seconds or TIMEOUT)


def call(method: str, **arguments: Any) -> dict[str, Any]:
    """Raises `SlackError`."""
    return settings().api.call(method, deadline(), **arguments)
