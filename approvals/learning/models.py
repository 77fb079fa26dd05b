"""An index of how reviews ended. It holds no content, and can be made again from the events."""

from uuid import UUID

from django.db import models

from ledger.models import Agent, Operation


class Outcome(models.TextChoices):
    APPROVED = "approved", "Approved untouched"
    EDITED = "edited"
    SENT_BACK = "sent_back", "Sent back"
    REJECTED = "rejected"


class _Classified(models.Model):
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="+")
    channel = models.TextField()
    day = models.DateField()  # of the decision, in UTC
    outcome = models.TextField(choices=Outcome.choices)
    score = models.IntegerField()  # the judge's lowest for the proposal; 0 if it gave none

    agent_id: int

    class Meta:
        abstract = True


class Review(_Classified):
    """One operation that a person has decided."""

    operation = models.OneToOneField(Operation, models.PROTECT, primary_key=True, related_name="+")
    commented = models.BooleanField()

    operation_id: UUID

    class Meta:
        indexes = [
            models.Index(fields=["agent", "channel", "outcome", "operation"], name="review_by_outcome"),
            models.Index(
                fields=["agent", "channel", "operation"], name="review_with_comment", condition=models.Q(commented=True)
            ),
        ]

    def __str__(self) -> str:
        return self.outcome


class DailyCount(_Classified):
    """How many of them are alike."""

    number = models.IntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["day", "agent", "channel", "outcome", "score"], name="one_daily_count")
        ]

    def __str__(self) -> str:
        return f"{self.number} {self.outcome} on {self.day}"
