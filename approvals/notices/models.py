from django.db import models
from django.utils import timezone

from approvals.encryption import cipher
from approvals.models import Person


class Reader(models.Model):
    """What a person, a target or the log was last told. Nothing is queued: a digest says how things stand."""

    name = models.TextField(primary_key=True)  # a person's address, "target N" or "log"
    marks = models.BinaryField(default=b"")  # of every item in their last digest
    told_at = models.DateTimeField(null=True)
    tried_at = models.DateTimeField(null=True)
    error = models.TextField(default="")  # why the last try failed

    def __str__(self) -> str:
        return self.name


class Target(models.Model):
    """An Apprise URL that is told what waits for one person, or for anyone in one group."""

    person = models.ForeignKey(Person, models.PROTECT, null=True, related_name="+")
    group = models.TextField(default="")
    service = models.TextField()
    encrypted_url = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    may_have_news = models.BooleanField(default=True)
    rests_until = models.DateTimeField(default=timezone.now)
    gap = models.FloatField(default=0)  # the seconds of its rest after a notice; 0 once a look has found no news

    person_id: int | None

    def __str__(self) -> str:
        return f"target {self.pk} ({self.service}, for {self.whose})"

    @property
    def url(self) -> str:
        return cipher("notice target").decrypt(self.encrypted_url).decode()

    @url.setter
    def url(self, url: str) -> None:
        self.encrypted_url = cipher("notice target").encrypt(url.encode()).decode()

    @property
    def whose(self) -> str:
        if self.person:
            return self.person.email
        return f"the group {self.group}"

    @property
    def reader_name(self) -> str:
        return f"target {self.pk}"

    def is_for(self, person: Person) -> bool:
        return person.pk == self.person_id or self.group in person.groups
