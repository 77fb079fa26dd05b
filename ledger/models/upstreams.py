from datetime import datetime
from typing import Literal

from django.db import models


class Upstream(models.Model):
    """What all processes share about one remote: a channel by its name, or a model as "model:NAME"."""

    name = models.TextField(primary_key=True)
    paused = models.BooleanField(default=False)
    hold_until = models.DateTimeField(null=True)  # a rate limit
    failures = models.IntegerField(default=0)  # logical calls, in a row
    open_until = models.DateTimeField(null=True)  # None while the breaker is closed
    trial = models.TextField(default="")  # the one call let through while half-open
    trial_until = models.DateTimeField(null=True)  # None for an operation: its trial lasts while it holds a slot

    def __str__(self) -> str:
        return self.name

    def breaker(self, now: datetime) -> Literal["closed", "open", "half-open"]:
        if self.open_until is None:
            return "closed"
        return "open" if now < self.open_until else "half-open"

    def on_hold(self, now: datetime) -> bool:
        return self.hold_until is not None and now < self.hold_until
