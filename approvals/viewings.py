"""Which version of an operation a person saw last."""

import logging
from collections.abc import Sequence

from django.db import OperationalError
from django.db.models import Max

from approvals.models import Decision, Person, Viewing
from ledger.models import Operation

logger = logging.getLogger(__name__)


def note_shown(person: Person, operations: Sequence[Operation]) -> None:
    """Call it where their current versions are shown in full."""
    # Without a viewing, the changes are shown since version 1 anyway. So most pages write nothing.
    revised = [operation for operation in operations if operation.version > 1 and not operation.final]
    known = set(Viewing.objects.filter(person=person, operation__in=revised).values_list("operation_id", "version"))
    new = [
        Viewing(person=person, operation=op, version=op.version) for op in revised if (op.id, op.version) not in known
    ]
    try:
        Viewing.objects.bulk_create(new, ignore_conflicts=True)
    except OperationalError as error:  # a full disk must not keep anyone from reading
        logger.warning("Could not note which versions %s has seen: %s", person.email, error)


def last_seen(person: Person, operation: Operation) -> int:
    """The latest earlier version that they opened or decided on, or else the first."""
    if operation.version <= 2:
        return 1
    seen = []
    for model in (Viewing, Decision):
        earlier = model.objects.filter(operation=operation, person=person, version__lt=operation.version)
        seen.append(earlier.aggregate(latest=Max("version", default=1))["latest"])
    return max(seen)
