"""The configured workspace."""

import time
from typing import Any

from approvals.slack.config import SlackConfig
from ledger.config import in_use

TIMEOUT = 10


def is_configured() -> bool:
    return in_use().slack is not None


def settings() -> SlackConfig:
    assert is_configured(), "sendoff.toml has no [slack] table"
    return in_use().slack


def deadline(seconds: float | None = None) -> float:
    return time.monotonic() + (seconds or TIMEOUT)


def call(method: str, **arguments: Any) -> dict[str, Any]:
    """Raises `SlackError`."""
    return settings().api.call(method, deadline(), **arguments)
