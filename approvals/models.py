"""People, their tokens and links, and what they decided."""

import secrets
from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from adapters import exact
from ledger import seals
from ledger.models import Operation, Token
from ledger.models.base import LoadManager, Record

__all__ = ["Decision", "LoginLink", "Person", "PersonalToken", "UnknownSend", "Viewing"]


class PersonManager(LoadManager["Person"], BaseUserManager["Person"]):
    def get_by_natural_key(self, email: str | None) -> "Person":
        return self.get(email=(email or "").strip().lower())


class Person(AbstractBaseUser):
    """Changed through `approvals.actions.people`, which keeps votes and the audit trail in step."""

    class Role(models.TextChoices):
        REVIEWER = "reviewer"
        ADMIN = "admin"

    email = models.EmailField(unique=True)  # lower case
    name = models.CharField(max_length=150, blank=True)
    role = models.CharField(max_length=16, choices=Role.choices, default=Role.REVIEWER)
    groups = models.JSONField(default=list, blank=True)  # lower-case names, as policies give them
    is_active = models.BooleanField(default=True)
    time_zone = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = PersonManager()
    id: int

    USERNAME_FIELD = EMAIL_FIELD = "email"

    class Meta:
        verbose_name_plural = "people"

    def __str__(self) -> str:
        return self.email

    @property
    def actor(self) -> str:
        return f"person:{self.email}"

    @property
    def is_admin(self) -> bool:
        return self.is_active and self.role == Person.Role.ADMIN

    # What the Django admin asks.

    @property
    def is_staff(self) -> bool:
        return self.is_admin

    def has_perm(self, permission: str, subject: object = None) -> bool:
        return self.is_admin

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_admin


class PersonalToken(Token):
    PREFIX = "sendoff_person_"

    person = models.ForeignKey(Person, models.PROTECT, related_name="tokens")
    person_id: int


class Decision(Record):
    """What one person said about one version: a vote, a refusal, or the resolution of a send."""

    class Kind(models.TextChoices):
        APPROVE = "approve"
        REJECT = "reject"
        REQUEST_CHANGES = "request_changes"
        REVOKE = "revoke"
        WITHDRAW = "withdraw"  # the person's vote no longer counts
        DELIVERED = "delivered"
        NOT_DELIVERED = "not_delivered"
        RESEND = "resend"
        ABANDON = "abandon"
        DISMISS = "dismiss"
        ANSWER = "answer"  # to a question
        COMMENT = "comment"  # given with an edit that was not approved

    VOTES = (Kind.APPROVE, Kind.ANSWER)  # what counts toward a quorum

    operation = models.ForeignKey(Operation, models.PROTECT, related_name="decisions")
    version = models.IntegerField()
    digest = models.TextField()
    review_round = models.IntegerField()
    person = models.ForeignKey(Person, models.PROTECT, db_index=False, related_name="decisions")
    kind = models.TextField(choices=Kind.choices)
    via = models.TextField()
    created_at = models.DateTimeField()
    comment = models.TextField(default="")  # "" once purged
    answer = models.TextField(null=True)  # JSON; None once purged

    operation_id: UUID
    person_id: int

    def __str__(self) -> str:
        return f"{self.kind} of version {self.version}"

    def facts(self) -> dict[str, str]:
        """What its event carries. `decision` seals the row; `comment` is a digest, so that the words can be purged."""
        sealed = [self.version, self.digest, self.review_round, self.person_id, self.kind, self.via, self.created_at]
        facts = {"decision": exact.sha256(exact.canonical(sealed)), "said": str(self.kind), "via": self.via}
        if self.comment:
            facts["comment"] = exact.sha256(self.comment)
        if self.answer:  # keyed, since one of a few choices could be guessed from a plain digest after the purge
            facts["answer"] = seals.seal([facts["decision"], self.answer])
        return facts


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


class Viewing(models.Model):
    """A person was shown this version. It tells which changes are new to them, and is no part of the audit trail."""

    operation = models.ForeignKey(Operation, models.CASCADE, db_index=False, related_name="+")
    person = models.ForeignKey(Person, models.CASCADE, db_index=False, related_name="+")
    version = models.IntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "person", "version"], name="one_viewing_each")]

    def __str__(self) -> str:
        return f"viewing of version {self.version}"


class UnknownSend(Operation):
    """Gives the unknown queue an entry of its own in the Django admin."""

    class Meta:
        proxy = True
