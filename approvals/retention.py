"""Purges the content of final operations, and of old run steps, once it has been kept long enough."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db import connection
from django.db.models import F

from approvals import audit
from approvals.models import Decision
from ledger.audit import history, verification
from ledger.audit.history import OF_OPERATIONS
from ledger.models import Attempt, Event, Step, Upstream, Version
from ledger.sql import rows
from ledger.states import FINAL, OPEN
from ledger.transitions import Change, purging, transact

AT_ONCE = 100
# What may bring new content to an operation that is already final.
LATE_CONTENT = (
    *("attempt.ended_late", "attempt.arrived_late"),
    *("operation.sent", "operation.troubled", "trouble.dismissed"),
)

# The states are spelt out as in the index `operation_unpurged`, or SQLite would not use it.
_DUE = f"""SELECT id FROM ledger_operation {{}}
    WHERE purged_at IS NULL AND state IN {tuple(sorted(map(str, FINAL)))}
    AND updated_at <= %s ORDER BY updated_at LIMIT {AT_ONCE}"""
# A run that is still going on may replay its steps, and its reviewers need their warnings.
# Adding 0 keeps the planner on the index of runs, not that of agents.
_DUE_RUNS = f"""SELECT r.id FROM ledger_step s JOIN ledger_run r ON r.id = s.run_id
    WHERE NOT (s.output = '') AND s.recorded_at <= %s
    AND NOT EXISTS (SELECT 1 FROM ledger_step n WHERE n.run_id = r.id AND n.recorded_at > %s)
    AND NOT EXISTS (SELECT 1 FROM ledger_operation o WHERE o.run = r.name AND o.agent_id + 0 = r.agent_id
        AND (o.state IN {tuple(sorted(map(str, OPEN)))} OR o.updated_at > %s))
    LIMIT {AT_ONCE}"""


def purge_some_operations(before: datetime, actor: str) -> int:
    """Purge a few of those that became final before that time. Returns how many; 0 once none is left."""
    # Left to itself, SQLite reads every final operation through the index of states.
    sql = _DUE.format("INDEXED BY operation_unpurged" if connection.vendor == "sqlite" else "")
    ids = [UUID(str(id)) for (id,) in rows.query(sql, before)]
    if ids:
        purge(ids, actor)
    return len(ids)


def purge_late_content(before: datetime, actor: str) -> int:
    """Purge again those that got a reply or a note after their purge, and before that time. Returns how many."""
    late = Event.objects.filter(kind__in=LATE_CONTENT, at__gt=F("operation__purged_at"), at__lte=before)
    ids = list(late.values_list("operation_id", flat=True).distinct())
    purge(ids, actor)
    return len(ids)


def purge_some_steps(before: datetime) -> int:
    runs = {id for (id,) in rows.query(_DUE_RUNS, before, before, before)}
    return Step.objects.filter(run__in=runs, recorded_at__lte=before).exclude(output="").update(output="", warning="")


def purge(ids: Sequence[UUID], actor: str) -> None:
    for portion in history.in_portions(ids):
        replies = Attempt.objects.filter(operation__in=portion).values("detail")
        Upstream.objects.filter(detail__in=replies).update(detail="")  # a remote may have quoted the content
        transact(partial(_purge, ids=portion, actor=actor))


def _purge(change: Change, ids: list[UUID], actor: str) -> None:
    operations = [operation for operation in change.operations(ids).values() if operation.final]
    if not operations:
        return
    ids = [operation.id for operation in operations]
    versions, found = (
        change.hold(Version, OF_OPERATIONS, ids),
        history.histories(operations, change.hold(Attempt, OF_OPERATIONS, ids)),
    )
    altered = {id for id, _ in verification.of_histories(found, versions, audit.decision_faults)}
    for decision in change.hold(Decision, f"{OF_OPERATIONS} AND t.comment <> ''", ids):
        decision.comment = ""
    stored = history.by_operation(versions)
    for each in found:
        operation = each.operation
        if not (operation.purged_at and each.purge and each.purge.seq == operation.seq):
            purging.purge(
                change, operation, stored[operation.id], each.attempts, actor, altered=operation.id in altered
            )
