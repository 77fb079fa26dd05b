from typing import Self
from uuid import UUID

from django.db import models
from django.db.models import Q

from ledger.models import Operation


class AdviceQuerySet(models.QuerySet["Advice"]):
    def awaited(self) -> Self:
        return self.filter(due_at__isnull=False)


class Advice(models.Model):
    """What the judge made of one version: scores, or why there are none. With neither, it has not been asked yet."""

    operation = models.ForeignKey(Operation, models.PROTECT, db_index=False, related_name="+")
    version = models.IntegerField()
    due_at = models.DateTimeField(null=True)  # set while the judge still means to ask
    tries = models.IntegerField(default=0)
    model = models.TextField(default="")
    scores = models.JSONField(default=list)  # of {"criterion", "score", "reason"}
    unseen = models.JSONField(default=list)  # what was too long for the prompt, in words
    why_none = models.TextField(default="")

    objects: AdviceQuerySet = AdviceQuerySet.as_manager()  # type: ignore[assignment]

    id: int
    operation_id: UUID

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "version"], name="one_advice_per_version")]
        indexes = [
            models.Index(fields=["due_at", "id"], name="advice_due", condition=Q(due_at__isnull=False)),
            models.Index(fields=["why_none", "due_at"], name="advice_untold", condition=Q(due_at__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"advice on version {self.version}"
