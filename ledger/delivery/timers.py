"""What happens because time has passed: leases end, deadlines pass, operations expire."""

from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import UUID

from ledger.config import config
from ledger.delivery import claims, results
from ledger.gate import Gate
from ledger.models import Operation
from ledger.sql import rows
from ledger.states import State
from ledger.transitions import Change, review, sending
from ledger.transitions.change import SYSTEM

AT_ONCE = 200

_OVERDUE = f"""
    SELECT id, route FROM ledger_operation WHERE state IN ('pending', 'changes_requested', 'failed', 'sending')
        AND route IN %s AND due_at <= %s
    UNION ALL SELECT id, route FROM ledger_operation
        WHERE state = 'approved' AND (expires_at <= %s OR deadline_at <= %s)
    LIMIT {AT_ONCE}"""


def renew(change: Change, held: Sequence[claims.Claim]) -> None:
    operations = change.operations(claim.operation.id for claim in held)
    for claim in held:
        operation = operations.get(claim.operation.id)
        if operation and sending.is_in_flight(operation, claim.attempt):
            operation.due_at = sending.lease_end(change, claim.attempt, claim.channel)


def overdue() -> dict[UUID, str]:
    """Operations whose time may be up, each with its route. Takes no lock."""
    now = datetime.now(UTC)
    routes = [name for (name,) in rows.query("SELECT name FROM ledger_upstream")]  # removed channels too
    return {UUID(str(id)): route for id, route in rows.query(_OVERDUE, routes, now, now, now)}


def run_out(change: Change, gate: Gate, found: dict[UUID, str]) -> None:
    change.upstreams(found.values())
    for operation in change.operations(found).values():
        if operation.state == State.SENDING:
            if operation.due_at and operation.due_at <= change.now:
                detail = "The sender went silent or passed its time-out during the attempt, so nobody saw how it ended."
                results.lose_track(change, operation, detail, SYSTEM, attempt=operation.attempts, lease_ended=True)
        elif not review.expire_if_overdue(change, operation):
            _enforce_deadline(change, gate, operation)


def _enforce_deadline(change: Change, gate: Gate, operation: Operation) -> None:
    if operation.state != State.APPROVED or not operation.deadline_at or operation.deadline_at > change.now:
        return
    channel = config().routes.get(operation.route)
    if channel and (fallback := claims.fallback_for(gate, operation, channel)):
        sending.divert(change, operation, fallback, SYSTEM)
    else:
        claims.give_up(change, operation, "Its deadline passed before another attempt could start.")
