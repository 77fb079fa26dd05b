from django.db import models


class Reader(models.Model):
    """What one person, or the log, was last told. Nothing is queued: a digest is written from how things stand."""

    name = models.TextField(primary_key=True)  # a person's address, or "log"
    marks = models.BinaryField(default=b"")  # of every item in their last digest
    told_at = models.DateTimeField(null=True)
    tried_at = models.DateTimeField(null=True)
    error = models.TextField(default="")  # why the last try failed

    def __str__(self) -> str:
        return self.name
