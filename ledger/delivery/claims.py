"""The one way from `approved` to `sending`, for the worker and for an agent that performs its own call."""

from dataclasses import dataclass
from uuid import UUID

from ledger import reading, rows
from ledger.calls import breaker, budget, retry
from ledger.config import Channel
from ledger.delivery import repeats
from ledger.gate import Gate
from ledger.models import Attempt, Operation, Upstream
from ledger.states import FINAL, State
from ledger.transitions import Change, doubt, review, sending
from ledger.transitions.change import SYSTEM

_FINAL = ", ".join(f"'{state}'" for state in sorted(FINAL))
# Takes the time. `t` is the operation.
MAY_START = f"""t.state = 'approved' AND t.due_at <= %s AND (t.after_id IS NULL
    OR (SELECT p.state FROM ledger_operation p WHERE p.id = t.after_id) IN ({_FINAL}))"""
DIVERTED_AT_ONCE = 100


@dataclass(frozen=True)
class Claim:
    operation: Operation
    attempt: Attempt
    channel: Channel


def is_stopped(change: Change, upstream: Upstream) -> bool:
    return change.control.paused or upstream.paused or reading.is_outdated(change.control)


def claim(
    change: Change, gate: Gate, channel: Channel, holder: str, actor: str, only: UUID | None = None
) -> list[Claim]:
    """Commit an attempt for as many due operations as the channel has room for."""
    upstream = change.upstreams([channel.name])[channel.name]
    if is_stopped(change, upstream):
        return []
    if upstream.breaker(change.now) == "open":
        _divert_backlog(change, gate, channel, upstream)
        return []
    if upstream.on_hold(change.now):
        return []
    due = [op for op in _candidates(change, channel, upstream, only) if not review.expire_if_overdue(change, op)]
    cleared = gate.screen(change, reading.with_versions(due))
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
    cause = operation.detail if operation.attempts_used and not operation.in_doubt else ""
    doubt.fail(change, operation, f"{cause} {reason}".strip(), SYSTEM)


def _candidates(change: Change, channel: Channel, upstream: Upstream, only: UUID | None) -> list[Operation]:
    """Operations between attempts keep their slots and go first. Others get the slots that are left."""
    slots = rows.query("SELECT t.id, t.state FROM ledger_operation t WHERE t.route = %s AND t.holds_slot", channel.name)
    if upstream.trial and not upstream.trial_until and upstream.trial not in {str(UUID(str(id))) for id, _ in slots}:
        upstream.trial = ""  # the operation on trial was withdrawn
    elif upstream.trial_until and upstream.trial_until <= change.now:
        upstream.trial, upstream.trial_until = "", None  # the process that made the trial read has died
    waiting = [id for id, state in slots if state == State.APPROVED]
    free = channel.config.concurrency - len(slots)
    if upstream.open_until is not None:
        free = min(free, 0 if upstream.trial else 1)
    picked, chosen = ("AND t.id = %s", [only]) if only else ("", [])
    found = []
    if waiting:
        room = max(channel.config.concurrency - len(slots) + len(waiting), 0)
        clause = f"WHERE t.id IN %s AND {MAY_START} {picked} ORDER BY t.due_at LIMIT %s"
        found += change.hold(Operation, clause, waiting, change.now, *chosen, room)
    if free > 0:
        clause = f"WHERE t.route = %s AND {MAY_START} AND NOT t.holds_slot {picked} ORDER BY t.due_at LIMIT %s"
        found += change.hold(Operation, clause, channel.name, change.now, *chosen, free)
    return found


def _forbidden(change: Change, operation: Operation, channel: Channel) -> str | None:
    if operation.barred:
        return operation.barred
    if operation.after_id and (state := reading.operations([operation.after_id])[0].state) != State.SENT:
        return f"It was to follow operation {operation.after_id}, which is {state} and was not confirmed as sent."
    if operation.leans_on_key and not repeats.key_protects(change, reading.doubtful_attempts(operation), channel):
        return "The remote may no longer recognise its key, so a repeat could be a duplicate."
    return retry.exhausted(channel.config.retry, operation.attempts_used, 0, repeats.time_left(change, operation))


def fallback_for(gate: Gate, operation: Operation, channel: Channel) -> str | None:
    """The channel to try next, given that this one certainly did not send it."""
    fallback = channel.config.fallback
    if not fallback or operation.route != operation.channel or operation.in_doubt or operation.barred:
        return None
    return fallback if gate.allows_fallback(operation, fallback) else None


def _divert_backlog(change: Change, gate: Gate, channel: Channel, upstream: Upstream) -> None:
    if not channel.config.fallback:
        return
    clause = f"WHERE t.route = %s AND {MAY_START} ORDER BY t.due_at LIMIT {DIVERTED_AT_ONCE}"
    backlog = reading.with_versions(change.hold(Operation, clause, channel.name, change.now))
    for operation in gate.screen(change, backlog):
        if fallback := fallback_for(gate, operation, channel):
            sending.divert(change, operation, fallback, SYSTEM)
        else:
            operation.due_at = upstream.open_until
