from datetime import datetime
from typing import Literal

from django.db import models

from ledger.sql.rows import LoadManager


class Upstream(models.Model):
    """What all processes share about one remote: a channel by its name, or a model as "model:NAME"."""

    name = models.TextField(primary_key=True)
    paused = models.BooleanField(default=False)
    needs_attention_since = models.DateTimeField(null=True)  # set while its breaker is open or its quota is used up
    detail = models.TextField(default="")  # how the last call failed, until one succeeds

    # Throttling
    hold_until = models.DateTimeField(null=True)  # no call starts before this
    throttles = models.IntegerField(default=0)  # holds in a row, with no success between them
    slowed_to = models.IntegerField(null=True)  # calls at once when the hold ends; it grows back from there
    over_quota = models.BooleanField(default=False)

    # The latest stretch in which its own `rate` kept sends waiting
    rate_wait_since = models.DateTimeField(null=True)
    rate_wait_until = models.DateTimeField(null=True)

    # The breaker
    failures = models.IntegerField(default=0)  # logical calls, in a row
    open_until = models.DateTimeField(null=True)  # None while the breaker is closed
    trial = models.TextField(default="")  # the one call let through while half-open
    trial_until = models.DateTimeField(null=True)  # None for an operation: its trial lasts while it holds a slot

    objects = LoadManager["Upstream"]()

    def __str__(self) -> str:
        return self.name

    @property
    def trouble(self) -> Literal["", "quota", "breaker"]:
        if self.over_quota:
            return "quota"
        if self.open_until is not None:
            return "breaker"
        return ""

    def update_attention(self, now: datetime) -> None:
        if not self.trouble:
            self.needs_attention_since = None
        elif self.needs_attention_since is None:
            self.needs_attention_since = now

    def out_of_service_until(self, now: datetime) -> datetime | None:
        """Set during the long waits, for which a fallback may step in."""
        if self.breaker(now) == "open":
            return self.open_until
        if self.over_quota and self.on_hold(now):
            return self.hold_until
        return None

    def breaker(self, now: datetime) -> Literal["closed", "open", "half-open"]:
        if self.open_until is None:
            return "closed"
        if now < self.open_until:
            return "open"
        return "half-open"

    def on_hold(self, now: datetime) -> bool:
        return self.hold_until is not None and now < self.hold_until


class CountedAttempt(models.Model):
    """An attempt that counts toward its channel's `rate`. It is deleted once it has left the window."""

    id = models.UUIDField(primary_key=True)  # the attempt's
    route = models.TextField()
    at = models.DateTimeField()  # its start, and then its end

    class Meta:
        indexes = [models.Index(fields=["route", "at"], name="counted_attempt_window")]

    def __str__(self) -> str:
        return f"attempt on {self.route}"
