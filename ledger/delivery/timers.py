"""What happens because time has passed: leases end, deadlines pass, operations expire."""

from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import UUID

from ledger.config import config
from ledger.delivery import claims, results
from ledger.gate import Gate
from ledger.models import Operation, Upstream
from ledger.reasons import Code, reason
from ledger.states import State
from ledger.transitions import Change, review, sending
from ledger.transitions.change import SYSTEM

AT_ONCE = 200


def renew(change: Change, held: Sequence[claims.Claim]) -> None:
    operations = change.operations(claim.operation.id for claim in held)
    for claim in held:
        operation = operations.get(claim.operation.id)
        if operation and sending.is_in_flight(operation, claim.attempt):
            operation.lease_until = sending.lease_end(change, claim.attempt, claim.channel)


def overdue() -> dict[UUID, str]:
    """Operations whose time may be up, each with its route. Takes no lock."""
    routes = list(Upstream.objects.values_list("name", flat=True))  # removed channels too
    return dict(Operation.objects.overdue(routes, datetime.now(UTC))[:AT_ONCE])


def run_out(change: Change, gate: Gate, found: dict[UUID, str]) -> None:
    change.upstreams(found.values())
    for operation in change.operations(found).values():
        if operation.state == State.SENDING:
            if operation.lease_until and operation.lease_until <= change.now:
                operation.set_cause(reason(Code.LEASE_ENDED))
                results.lose_track(change, operation, SYSTEM, attempt=operation.attempts, lease_ended=True)
        elif not review.expire_if_overdue(change, operation):
            _enforce_deadline(change, gate, operation)


def _enforce_deadline(change: Change, gate: Gate, operation: Operation) -> None:
    if operation.state != State.APPROVED or not operation.deadline_at or operation.deadline_at > change.now:
        return
    channel = config().routes.get(operation.route)
    if channel and (fallback := claims.fallback_for(gate, operation, channel)):
        sending.divert(change, operation, fallback, SYSTEM)
    else:
        claims.give_up(change, operation, reason(Code.DEADLINE_PASSED))
