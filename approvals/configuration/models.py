import json
from functools import cached_property

from django.db import models
from django.utils import timezone

from approvals.configuration.layers import Layers
from approvals.models import Person
from ledger import seals


class Revision(models.Model):
    """One whole configuration. It never changes, and holds no secret. `Control.revision` says which is in force."""

    number = models.IntegerField(primary_key=True)
    content = models.TextField(default='{"file": {}, "browser": {}}')  # text, since jsonb reorders keys
    actor = models.TextField()
    approved_by = models.TextField(default="")  # the second admin, as an actor
    note = models.TextField(default="")
    changes = models.JSONField(default=list)  # masked lines
    rotated = models.JSONField(default=list)  # the parts that got a new secret
    created_at = models.DateTimeField(default=timezone.now)
    seal = models.TextField(default="")

    def __str__(self) -> str:
        return f"revision {self.number}"

    @cached_property
    def layers(self) -> Layers:
        return Layers(**json.loads(self.content))

    @property
    def expected_seal(self) -> str:
        """Without the secret key, nobody can write a revision that starts a program or sends a secret elsewhere."""
        return seals.keyed_hash("revision", f"{self.number}\n{self.content}")


class Proposal(models.Model):
    """A change that waits for a second admin. What it proposes never changes."""

    class State(models.TextChoices):
        OPEN = "open"
        APPROVED = "approved"
        REFUSED = "refused"
        WITHDRAWN = "withdrawn"

    proposer = models.ForeignKey(Person, models.PROTECT, related_name="+")
    note = models.TextField(default="")
    base = models.IntegerField(default=0)  # the revision that it was made from
    edits = models.TextField(default="{}")  # JSON: each part with its new value, or the fields of `person`
    person = models.ForeignKey(Person, models.PROTECT, null=True, related_name="+")  # who is to be an admin, or not
    changes = models.JSONField(default=list)  # masked lines
    loosens = models.JSONField(default=list)  # why it needs approval
    created_at = models.DateTimeField(default=timezone.now)
    state = models.TextField(choices=State.choices, default=State.OPEN, db_index=True)
    decided_by = models.ForeignKey(Person, models.PROTECT, null=True, related_name="+")
    decided_at = models.DateTimeField(null=True)
    comment = models.TextField(default="")

    id: int

    def __str__(self) -> str:
        return f"proposal {self.id}"


class TypedSecret(models.Model):
    """A secret that was typed in the browser. Backups leave this table out."""

    id = models.TextField(primary_key=True)  # random
    value = models.TextField()  # encrypted

    def __str__(self) -> str:
        return self.id
