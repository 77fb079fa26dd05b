from decimal import Decimal

from django.db import models
from django.utils import timezone

from ledger.models.operations import Agent
from ledger.sql.rows import LoadManager


class Run(models.Model):
    """One piece of an agent's work: the operations that name it, its steps, and what it has spent."""

    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="runs")
    name = models.TextField()
    calls = models.IntegerField(default=0)
    cost = models.DecimalField(max_digits=15, decimal_places=6, default=Decimal(0))
    created_at = models.DateTimeField(default=timezone.now)

    objects = LoadManager["Run"]()
    agent_id: int
    steps: "models.Manager[Step]"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_run_per_name")]

    def __str__(self) -> str:
        return self.name


class Step(models.Model):
    class Outcome(models.TextChoices):
        DONE = "done"
        EMPTY = "empty"  # the source answered, and had nothing
        UNAVAILABLE = "unavailable"  # the source did not answer
        FAILED = "failed"

    run = models.ForeignKey(Run, models.PROTECT, db_index=False, related_name="steps")
    name = models.TextField()
    outcome = models.TextField(choices=Outcome.choices)
    warning = models.TextField(default="")  # shown to the reviewers of the run's operations
    cost = models.DecimalField(max_digits=15, decimal_places=6, default=Decimal(0))
    recorded_at = models.DateTimeField(default=timezone.now)
    nonce = models.TextField(default="")  # of the last record, so that one sent again is not paid for twice
    output = models.TextField(default="null")  # exact JSON; "" once purged

    run_id: int

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="one_step_per_name")]
        indexes = [models.Index(fields=["recorded_at"], name="step_unpurged", condition=~models.Q(output=""))]

    def __str__(self) -> str:
        return self.name
