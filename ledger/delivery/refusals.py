"""What follows an attempt that certainly had no effect: a wait, the fallback, or failure."""

from typing import Any

from adapters.outcome import Outcome, Verdict
from ledger.calls import breaker, budget, retry, throttle
from ledger.config import Channel, config
from ledger.delivery import claims
from ledger.gate import Gate
from ledger.models import Attempt, Operation, Upstream
from ledger.reasons import Code, reason
from ledger.transitions import Change, doubt, sending


def record(
    change: Change,
    gate: Gate,
    operation: Operation,
    channel: Channel,
    attempt: Attempt,
    outcome: Outcome,
    actor: str,
    facts: dict[str, Any],
) -> None:
    if not operation.in_doubt:
        operation.set_cause(detail=attempt.detail)
    if not outcome.verdict.retryable:
        end_call(change, operation, channel.name, outcome.verdict, attempt.detail)
        doubt.fail(change, operation, reason(Code.REFUSED, said=attempt.detail), actor, **facts)
        return

    upstream = change.upstream(channel.name)
    upstream.detail = attempt.detail
    is_trial = upstream.trial == str(operation.id)
    is_free = is_trial or outcome.verdict.throttled
    if is_free:
        _waive(change, operation, channel, outcome, is_trial)
    wait = _wait(change, operation, channel, upstream, outcome)
    limit = operation.retry_blocked or claims.limit_reached(change, operation, channel, wait)
    # The first attempts make one logical call. Whatever waits longer than that leaves its slot to the next in line.
    attempts = channel.config.retry.attempts
    ends_call = not is_free and (operation.attempts_used == attempts or (limit and operation.attempts_used < attempts))
    if ends_call or is_trial:
        end_call(change, operation, channel.name, outcome.verdict)

    is_spent = limit or (not is_free and operation.attempts_used >= attempts)
    if is_spent and (fallback := claims.fallback_for(gate, operation, channel)):
        sending.divert(change, operation, fallback, actor, **facts)
    elif limit:
        doubt.fail(change, operation, limit | {"said": attempt.detail}, actor, **facts)
    else:
        sending.wait_to_retry(change, operation, wait, actor, **facts)
        # So an outage opens the breaker before the whole backlog has spent its attempts.
        operation.holds_slot = not is_free and not is_spent


def _waive(change: Change, operation: Operation, channel: Channel, outcome: Outcome, is_trial: bool) -> None:
    """The attempt only showed that the channel is not ready, so it costs the operation nothing."""
    operation.attempts_waived += 1
    if operation.run:
        budget.refund(budget.run(change, (operation.agent_id, operation.run)), channel.config.cost)
    # The rest of the backlog waits with no deadline running, and this one was merely first in line.
    if (is_trial or outcome.verdict == Verdict.OVER_QUOTA) and not channel.config.retry.states("deadline"):
        operation.deadline_at = None


def _wait(change: Change, operation: Operation, channel: Channel, upstream: Upstream, outcome: Outcome) -> float:
    """Never less than the remote asked for."""
    if not outcome.verdict.throttled and not channel.waits_out_outages:
        return retry.wait_after(channel.config.retry, operation.attempts_used, outcome)
    if outcome.verdict.throttled:
        throttle.hold(change, upstream, channel.config, outcome, channel.config.concurrency)
    if outcome.verdict == Verdict.OVER_QUOTA and operation.deadline_at is None:
        return 0  # the channel's hold does the waiting, and a fallback may step in at once
    # Its own wait grows too, so one that the remote singles out does not hold up the others.
    own_wait = retry.short_backoff(channel.config, operation.attempts - operation.attempts_before)
    return max(own_wait, outcome.retry_after or 0)


def end_call(change: Change, operation: Operation, route: str, verdict: Verdict, detail: str = "") -> None:
    """Tell the breaker how a logical call ended."""
    if channel := config().routes.get(route):
        counted = (operation.doubt_at or 0) > operation.attempts_before  # a safe repeat is the same logical call
        upstream = change.upstream(route)
        if detail and verdict.blames_remote:
            upstream.detail = detail
        breaker.leave(change, upstream, channel.config.breaker, str(operation.id), verdict, counted=counted)
