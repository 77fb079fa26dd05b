import secrets

from django.db import models

from approvals.models import Person
from ledger.models import Token


class Link(models.Model):
    """A one-time link. Only the hash of its secret is stored."""

    class Purpose(models.TextChoices):
        FIRST_ADMIN = "first_admin"
        INVITATION = "invitation"
        RESET = "reset"
        SIGN_IN = "sign_in"

    digest = models.TextField(unique=True)
    purpose = models.TextField(choices=Purpose.choices)
    person = models.ForeignKey(Person, models.CASCADE, null=True, related_name="+")
    expires_at = models.DateTimeField()
    to_mail = models.BooleanField(default=False)  # it gets its real secret when it is mailed
    mail_tried_at = models.DateTimeField(null=True)
    mail_verdict = models.TextField(default="")  # of the last try
    mail_detail = models.TextField(default="")  # what went wrong, masked

    person_id: int

    def __str__(self) -> str:
        return self.purpose

    def new_secret(self) -> str:
        secret = secrets.token_hex(24)
        self.digest = Token.digest_of(secret)
        return secret


class Submission(models.Model):
    """A form that was posted, and its answer. See `approvals.accounts.resubmission`."""

    digest = models.CharField(max_length=64, primary_key=True)
    page = models.CharField(max_length=64, db_index=True)  # the same for all forms of one rendered page
    answer = models.TextField(default="")  # encrypted; empty while the view runs
    showed_secret = models.BooleanField(default=False)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.digest


class CacheEntry(models.Model):
    """The table of Django's database cache, where all processes count sign-in attempts and used codes."""

    cache_key = models.CharField(max_length=255, primary_key=True)
    value = models.TextField()
    expires = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.cache_key
