from django.db import models

from approvals.models.people import Person
from ledger.models import Operation


class Viewing(models.Model):
    """A person was shown this version. It tells which changes are new to them, and is no part of the audit trail."""

    operation = models.ForeignKey(Operation, models.CASCADE, db_index=False, related_name="+")
    person = models.ForeignKey(Person, models.CASCADE, db_index=False, related_name="+")
    version = models.IntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "person", "version"], name="one_viewing_each")]

    def __str__(self) -> str:
        return f"viewing of version {self.version}"
