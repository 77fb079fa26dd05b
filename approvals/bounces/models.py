from django.db import models
from django.utils import timezone


class Mailbox(models.Model):
    """How far a channel's mailbox has been read."""

    channel = models.TextField(primary_key=True)
    cursor = models.TextField(default="")
    caught_up_at = models.DateTimeField(default=timezone.now)  # when it was last read to its end
    problem = models.TextField(default="")  # why the last reading failed

    def __str__(self) -> str:
        return self.channel


class BouncedAddress(models.Model):
    """The latest bounce of an address."""

    key = models.CharField(primary_key=True, max_length=32)  # a keyed hash, so a purge leaves no address here
    status = models.TextField()
    bounced_at = models.DateTimeField()
    sent_again_at = models.DateTimeField(null=True)  # the first later mail, unless that has bounced too

    def __str__(self) -> str:
        return self.key
