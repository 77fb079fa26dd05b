"""The one way from `approved` to `sending`, for the worker and for an agent that performs its own call."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from ledger.calls import breaker, budget, retry, throttle
from ledger.config import Channel
from ledger.delivery import repeats
from ledger.gate import Gate
from ledger.models import Attempt, Operation, Upstream, with_versions
from ledger.sql import rows
from ledger.states import FINAL, State
from ledger.transitions import Change, doubt, review, sending
from ledger.transitions.change import SYSTEM

_FINAL = ", ".join(f"'{state}'" for state in sorted(FINAL))
# What follows a send waits for so many follow-ups of it, in which most late failures show.
FIRST_FOLLOW_UPS = 3
_FOLLOW_UP_PATIENCE = timedelta(minutes=5)  # its channel may be gone
# Takes `may_start_times`. `t` is the operation.
MAY_START = f"""t.state = 'approved' AND t.due_at <= %s AND (t.after_id IS NULL OR EXISTS (
    SELECT 1 FROM ledger_operation p WHERE p.id = t.after_id AND p.state || '' IN ({_FINAL})
        AND (p.look_up_at IS NULL OR p.lookups >= {FIRST_FOLLOW_UPS} OR p.look_up_at < %s)))"""
DIVERTED_AT_ONCE = 100


@dataclass(frozen=True)
class Claim:
    operation: Operation
    attempt: Attempt
    channel: Channel


def may_start_times(now: datetime) -> tuple[datetime, datetime]:
    return now, now - _FOLLOW_UP_PATIENCE


def is_stopped(change: Change, upstream: Upstream) -> bool:
    return change.control.paused or upstream.paused or change.control.is_outdated


def claim(
    change: Change, gate: Gate, channel: Channel, holder: str, actor: str, only: UUID | None = None
) -> list[Claim]:
    """Commit an attempt for as many due operations as the channel has room for."""
    upstream = change.upstreams([channel.name])[channel.name]
    if is_stopped(change, upstream):
        return []
    if until := upstream.out_of_service_until(change.now):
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
        reason = _forbidden(change, operation, channel)
        if not reason and operation.run:
            reason = budget.spend(runs[operation.agent_id, operation.run], channel.config.cost)
        if reason:
            give_up(change, operation, reason)
        else:
            breaker.enter(upstream, str(operation.id))
            claims.append(Claim(operation, sending.begin(change, operation, channel, holder, actor), channel))
    return claims


def give_up(change: Change, operation: Operation, reason: str) -> None:
    cause = operation.detail if operation.was_tried and not operation.in_doubt else ""
    doubt.fail(change, operation, f"{cause} {reason}".strip(), SYSTEM)


def _candidates(change: Change, channel: Channel, upstream: Upstream, only: UUID | None) -> list[Operation]:
    """Operations between attempts go first, since their deadlines run. Others get the slots that are left."""
    slots = rows.query("SELECT t.id, t.state FROM ledger_operation t WHERE t.route = %s AND t.holds_slot", channel.name)
    _drop_lost_trial(change, upstream, {str(UUID(str(id))) for id, _ in slots})
    limit = throttle.allowed_at_once(upstream, channel.config.concurrency, change.now)
    in_flight = sum(state == State.SENDING for _, state in slots)
    picked, chosen = ("AND t.id = %s", [only]) if only else ("", [])

    def retries(count: int) -> list[Operation]:
        clause = f"WHERE t.retrying AND t.route = %s AND t.due_at <= %s {picked} ORDER BY t.due_at LIMIT %s"
        return change.hold(Operation, clause, channel.name, change.now, *chosen, count) if count > 0 else []

    def newcomers(count: int) -> list[Operation]:
        clause = f"WHERE t.route = %s AND {MAY_START} AND NOT t.retrying {picked} ORDER BY t.due_at LIMIT %s"
        times = may_start_times(change.now)
        return change.hold(Operation, clause, channel.name, *times, *chosen, count) if count > 0 else []

    if upstream.open_until is not None:
        # One that has not failed yet makes the better trial: the others may be what the remote refuses.
        room = 0 if upstream.trial else min(limit - in_flight, 1)
        return newcomers(room) or retries(room)
    found = retries(limit - in_flight)
    taken = len(slots) + sum(not operation.holds_slot for operation in found)
    return found + newcomers(limit - taken)


def _drop_lost_trial(change: Change, upstream: Upstream, slot_holders: set[str]) -> None:
    if upstream.trial and not upstream.trial_until and upstream.trial not in slot_holders:
        upstream.trial = ""  # the operation on trial was withdrawn
    elif upstream.trial_until and upstream.trial_until <= change.now:
        upstream.trial, upstream.trial_until = "", None  # the process that made the trial read has died


def _forbidden(change: Change, operation: Operation, channel: Channel) -> str | None:
    if operation.retry_blocked:
        return operation.retry_blocked
    if operation.after_id and (reason := _not_to_follow(Operation.objects.load(id=[operation.after_id])[0])):
        return reason
    if operation.needs_idempotency_key and not repeats.key_protects(operation, channel, change.now):
        return "The remote may no longer recognise its key, so a repeat could be a duplicate."
    return limit_reached(change, operation, channel, 0)


def _not_to_follow(earlier: Operation) -> str | None:
    if earlier.failed_after_sending:
        return f"It was to follow operation {earlier.id}, which its provider took and then reported as failed."
    if earlier.state != State.SENT:
        return f"It was to follow operation {earlier.id}, which is {earlier.state} and was not confirmed as sent."
    return None


def limit_reached(change: Change, operation: Operation, channel: Channel, wait: float) -> str | None:
    """Why no attempt may start after this wait, if none may."""
    counted = 0 if channel.waits_out_outages else operation.attempts_used
    return retry.exhausted(channel.config.retry, counted, wait, repeats.time_left(change, operation))


def fallback_for(gate: Gate, operation: Operation, channel: Channel) -> str | None:
    """The channel to try next, given that this one certainly did not send it."""
    fallback = channel.config.fallback
    if not fallback or operation.route != operation.channel or operation.in_doubt or operation.retry_blocked:
        return None
    return fallback if gate.allows_fallback(operation, fallback) else None


def _divert_backlog(change: Change, gate: Gate, channel: Channel, until: datetime) -> None:
    if not channel.config.fallback:
        return
    clause = f"WHERE t.route = %s AND {MAY_START} ORDER BY t.due_at LIMIT {DIVERTED_AT_ONCE}"
    backlog = with_versions(change.hold(Operation, clause, channel.name, *may_start_times(change.now)))
    for operation in gate.screen(change, backlog):
        if fallback := fallback_for(gate, operation, channel):
            sending.divert(change, operation, fallback, SYSTEM)
        else:
            operation.due_at = until
