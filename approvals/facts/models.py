from datetime import datetime
from functools import cached_property
from uuid import UUID

import msgspec
from django.db import models

from adapters import exact
from ledger import seals
from ledger.models import Operation
from ledger.models.base import Record

READ = "facts.read"  # the event that seals a reading


class Result(msgspec.Struct, frozen=True):
    """What one read found, or why it failed. All of it is masked."""

    title: str
    source: str  # "GET /orders/7 on crm"
    at: datetime
    lines: list[tuple[str, str]] = []  # each a label and its text
    failure: str = ""
    currency: str = ""


_results = msgspec.json.Decoder(list[Result])


class Reading(Record):
    """All of a channel's reads for one version, at one time. Reading again makes another."""

    operation = models.ForeignKey(Operation, models.PROTECT, db_index=False, related_name="+")
    number = models.IntegerField()  # within the operation
    version = models.IntegerField()
    asked = models.TextField()  # a keyed hash of the requests, equal for proposals about the same thing
    text = models.TextField()  # the results as JSON; "" once purged

    operation_id: UUID

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "number"], name="one_reading_per_number")]
        indexes = [models.Index(fields=["asked", "id"], name="reading_asked")]

    def __str__(self) -> str:
        return f"reading {self.number}"

    @cached_property
    def results(self) -> list[Result]:
        return _results.decode(self.text or "[]")

    @property
    def failed(self) -> bool:
        return any(result.failure for result in self.results)

    @property
    def currency(self) -> str:
        return next((result.currency for result in self.results if result.currency), "")

    @property
    def findings(self) -> str:
        """A keyed hash that stays the same when reading again finds nothing new."""
        return seals.seal([(each.title, each.lines, each.currency) for each in self.results])

    def facts(self) -> dict[str, object]:
        """What its event carries."""
        return {"reading": self.number, "result": exact.sha256(self.asked, self.text)}


class DueReading(models.Model):
    """An operation whose facts are to be read."""

    operation = models.OneToOneField(Operation, models.PROTECT, primary_key=True, related_name="+")
    channel = models.TextField()
    due_at = models.DateTimeField()
    tries = models.IntegerField(default=0)

    operation_id: UUID

    class Meta:
        indexes = [models.Index(fields=["channel", "due_at"], name="reading_due")]

    def __str__(self) -> str:
        return f"reading due at {self.due_at}"
