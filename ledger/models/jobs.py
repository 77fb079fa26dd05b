from django.db import models


class Cursor(models.Model):
    """How far one event consumer has read the events."""

    name = models.TextField(primary_key=True)
    position = models.BigIntegerField(default=0)
    gaps = models.JSONField(default=dict)  # ids below the position that may yet commit, with when they were missed

    def __str__(self) -> str:
        return self.name
