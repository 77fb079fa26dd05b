"""Why an operation must not be swept along with others: a person has to choose it knowingly."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q

from approvals import cautions
from approvals.explanations import why_blocked
from ledger.models import Event, Operation

RESENT = "operation.resent"


def reasons_to_hold(operations: Sequence[Operation]) -> dict[UUID, str]:
    """An unmasked sentence for each one that was revoked, cancelled or otherwise stopped, or is possibly sent."""
    stopped = _stopped([operation for operation in operations if operation.retry_blocked and not operation.final])
    reasons = {}
    for operation in operations:
        if operation.id in stopped:
            reasons[operation.id] = why_blocked(operation)
        elif operation.possibly_sent:
            reasons[operation.id] = cautions.POSSIBLY_SENT
    return reasons


def _stopped(barred: Sequence[Operation]) -> set[UUID]:
    """Running out of attempts also bars an operation, but nobody has then said that it should not go."""
    by_sendoff = Q(actor="system") | Q(actor__startswith="worker:")
    stops = Q(kind__in=["operation.barred", "resend.declined"]) | (Q(kind="operation.unknown") & ~by_sendoff)
    events = Event.objects.filter(stops | Q(kind=RESENT), operation__in=barred).order_by("seq")
    latest_kind = dict(events.values_list("operation_id", "kind"))
    return {id for id, kind in latest_kind.items() if kind != RESENT}
