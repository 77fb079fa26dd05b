import secrets

from django.db import models

from approvals.models.people import Person
from ledger import seals


class LoginLink(models.Model):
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

    class Meta:
        db_table = "signin_link"

    def __str__(self) -> str:
        return self.purpose

    def new_secret(self) -> str:
        secret = secrets.token_hex(24)
        self.digest = seals.token_digest(secret)
        return secret
