"""Checks a version's figures against its sources: at once if it is small, else in the background."""

from dataclasses import asdict
from functools import lru_cache
from uuid import UUID

from approvals.judge import figures
from approvals.judge.figures import Check, Figure
from approvals.judge.judging import ACTOR, GIVEN
from approvals.judge.material import material_of
from approvals.judge.models import FigureCheck
from ledger import jobs
from ledger.models import Operation
from ledger.transitions import Change, transact

JOB = "judge.figures"
SMALL = 50_000  # characters of payload and sources; a table of that size takes about as long as a page may
NOTHING = Check(0, 0, [])


def figure_check(operation: Operation) -> Check | None:
    """Of the current version. None while it is under way."""
    if operation.purged_at or not (version := operation.current).sources:
        return NOTHING
    if len(version.payload) + len(version.sources) <= SMALL:
        return _just_checked(operation, version.number)
    if stored := FigureCheck.objects.filter(operation_id=operation.id, version=version.number).first():
        return Check(**stored.result | {"listed": [Figure(**figure) for figure in stored.result["listed"]]})
    jobs.enqueue(JOB, str(operation.id))
    return None


@lru_cache(maxsize=1)
def _just_checked(operation: Operation, version: int) -> Check:
    """A page asks twice: for the line at its top, and for the panel."""
    return _check(operation)


def check_and_store(id: UUID) -> None:
    seen = Operation.objects.get(id=id)
    stored = FigureCheck.objects.filter(operation_id=id, version=seen.version)
    if stored.exists():
        return
    checked = _check(seen)

    def apply(change: Change) -> None:
        if not (operation := change.operations([id])[id]).purged_at:
            FigureCheck.objects.create(operation_id=id, version=seen.version, result=asdict(checked))
            change.note(operation, GIVEN, ACTOR, of_version=seen.version, figures_without_a_source=checked.missing)

    transact(apply)


def _check(operation: Operation) -> Check:
    material = material_of(operation, operation.current)
    return figures.check(material.statements, material.sources) if material else NOTHING
