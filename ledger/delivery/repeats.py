"""When a send that may have happened can be repeated without a person."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from ledger.config import Channel
from ledger.models import Attempt, Operation
from ledger.transitions import Change, sending

# Of the retention; covers clocks that differ and remotes that prune a little early.
KEY_MARGIN = 0.1


def time_left(change: Change, operation: Operation) -> float:
    return (operation.deadline_at - change.now).total_seconds() if operation.deadline_at else math.inf


def attempts_may_be_missing(operation: Operation) -> bool:
    """It was open in a backup that has been restored, so its request id may have been used off the record."""
    return operation.restored_at is not None and operation.current.created_at <= operation.restored_at


def key_protects(operation: Operation, channel: Channel, now: datetime) -> bool:
    """Every doubtful attempt carried a key, under today's credentials, that the remote keeps until a repeat ends."""
    scope, retention = sending.key_scope(channel)
    if not scope or attempts_may_be_missing(operation):
        return False
    doubtful = operation.doubtful_attempts()
    if not doubtful or any(attempt.key_scope != scope for attempt in doubtful):
        return False
    kept = min(retention, *(attempt.key_retention for attempt in doubtful)) * (1 - KEY_MARGIN)
    return now + timedelta(seconds=channel.config.retry.timeout) < doubtful[0].started_at + timedelta(seconds=kept)


def absence_counts_from(doubtful: Sequence[Attempt], channel: Channel) -> datetime | None:
    """From when finding nothing proves that nothing arrived. Never, if nobody saw an attempt end."""
    lookup = channel.adapter.lookup()
    ends = [attempt.ended_at for attempt in doubtful if attempt.ended_at]
    if lookup is None or lookup.absent_after is None or not ends or len(ends) < len(doubtful):
        return None
    return max(ends) + timedelta(seconds=lookup.absent_after)
