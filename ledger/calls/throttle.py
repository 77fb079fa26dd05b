"""A remote that asks for a wait holds all its calls, and then gets fewer at once."""

from datetime import datetime

from adapters.outcome import Outcome, Verdict
from ledger.calls import retry
from ledger.config import Limits
from ledger.models import Upstream
from ledger.transitions.change import SYSTEM, Change

DOUBLES_AFTER = 20.0  # seconds without throttling in which the calls at once double again
QUOTA_PATIENCE = 30  # times `retry.backoff`: the first wait for a quota whose end the remote does not name


def hold(change: Change, upstream: Upstream, limits: Limits, outcome: Outcome, concurrency: int = 1) -> float:
    """Record a throttled call, and return the seconds that every call must now wait."""
    if not upstream.on_hold(change.now):  # calls that are refused together count once
        upstream.slowed_to = max(allowed_at_once(upstream, concurrency, change.now) // 2, 1)
        upstream.throttles += 1
    if outcome.verdict == Verdict.OVER_QUOTA:
        _reach_quota(change, upstream)
    seconds = _wait(upstream, limits, outcome)
    upstream.hold_until = max(change.later(seconds), upstream.hold_until or change.now)
    return seconds


def _reach_quota(change: Change, upstream: Upstream) -> None:
    upstream.slowed_to = 1
    if not upstream.over_quota:
        upstream.over_quota, upstream.throttles = True, 1
        upstream.update_trouble(change.now)
        change.note_system("quota.reached", SYSTEM, upstream=upstream.name)


def _wait(upstream: Upstream, limits: Limits, outcome: Outcome) -> float:
    if outcome.retry_after:
        return min(outcome.retry_after, retry.MAX_HOLD)
    if outcome.verdict == Verdict.OVER_QUOTA:
        return retry.backoff(limits.retry.backoff * QUOTA_PATIENCE, upstream.throttles)
    return retry.short_backoff(limits, upstream.throttles)


def note_success(change: Change, upstream: Upstream) -> None:
    if upstream.on_hold(change.now):  # it had started before the refusal, so it shows nothing
        return
    upstream.throttles = 0
    if upstream.over_quota:
        upstream.over_quota, upstream.slowed_to = False, None
        upstream.update_trouble(change.now)
        change.note_system("quota.lifted", SYSTEM, upstream=upstream.name)


def lift(change: Change, upstream: Upstream) -> None:
    """An admin knows that the remote takes calls again."""
    upstream.hold_until, upstream.slowed_to = None, None
    note_success(change, upstream)


def allowed_at_once(upstream: Upstream, concurrency: int, now: datetime) -> int:
    if upstream.over_quota:
        return 1
    if upstream.slowed_to is None or upstream.hold_until is None:
        return concurrency
    calm = max((now - upstream.hold_until).total_seconds(), 0)
    doublings = min(calm / DOUBLES_AFTER, 10)
    return min(int(upstream.slowed_to * 2**doublings), concurrency)
