from decimal import Decimal

from django.db import models
from django.utils import timezone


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
