"""Purges the content of final operations, and of old run steps, once it has been kept long enough."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q

from approvals import audit
from approvals.facts.models import Reading
from approvals.groups.models import Member
from approvals.models import Decision
from approvals.policies import totals
from ledger.audit import verification
from ledger.models import Attempt, Event, Operation, Step, Upstream, Version
from ledger.states import OPEN
from ledger.transitions import Change, purging, transact

AT_ONCE = 100
# What may bring new content to an operation that is already final.
LATE_CONTENT = (
    *("attempt.ended_late", "attempt.arrived_late"),
    *("operation.sent", "operation.troubled", "trouble.dismissed"),
)


def purge_some_operations(before: datetime, actor: str) -> int:
    """Purge a few of those that became final before that time. Returns how many; 0 once none is left."""
    ids = Operation.objects.due_for_purge(before, AT_ONCE)
    purge(ids, actor)
    return len(ids)


def purge_late_content(before: datetime, actor: str) -> int:
    """Purge again those that got a reply or a note after their purge, and before that time. Returns how many."""
    late = Event.objects.filter(kind__in=LATE_CONTENT, at__gt=F("operation__purged_at"), at__lte=before)
    ids = list(late.values_list("operation_id", flat=True).distinct())
    purge(ids, actor)
    return len(ids)


def purge_some_steps(before: datetime) -> int:
    """A run that is still going on may replay its steps, and its reviewers need their warnings."""
    old = Step.objects.filter(recorded_at__lte=before).exclude(output="")
    recent_steps = Step.objects.filter(run=OuterRef("run"), recorded_at__gt=before)
    operations = Operation.objects.of_run(OuterRef("run__agent_id"), OuterRef("run__name"))
    recent_operations = operations.filter(Q(state__in=OPEN) | Q(updated_at__gt=before))
    runs = old.filter(~Exists(recent_steps), ~Exists(recent_operations)).values_list("run", flat=True)[:AT_ONCE]
    return old.filter(run__in=set(runs)).update(output="", warning="")


def purge(ids: Sequence[UUID], actor: str) -> None:
    for portion in verification.in_portions(ids):
        replies = Attempt.objects.filter(operation__in=portion).values("detail")
        Upstream.objects.filter(detail__in=replies).update(detail="")  # a remote may have quoted the content
        transact(partial(_purge, ids=portion, actor=actor))


def _purge(change: Change, ids: list[UUID], actor: str) -> None:
    operations = [operation for operation in change.operations(ids).values() if operation.final]
    if not operations:
        return
    ids = [operation.id for operation in operations]
    versions = change.track(Version.objects.load(operation_id=ids, lock=True))
    found = verification.histories(operations, change.track(Attempt.objects.load(operation_id=ids, lock=True)))
    altered = {id for id, _ in verification.of_histories(found, versions, audit.further_faults)}
    for decision in change.lock(Decision.objects.filter(operation__in=ids).exclude(comment="", answer=None)):
        decision.comment, decision.answer = "", None
    totals.purge(ids)
    Member.objects.filter(pk__in=ids).update(outline="", sketch=[[], ""])  # the job that deletes them may be down
    for reading in change.lock(Reading.objects.filter(operation__in=ids).exclude(text="")):
        reading.text = reading.asked = ""
    stored = verification.by_operation(versions)
    for each in found:
        operation = each.operation
        if not (operation.purged_at and each.purge and each.purge.seq == operation.seq):
            purging.purge(
                change, operation, stored[operation.id], each.attempts, actor, altered=operation.id in altered
            )
