from collections.abc import Iterable
from uuid import UUID

from django.db import models

from adapters import exact
from ledger.models.base import Record
from ledger.models.operations import Operation


class Version(Record):
    """One frozen payload, with the destination and the terms of review that it was offered under."""

    operation = models.ForeignKey(Operation, models.PROTECT, db_index=False, related_name="versions")
    number = models.IntegerField()
    digest = models.TextField()
    content_hash = models.TextField()  # of the payload alone
    author = models.TextField()
    by_agent = models.BooleanField()
    created_at = models.DateTimeField()
    destination = models.TextField()
    terms = models.TextField()  # written and read by the gate
    precondition = models.TextField()
    # The large columns come last, so that SQLite reads the others without paging through them.
    sources = models.TextField(default="")  # a JSON list, or ""
    payload = models.TextField()  # "" once purged

    operation_id: UUID

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "number"], name="one_version_per_number")]
        indexes = [models.Index(fields=["content_hash"], name="version_content_hash")]

    def __str__(self) -> str:
        return f"version {self.number}"

    def stored_digest(self) -> str:
        """The digest of the bytes as they are stored now."""
        return exact.sha256(self.destination, self.precondition, self.payload)


def with_versions(operations: Iterable[Operation]) -> list[Operation]:
    """Load `current` for all of them with one query."""
    operations = list(operations)
    missing = {(op.id, op.version): op for op in operations if "current" not in op.__dict__}
    if missing:
        ids, numbers = zip(*missing, strict=True)
        for version in Version.objects.load(operation_id=ids, number=set(numbers)):
            if (version.operation_id, version.number) in missing:
                missing[version.operation_id, version.number].current = version
    return operations
