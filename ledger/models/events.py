from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import models
from django.db.models import Q

from adapters import exact
from ledger.models.base import Record
from ledger.models.operations import Operation


class Event(Record):
    """One link of an operation's chain or, with no operation, of the system's.

    Events hold digests of content, never content, so they outlive a purge.
    """

    operation = models.ForeignKey(Operation, models.PROTECT, null=True, db_index=False, related_name="events")
    seq = models.IntegerField()
    kind = models.TextField()
    state = models.TextField()  # the operation's, after the event
    version = models.IntegerField()
    actor = models.TextField()
    at = models.DateTimeField()
    data = models.TextField()  # canonical JSON
    hash = models.TextField()

    id: int
    operation_id: UUID | None

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "seq"], name="one_event_per_link")]
        indexes = [models.Index(fields=["seq"], name="event_system_chain", condition=Q(operation__isnull=True))]

    def __str__(self) -> str:
        return self.kind

    @cached_property
    def facts(self) -> dict[str, Any]:
        return exact.loads(self.data)
