"""Keeps a runaway agent from burying reviewers or the server. Each web process counts for itself."""

import threading
import time

from approvals.actions.answers import Refusal
from approvals.config import config
from ledger.models import Agent
from ledger.sql import rows

RECOUNT_AFTER = 5.0
COUNTED_PER_SECOND = 400_000  # rows; an agent that hammers at its cap costs no more counting than this
BURST_SECONDS = 2

_lock = threading.Lock()
_pending: dict[int, tuple[int, float]] = {}  # an upper estimate, and when it was last exact
_buckets: dict[int, tuple[float, float]] = {}


def count_pending(agent: Agent) -> None:
    """Count one more pending operation, or refuse it. Call it while holding the agent's lock."""
    cap, now = config().limits.pending, time.monotonic()
    count, counted_at = _pending.get(agent.pk, (cap, 0.0))
    if now - counted_at > RECOUNT_AFTER or (count >= cap and now - counted_at > cap / COUNTED_PER_SECOND):
        sql = "SELECT count(*) FROM ledger_operation WHERE agent_id = %s AND state = 'pending'"
        count, counted_at = rows.query(sql, agent.pk)[0][0], now
    _pending[agent.pk] = min(count + 1, cap), counted_at
    if count >= cap:
        message = (
            f"Not submitted: {cap:,} of your operations already wait for review. Wait for decisions, or cancel some."
        )
        raise Refusal(429, "too_many_pending", message, retry_after=60)


def count_request(agent: Agent) -> None:
    rate, now = config().limits.requests_per_second, time.monotonic()
    with _lock:
        left, seen_at = _buckets.get(agent.pk, (rate * BURST_SECONDS, now))
        left = min(left + (now - seen_at) * rate, rate * BURST_SECONDS)
        _buckets[agent.pk] = left - (left >= 1), now
    if left < 1:
        raise Refusal(429, "rate_limited", f"More than {rate:,} requests a second. Nothing was done.", retry_after=1)
