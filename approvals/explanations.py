"""The reasons that the ledger stores, in words."""

from ledger.delivery import results
from ledger.models import Operation


def what_happened(operation: Operation) -> str:
    """Why it failed, is unknown or is under review again. Empty if there is nothing to say."""
    return operation.detail


def why_blocked(operation: Operation) -> str:
    return operation.retry_blocked


def last_finding(operation: Operation) -> str:
    return operation.finding


def late_arrivals(operation: Operation) -> list[str]:
    return results.late_arrivals(operation)


def what_changed(operation: Operation) -> str:
    """Why its current version no longer describes what would happen, if it does not."""
    from approvals.gate import gate

    return gate.what_changed(operation) or ""
