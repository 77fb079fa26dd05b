from django.db import models

from ledger.sql.rows import LoadManager


class Control(models.Model):
    """The single row of facts about the whole installation."""

    id = models.IntegerField(primary_key=True, default=1)
    revision = models.IntegerField(default=0)  # of the configuration that is in force
    port = models.IntegerField(null=True)  # of the web server that was started last; for links, without `public_url`
    key_check = models.TextField(default="")  # shows whether a process has the key that signed the trail
    paused = models.BooleanField(default=False)
    restored_at = models.DateTimeField(null=True)  # set from a restore until an admin clears it
    backup_taken_at = models.DateTimeField(null=True)  # of the backup that was last restored
    seq = models.IntegerField(default=0)  # the end of the system's event chain
    head = models.TextField(default="")

    objects = LoadManager["Control"]()

    def __str__(self) -> str:
        return "control"


class Process(models.Model):
    class Role(models.TextChoices):
        WEB = "web"
        WORKER = "worker"

    id = models.UUIDField(primary_key=True)
    role = models.TextField(choices=Role.choices)
    host = models.TextField()
    pid = models.IntegerField()
    version = models.TextField()
    revision = models.IntegerField(default=0)
    unusable = models.JSONField(default=dict)  # the parts of that revision that it cannot use, each with the reason
    started_at = models.DateTimeField()
    heartbeat_at = models.DateTimeField()

    class Meta:
        verbose_name_plural = "processes"

    def __str__(self) -> str:
        return f"{self.role}:{self.host}/{self.pid}"


class Cursor(models.Model):
    """How far one event consumer has read the events."""

    name = models.TextField(primary_key=True)
    position = models.BigIntegerField(default=0)
    gaps = models.JSONField(default=dict)  # ids below the position that may yet commit, with when they were missed

    def __str__(self) -> str:
        return self.name
