import base64
from datetime import datetime, timedelta
from uuid import UUID

from django.db import models
from django.utils import timezone

from content import masking
from ledger.models import Agent, Event, Operation
from ledger.seals import keyed_hash

OVERLAP = timedelta(days=1)  # for so long after a rotation, the old secret signs too


def _secret(salt: str) -> str:
    return f"whsec_{base64.b64encode(bytes.fromhex(keyed_hash('webhook', salt))).decode()}"


class Webhook(models.Model):
    """Where one agent is told of changes. Its secret is derived from the secret key, and is stored nowhere."""

    agent = models.OneToOneField(Agent, models.PROTECT, primary_key=True, related_name="webhook")
    url = models.TextField()
    salt = models.TextField()
    old_salt = models.TextField(default="")
    rotated_at = models.DateTimeField(null=True)
    after_event = models.BigIntegerField()  # nothing older is ever posted
    disabled = models.TextField(default="")  # why

    delivered_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0)  # in a row
    trouble = models.TextField(default="")
    hold_until = models.DateTimeField(default=timezone.now)
    dropped = models.IntegerField(default=0)

    agent_id: int
    due_at: datetime  # of its first callback, where a query adds it
    backlog: "models.Manager[Callback]"

    def __str__(self) -> str:
        return f"the webhook of {self.agent}"

    @property
    def secrets(self) -> list[str]:
        """The current one first."""
        salts = [self.salt]
        if self.rotated_at and timezone.now() < self.rotated_at + OVERLAP:
            salts.append(self.old_salt)
        return [_secret(salt) for salt in salts]


class Callback(models.Model):
    """An event that a webhook has yet to accept."""

    event = models.OneToOneField(Event, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="+")
    webhook = models.ForeignKey(Webhook, models.CASCADE, db_index=False, related_name="backlog")
    attempts = models.IntegerField(default=0)
    due_at = models.DateTimeField()

    webhook_id: int

    class Meta:
        indexes = [models.Index(fields=["webhook", "due_at", "event"], name="callback_due")]

    def __str__(self) -> str:
        return f"callback {self.pk}"


class Prefix(models.Model):
    """An admin's leave for an agent to give a `callback_url` under this URL."""

    agent = models.ForeignKey(Agent, models.PROTECT, related_name="callback_prefixes")
    url = models.TextField()
    salt = models.TextField()
    dropped = models.IntegerField(default=0)

    waiters: "models.Manager[Waiter]"

    def __str__(self) -> str:
        return f"a callback prefix of {self.agent}"

    @property
    def secret(self) -> str:
        return _secret(self.salt)

    @property
    def masked_url(self) -> str:
        return masking.mask_url(self.url)


class Waiter(models.Model):
    """The `callback_url` of one submission. It goes when its operation is purged."""

    operation = models.ForeignKey(Operation, models.DO_NOTHING, db_constraint=False, related_name="+")
    prefix = models.ForeignKey(Prefix, models.CASCADE, related_name="waiters")
    url = models.TextField()
    told = models.IntegerField(default=0)  # the `seq` of the event that it was last told of
    due_at = models.DateTimeField(null=True)  # when to look whether there is news for it
    attempts = models.IntegerField(default=0)
    failing_since = models.DateTimeField(null=True)
    trouble = models.TextField(default="")

    operation_id: UUID
    prefix_id: int

    class Meta:
        indexes = [
            models.Index(fields=["prefix", "due_at"], name="waiter_due", condition=models.Q(due_at__isnull=False))
        ]

    def __str__(self) -> str:
        return f"waiter {self.pk}"
