"""Checks a version's figures against its sources: at once if it is small, else in the background."""

from dataclasses import asdict
from functools import lru_cache
from uuid import UUID

from adapters.fields import count
from approvals.inspection.content import Flag
from approvals.inspection.material import material_of
from approvals.inspection.models import FigureCheck
from content.figures import checking
from content.figures.checking import Check, Figure
from ledger import jobs
from ledger.models import Operation
from ledger.transitions import Change, transact

JOB = "judge.figures"
SMALL = 50_000  # characters of payload and sources; a table of that size takes about as long as a page may
NOTHING = Check(0, 0, [])


def figure_check(operation: Operation) -> Check | None:
    """Of the current version. None while it is under way."""
    if operation.purged_at or not operation.current.sources:
        return NOTHING
    version = operation.current
    if len(version.payload) + len(version.sources) <= SMALL:
        return _just_checked(operation, version.number)
    if stored := FigureCheck.objects.filter(operation_id=operation.id, version=version.number).first():
        return Check(**stored.result | {"listed": [Figure(**figure) for figure in stored.result["listed"]]})
    jobs.enqueue(JOB, str(operation.id))
    return None


def about_figures(operation: Operation) -> list[Flag]:
    checked = figure_check(operation)
    if not checked or not checked.missing:
        return []
    return [Flag("warning", "figures", f"{count(checked.missing, 'figure')} without a source.")]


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
        operation = change.operations([id])[id]
        if not operation.purged_at:
            FigureCheck.objects.create(operation_id=id, version=seen.version, result=asdict(checked))
            facts = {"of_version": seen.version, "figures_without_a_source": checked.missing}
            change.note(operation, "advice.given", "judge", **facts)

    transact(apply)


def _check(operation: Operation) -> Check:
    material = material_of(operation, operation.current)
    return checking.check(material.statements, material.sources) if material else NOTHING
