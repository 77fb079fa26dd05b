"""One breaker per upstream, shared by all processes. It counts logical calls, not attempts."""

from datetime import datetime

from adapters.outcome import Verdict
from ledger.calls import throttle
from ledger.config import Breaker
from ledger.models import Operation, Upstream
from ledger.transitions.change import SYSTEM, Change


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
        throttle.note_success(change, upstream)
        close(change, upstream, SYSTEM)
    elif verdict.blames_remote and (was_trial or not counted):
        upstream.failures += 1
        opens = upstream.open_until is None and upstream.failures >= policy.threshold
        if opens:
            change.note_system("breaker.opened", SYSTEM, upstream=upstream.name, failures=upstream.failures)
        if opens or was_trial:
            upstream.open_until = change.later(policy.cooldown)
            upstream.update_trouble(change.now)


def close(change: Change, upstream: Upstream, actor: str) -> None:
    if upstream.open_until is not None:
        change.note_system("breaker.closed", actor, upstream=upstream.name)
        put_off = Operation.objects.filter(route=upstream.name, next_attempt_at=upstream.open_until)
        for operation in change.lock(put_off):  # as a fallback was no option
            if operation.next_attempt_at == upstream.open_until:
                operation.next_attempt_at = change.now
    upstream.failures = 0
    upstream.open_until = upstream.trial_until = None
    upstream.trial = ""
    upstream.update_trouble(change.now)
    if not upstream.trouble and not upstream.on_hold(change.now):
        upstream.detail = ""
