from django.db import models


class Job(models.Model):
    """A wish that a job be run. Many wishes for one name and key are one row, and so one django-q2 task."""

    name = models.TextField()
    key = models.TextField(default="")
    due_at = models.DateTimeField(db_index=True)  # pushed ahead while it is queued or running
    wishes = models.BigIntegerField(default=0)
    runner = models.TextField(default="")  # "", "queued", or the running task's ticket
    failures = models.IntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "key"], name="one_job_per_key")]

    def __str__(self) -> str:
        return f"{self.name} {self.key}".strip()


class Cursor(models.Model):
    """How far one follower has read the events."""

    name = models.TextField(primary_key=True)
    position = models.BigIntegerField(default=0)
    gaps = models.JSONField(default=dict)  # ids below the position that may yet commit, with when they were missed

    def __str__(self) -> str:
        return self.name
