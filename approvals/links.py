"""Absolute links, for use outside a request. Opening one never decides anything."""

from approvals.config import config
from ledger.models import Operation


def absolute(path: str) -> str:
    """`path` starts with a slash and has no prefix."""
    return config().public_url + path


def operation_url(operation: Operation) -> str:
    return absolute(f"/operations/{operation.id}/")
