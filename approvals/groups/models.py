from uuid import UUID

from django.db import models
from django.db.models import Q

from ledger.models import Operation
from ledger.models.base import LoadManager


class Member(models.Model):
    """A pending operation, and the group that it belongs to, perhaps alone. All of it can be worked out again."""

    operation = models.OneToOneField(Operation, models.CASCADE, primary_key=True, related_name="membership")
    group_id = models.UUIDField(db_index=True)
    is_grouped = models.BooleanField(default=False)  # its group is large enough to be listed as one
    version = models.IntegerField()  # the one that was compared
    scope = models.CharField(max_length=32)  # a hash of its agent, channel and audience, which a group shares
    was_unticked = models.BooleanField(default=False)  # when others of its group were approved
    stood_out = models.BooleanField(default=False)  # at that time. Among those that are left, it may not.
    outlined_for = models.CharField(max_length=32, default="")  # the code and configuration; "" if there is none
    # These hold content, so the row goes when the review ends.
    sketch = models.JSONField()
    seal = models.TextField(default="")
    outline = models.TextField(default="")

    objects = LoadManager["Member"]()
    operation_id: UUID

    class Meta:
        indexes = [
            models.Index(fields=["scope", "operation"], name="member_by_scope"),
            models.Index(fields=["group_id", "operation"], name="member_grouped", condition=Q(is_grouped=True)),
        ]

    def __str__(self) -> str:
        return f"member of group {self.group_id}"


class Lock(models.Model):
    """One row, held by whoever is changing the groups."""

    def __str__(self) -> str:
        return "the groups' lock"
