"""Who approved a version, read from the decisions.

`Operation.approvals` holds only the votes of the present round, which a resend or a revocation starts anew.
"""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from approvals.models import Decision
from ledger.models import Event, Operation

_RELEASES = ("operation.approved", "operation.resent")


def approvers_of(operation: Operation, version: int | None = None) -> list[str]:
    """Their addresses. Of the current version unless another is given."""
    if version is None or version == operation.version:
        return approvers_of_each([operation])[operation.id]
    released, last_round = _read_votes({operation.id: version})
    return released[operation.id] or last_round[operation.id]


def approvers_of_each(operations: Sequence[Operation]) -> dict[UUID, list[str]]:
    # Each version starts one round. Until there is a further one, or an attempt, the row itself is complete.
    unsure = {op.id: op.version for op in operations if op.attempts or op.review_round > op.version}
    released, _ = _read_votes(unsure)
    return {operation.id: released[operation.id] or operation.approvals for operation in operations}


def _read_votes(versions: dict[UUID, int]) -> tuple[dict[UUID, list[str]], dict[UUID, list[str]]]:
    """The voters of the rounds that released it for sending, and the voters of its last round."""
    released: dict[UUID, list[str]] = defaultdict(list)
    last_round: dict[UUID, list[str]] = defaultdict(list)
    if not versions:
        return released, last_round
    releases = set(Event.objects.filter(operation__in=versions, kind__in=_RELEASES).values_list("operation_id", "at"))
    votes = Decision.objects.filter(operation__in=versions, kind__in=(Decision.Kind.APPROVE, Decision.Kind.WITHDRAW))
    rounds: dict[tuple[UUID, int], list[str]] = defaultdict(list)
    columns = ("operation_id", "version", "review_round", "kind", "person__email", "created_at")
    for id, version, review_round, kind, email, at in votes.order_by("id").values_list(*columns):
        if version != versions[id]:
            continue
        voters = last_round[id] = rounds[id, review_round]
        if kind == Decision.Kind.APPROVE:
            voters.append(email)
            if (id, at) in releases:  # the deciding vote and its event share one transaction's time
                released[id] = list(dict.fromkeys(released[id] + voters))
        elif email in voters:
            voters.remove(email)
    return released, last_round
