"""What all calls to one remote share: a hold while it asks for a wait, and a breaker that counts logical calls."""

from datetime import datetime

from adapters.outcome import Outcome, Verdict
from ledger.calls import retry
from ledger.config import Breaker, Limits
from ledger.models import Operation, Upstream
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
        upstream.over_quota = True
        upstream.throttles = 1
        upstream.update_attention(change.now)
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
        upstream.over_quota = False
        upstream.slowed_to = None
        upstream.update_attention(change.now)
        change.note_system("quota.lifted", SYSTEM, upstream=upstream.name)


def lift(change: Change, upstream: Upstream) -> None:
    """An admin knows that the remote takes calls again."""
    upstream.hold_until = upstream.slowed_to = None
    note_success(change, upstream)


def allowed_at_once(upstream: Upstream, concurrency: int, now: datetime) -> int:
    if upstream.over_quota:
        return 1
    if upstream.slowed_to is None or upstream.hold_until is None:
        return concurrency
    calm = max((now - upstream.hold_until).total_seconds(), 0)
    doublings = min(calm / DOUBLES_AFTER, 10)
    return min(int(upstream.slowed_to * 2**doublings), concurrency)


def admits(upstream: Upstream, call: str, now: datetime) -> bool:
    state = upstream.breaker(now)
    lapsed = upstream.trial_until is not None and upstream.trial_until <= now
    return state == "closed" or (state == "half-open" and (upstream.trial in ("", call) or lapsed))


def enter(upstream: Upstream, call: str, until: datetime | None = None) -> None:
    """Start a call that `admits` allowed. While half-open, it becomes the single trial."""
    if upstream.open_until is not None:
        upstream.trial, upstream.trial_until = call, until


def leave(
    change: Change, upstream: Upstream, policy: Breaker, call: str, verdict: Verdict, *, counted: bool = False
) -> None:
    """End a logical call. `counted` says that this call's failure is already in the count."""
    was_trial = upstream.trial == call
    if was_trial:
        upstream.trial, upstream.trial_until = "", None
    if verdict == Verdict.DONE:
        note_success(change, upstream)
        close(change, upstream, SYSTEM)
    elif verdict.blames_remote and (was_trial or not counted):
        upstream.failures += 1
        opens = upstream.open_until is None and upstream.failures >= policy.threshold
        if opens:
            change.note_system("breaker.opened", SYSTEM, upstream=upstream.name, failures=upstream.failures)
        if opens or was_trial:
            upstream.open_until = change.later(policy.cooldown)
            upstream.update_attention(change.now)


def close(change: Change, upstream: Upstream, actor: str) -> None:
    if upstream.open_until is not None:
        change.note_system("breaker.closed", actor, upstream=upstream.name)
        put_off = Operation.objects.filter(route=upstream.name, waits_for=None, next_attempt_at=upstream.open_until)
        for operation in change.lock(put_off):  # as a fallback was no option
            if operation.next_attempt_at == upstream.open_until:
                operation.next_attempt_at = operation.start_from(change.now)
    upstream.failures = 0
    upstream.open_until = upstream.trial_until = None
    upstream.trial = ""
    upstream.update_attention(change.now)
    if not upstream.trouble and not upstream.on_hold(change.now):
        upstream.detail = ""
