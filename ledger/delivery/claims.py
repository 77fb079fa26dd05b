"""The one way from `approved` to `sending`, for the worker and for an agent that performs its own call."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from ledger.calls import breaker, budget, retry, throttle
from ledger.config import Channel
from ledger.delivery import repeats
from ledger.gate import Gate
from ledger.models import Attempt, Operation, Upstream, with_versions
from ledger.reasons import Code, Reason, reason
from ledger.sql import queries
from ledger.states import State
from ledger.transitions import Change, doubt, review, sending
from ledger.transitions.change import SYSTEM

DIVERTED_AT_ONCE = 100


@dataclass(frozen=True)
class Claim:
    operation: Operation
    attempt: Attempt
    channel: Channel


def claim(
    change: Change, gate: Gate, channel: Channel, holder: str, actor: str, only: UUID | None = None
) -> list[Claim]:
    """Commit an attempt for as many due operations as the channel has room for."""
    upstream = change.upstream(channel.name)
    if change.control.paused or upstream.paused or change.control.is_outdated:
        return []
    until = upstream.out_of_service_until(change.now)
    if until:
        _divert_backlog(change, gate, channel, until)
        return []
    if upstream.on_hold(change.now):
        return []
    due = [op for op in _candidates(change, channel, upstream, only) if not review.expire_if_overdue(change, op)]
    cleared = gate.screen(change, with_versions(due))
    runs = budget.runs(change, [(operation.agent_id, operation.run) for operation in cleared if operation.run])
    claims = []
    for operation in cleared:
        if not breaker.admits(upstream, str(operation.id), change.now):
            continue
        obstacle = _obstacle(change, operation, channel)
        if not obstacle and operation.run:
            obstacle = budget.spend(runs[operation.agent_id, operation.run], channel.config.cost)
        if obstacle:
            give_up(change, operation, obstacle)
        else:
            breaker.enter(upstream, str(operation.id))
            claims.append(Claim(operation, sending.begin(change, operation, channel, holder, actor), channel))
    return claims


def give_up(change: Change, operation: Operation, why: Reason) -> None:
    if operation.was_tried and not operation.in_doubt:
        why = why | {"said": operation.detail}
    doubt.fail(change, operation, why, SYSTEM)


def _candidates(change: Change, channel: Channel, upstream: Upstream, only: UUID | None) -> list[Operation]:
    """Operations between attempts go first, since their deadlines run. Others get the slots that are left."""

    def due(count: int, *, retrying: bool) -> list[Operation]:
        return change.track(queries.lock_due(channel.name, change.now, count, retrying=retrying, only=only))

    slots = queries.slot_states(channel.name)
    limit = throttle.allowed_at_once(upstream, channel.config.concurrency, change.now)
    room = limit - slots.count(State.SENDING)
    if upstream.open_until is not None:
        if _is_on_trial(change, upstream):
            return []
        upstream.trial, upstream.trial_until = "", None
        # One that has not failed yet makes the better trial: the others may be what the remote refuses.
        return due(min(room, 1), retrying=False) or due(min(room, 1), retrying=True)
    retries = due(room, retrying=True)
    taken = len(slots) + sum(not operation.holds_slot for operation in retries)
    return retries + due(limit - taken, retrying=False)


def _is_on_trial(change: Change, upstream: Upstream) -> bool:
    """A trial is lost if its operation was withdrawn, or the process that made its read has died."""
    if upstream.trial_until:
        return upstream.trial_until > change.now
    if not upstream.trial:
        return False
    return Operation.objects.filter(id=upstream.trial, route=upstream.name, holds_slot=True).exists()


def _obstacle(change: Change, operation: Operation, channel: Channel) -> Reason | None:
    if operation.retry_blocked:
        return operation.retry_blocked
    if operation.after_id:
        [earlier] = Operation.objects.load(id=[operation.after_id])
        if earlier.failed_after_sending:
            return reason(Code.EARLIER_FAILED, id=str(earlier.id))
        if earlier.state != State.SENT:
            return reason(Code.EARLIER_NOT_SENT, id=str(earlier.id), state=earlier.state)
    if operation.needs_idempotency_key and not repeats.key_protects(operation, channel, change.now):
        return reason(Code.KEY_EXPIRED)
    return limit_reached(change, operation, channel, 0)


def limit_reached(change: Change, operation: Operation, channel: Channel, wait: float) -> Reason | None:
    """Why no attempt may start after this wait, if none may."""
    counted = 0 if channel.waits_out_outages else operation.attempts_used
    return retry.exhausted(channel.config.retry, counted, wait, repeats.time_left(change, operation))


def fallback_for(gate: Gate, operation: Operation, channel: Channel) -> str | None:
    """The channel to try next, given that this one certainly did not send it."""
    fallback = channel.config.fallback
    if not fallback or operation.route != operation.channel or operation.in_doubt or operation.retry_blocked:
        return None
    if not gate.allows_fallback(operation, fallback):
        return None
    return fallback


def _divert_backlog(change: Change, gate: Gate, channel: Channel, until: datetime) -> None:
    if not channel.config.fallback:
        return
    backlog = with_versions(change.track(queries.lock_due(channel.name, change.now, DIVERTED_AT_ONCE)))
    for operation in gate.screen(change, backlog):
        if fallback := fallback_for(gate, operation, channel):
            sending.divert(change, operation, fallback, SYSTEM)
        else:
            operation.next_attempt_at = until
