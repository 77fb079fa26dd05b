"""The judge's findings as flags, beside those of `approvals.inspection`."""

from approvals.callers import Caller
from approvals.inspection import flags
from approvals.inspection.content import Flag
from approvals.inspection.figures import about_figures
from approvals.judge import advice
from ledger.models import Operation


def all_flags(operation: Operation, reader: Caller) -> list[Flag]:
    """Everything that the operation's page warns of, the gravest first."""
    found = []
    if not operation.final:
        found = flags.flags_for(operation, reader=reader) + about_figures(operation)
    if concern := advice.concern(operation):
        found.append(Flag("warning", "judge", concern))
    return sorted(found, key=flags.by_gravity)
