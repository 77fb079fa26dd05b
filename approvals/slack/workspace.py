"""The configured workspace."""

import time
from typing import Any

from django.conf import settings as django_settings

from approvals.slack.config import SlackConfig

TIMEOUT = 10


def is_configured() -> bool:
    return django_settings.SENDOFF.slack is not None


def settings() -> SlackConfig:
    assert is_configured(), "sendoff.toml has no [slack] table"
    return django_settings.SENDOFF.slack


def deadline(seconds: float | None = None) -> float:
    return time.monotonic() + (seconds or TIMEOUT)


def call(method: str, **arguments: Any) -> dict[str, Any]:
    """Raises `SlackError`."""
    return settings().api.call(method, deadline(), **arguments)
