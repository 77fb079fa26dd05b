from decimal import Decimal
from uuid import UUID

from django.db import models
from django.db.models import Q
from django.utils import timezone

from ledger.models import Operation


class ModelCall(models.Model):
    """One request to a model, failed or not. It holds neither the prompt nor the reply."""

    at = models.DateTimeField(default=timezone.now)
    model = models.TextField()  # its name in sendoff.toml
    purpose = models.TextField()
    outcome = models.TextField()  # a `Verdict`, or "unusable" for a reply that did not pass intake
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    estimated = models.BooleanField(default=False)  # the server may have done the work, but gave no count
    cost = models.DecimalField(max_digits=21, decimal_places=9, default=Decimal(0))
    seconds = models.FloatField()

    class Meta:
        indexes = [models.Index(fields=["at"], name="model_call_by_time")]

    def __str__(self) -> str:
        return f"{self.model} for {self.purpose}"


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


class FigureCheck(models.Model):
    """The check of a version that is too large to be checked while its page loads."""

    operation = models.ForeignKey(Operation, models.PROTECT, db_index=False, related_name="+")
    version = models.IntegerField()
    result = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "version"], name="one_figure_check_per_version")]

    def __str__(self) -> str:
        return f"figures of version {self.version}"
