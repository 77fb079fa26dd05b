"""What happened to an operation: its attempts, and its chain of events."""

from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import models
from django.db.models import Q

from adapters import exact
from adapters.outcome import Verdict
from ledger.models.base import Record
from ledger.models.operations import Operation, new_id


class Attempt(Record):
    """Committed before the network call. Its result is written once, by whoever made the call."""

    id = models.UUIDField(primary_key=True, default=new_id)
    operation = models.ForeignKey(Operation, models.PROTECT, db_index=False)
    number = models.IntegerField()
    version = models.IntegerField()
    route = models.TextField()
    request_id = models.TextField()
    holder = models.TextField()  # the worker, or the agent with a hash of its nonce
    started_at = models.DateTimeField()
    key_scope = models.TextField(default="")  # a keyed hash of `Dedupe.scope`; "" if it carried no key
    key_retention = models.FloatField(default=0)

    ended_at = models.DateTimeField(null=True)  # None if nobody saw it end
    verdict = models.TextField(default="")
    stage = models.TextField(default="")
    detail = models.TextField(default="")
    remote_id = models.TextField(default="")
    reply = models.TextField(default="")

    operation_id: UUID

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "number"], name="one_attempt_per_number")]
        indexes = [models.Index(fields=["request_id"], name="attempt_request_id")]

    def __str__(self) -> str:
        return f"attempt {self.number}"

    @property
    def doubtful(self) -> bool:
        return self.verdict in ("", Verdict.UNKNOWN)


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
