"""The one way from `approved` to `sending`, for the worker and for an agent that performs its own call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol
from uuid import UUID

from ledger.calls import budget, health, retry
from ledger.config import Channel, config
from ledger.delivery import rate
from ledger.models import Attempt, Operation, Upstream, with_versions
from ledger.reasons import Code, Reason, reason
from ledger.states import State
from ledger.transitions import Change, doubt, review, sending
from ledger.transitions.change import SYSTEM

# Of the retention; covers clocks that differ and remotes that prune a little early.
KEY_MARGIN = 0.1
DIVERTED_AT_ONCE = 100
# Once a channel's large sends weigh this much, further large ones wait. It is per channel, so none starves another.
MAX_WEIGHT = 8 * 2**20


class Gate(Protocol):
    def screen(self, change: Change, operations: Sequence[Operation]) -> list[Operation]:
        """Those whose approval still holds for exactly the stored bytes. The gate moves the others aside."""

    def allows_fallback(self, operation: Operation, fallback: str) -> bool:
        """Whether the votes also meet the policy of the fallback channel."""

    def reopen(self, change: Change, operation: Operation, why: Reason) -> None:
        """Void its votes and put it before a person again."""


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


@dataclass(frozen=True)
class Claim:
    operation: Operation
    attempt: Attempt
    channel: Channel


@dataclass
class _Load:
    weight: int = 0

    @property
    def is_full(self) -> bool:
        return self.weight >= MAX_WEIGHT

    def take(self, operations: Sequence[Operation]) -> list[Operation]:
        """All small ones, and large ones until it is full. So the largest gets its turn too."""
        taken = []
        for operation in operations:
            if not (operation.weight and self.is_full):
                taken.append(operation)
                self.weight += operation.weight or 0
        return taken


def claim(
    change: Change, gate: Gate, channel: Channel, holder: str, actor: str, only: UUID | None = None
) -> list[Claim]:
    """Commit an attempt for as many due operations as the channel has room for."""
    upstream = change.upstream(channel.name)
    change.require_current_config()
    # The gate judges by the configuration in use, so a channel of an earlier one must not send.
    if config().routes.get(channel.name) is not channel or channel.name in config().unusable_channels:
        return []
    if change.control.paused or upstream.paused:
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
        if not health.admits(upstream, str(operation.id), change.now):
            continue
        obstacle = _obstacle(change, operation, channel)
        if not obstacle and operation.run:
            obstacle = budget.spend(runs[operation.agent_id, operation.run], channel.config.cost)
        if obstacle:
            give_up(change, operation, obstacle)
        else:
            health.enter(upstream, str(operation.id))
            claims.append(Claim(operation, sending.begin(change, operation, channel, holder, actor), channel))
    rate.spend(change, channel, upstream, [claim.attempt for claim in claims])
    return claims


def missed_time(change: Change, operation: Operation) -> Reason | None:
    """Why a scheduled send must go back to review, if it must."""
    if not rate.is_late(change, operation):
        return None
    upstream, channel = change.upstream(operation.route), config().routes.get(operation.route)
    if change.control.paused or upstream.paused:
        why = "Sending was paused."
    elif upstream.trouble or upstream.on_hold(change.now) or operation.was_tried:
        why = "Its channel was not getting through."
    elif operation.after_id and Operation.objects.get(id=operation.after_id).state != State.SENT:
        why = "The operation that it follows had not been sent."
    elif channel and channel.adapter.performed_by_agent:
        why = "Its agent did not claim it."
    else:
        why = "No worker was running, or the worker was behind."
    return reason(Code.MISSED_TIME, detail=why)


def give_up(change: Change, operation: Operation, why: Reason) -> None:
    if operation.was_tried and not operation.in_doubt:
        why = why | {"said": operation.detail}
    doubt.fail(change, operation, why, SYSTEM)


def _candidates(change: Change, channel: Channel, upstream: Upstream, only: UUID | None) -> list[Operation]:
    """Operations between attempts go first, since their deadlines run. Others get the slots that are left."""
    slots = Operation.objects.slots(channel.name)
    in_flight = [weight for state, weight in slots if state == State.SENDING]
    load = _Load(0 if channel.adapter.performed_by_agent else sum(in_flight))  # an agent holds its own payloads

    def due(count: int, *, retrying: bool) -> list[Operation]:
        found = Operation.objects.lock_due(
            channel.name, change.now, count, retrying=retrying, only=only, small=load.is_full
        )
        return load.take(change.track(found))

    limit = health.allowed_at_once(upstream, channel.config.concurrency, change.now)
    within_rate = rate.room(channel, change.now)
    room = min(limit - len(in_flight), within_rate)
    if upstream.open_until is not None:
        if _is_on_trial(change, upstream):
            return []
        upstream.trial, upstream.trial_until = "", None
        # One that has not failed yet makes the better trial: the others may be what the remote refuses.
        return due(min(room, 1), retrying=False) or due(min(room, 1), retrying=True)
    retries = due(room, retrying=True)
    taken = len(slots) + sum(not operation.holds_slot for operation in retries)
    return retries + due(min(limit - taken, within_rate - len(retries)), retrying=False)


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
        if earlier.ran_with_error:
            return reason(Code.EARLIER_ERROR, id=str(earlier.id))
        if earlier.failed_after_sending:
            return reason(Code.EARLIER_FAILED, id=str(earlier.id))
        if earlier.state != State.SENT:
            return reason(Code.EARLIER_NOT_SENT, id=str(earlier.id), state=earlier.state)
    if operation.needs_idempotency_key and not key_protects(operation, channel, change.now):
        return reason(Code.KEY_EXPIRED)
    return limit_reached(change, operation, channel, 0)


def limit_reached(change: Change, operation: Operation, channel: Channel, wait: float) -> Reason | None:
    """Why no attempt may start after this wait, if none may."""
    counted = 0 if channel.waits_out_outages else operation.attempts_used
    return retry.exhausted(channel.config.retry, counted, wait, time_left(change, operation))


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
    backlog = change.track(Operation.objects.lock_due(channel.name, change.now, DIVERTED_AT_ONCE))
    for operation in gate.screen(change, with_versions(_Load().take(backlog))):
        if fallback := fallback_for(gate, operation, channel):
            sending.divert(change, operation, fallback, SYSTEM)
        else:
            operation.next_attempt_at = until
