from django.db import models


class Hour(models.Model):
    """What happened in one hour, for the charts. It can be made again from the events."""

    start = models.DateTimeField(primary_key=True)
    counts = models.JSONField(default=dict)

    def __str__(self) -> str:
        return self.start.isoformat()


class Counted(models.Model):
    """One row: the events that are in the hours already, but that the consumer may be handed again."""

    id = models.IntegerField(primary_key=True, default=1)
    events = models.JSONField(default=list)

    def __str__(self) -> str:
        return "counted events"
