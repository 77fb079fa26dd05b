"""People, their tokens and links, and what they decided."""

import secrets
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from adapters import exact
from ledger import seals
from ledger.config import OWNER_OF
from ledger.models import Agent, Operation, Token
from ledger.models.base import LoadManager, Record

__all__ = ["Counter", "Cover", "Decision", "LoginLink", "Person", "PersonalToken", "Tally", "UnknownSend", "Viewing"]


class PersonManager(LoadManager["Person"], BaseUserManager["Person"]):
    def get_by_natural_key(self, email: str | None) -> "Person":
        return self.get(email=(email or "").strip().lower())


class Person(AbstractBaseUser):
    """Changed through `approvals.actions.people`, which keeps votes and the audit trail in step."""

    class Role(models.TextChoices):
        REVIEWER = "reviewer"
        ADMIN = "admin"
        AUDITOR = "auditor"

    email = models.EmailField(unique=True)  # lower case
    name = models.CharField(max_length=150, blank=True)
    role = models.CharField(max_length=16, choices=Role.choices, default=Role.REVIEWER)
    groups = models.JSONField(default=list, blank=True)  # lower-case names, as policies give them
    is_active = models.BooleanField(default=True)
    time_zone = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    # No `Cover` with them ends later. So for most people, deciding needs no query for covers.
    covers_end_at = models.DateTimeField(null=True, blank=True, editable=False)

    objects = PersonManager()
    id: int
    agents: "models.Manager[Agent]"  # those that they own

    USERNAME_FIELD = EMAIL_FIELD = "email"

    class Meta:
        verbose_name_plural = "people"

    def __str__(self) -> str:
        return self.email

    @property
    def actor(self) -> str:
        return f"person:{self.email}"

    @property
    def has_claimed_account(self) -> bool:
        """Until then, it belongs to whoever opens their invitation."""
        return bool(self.last_login) or self.has_usable_password()

    @property
    def is_admin(self) -> bool:
        return self.is_active and self.role == Person.Role.ADMIN

    @property
    def is_auditor(self) -> bool:
        """An auditor reads everything and changes nothing, whatever groups they are in."""
        return self.role == Person.Role.AUDITOR

    @property
    def reads_all(self) -> bool:
        return self.is_admin or (self.is_active and self.is_auditor)

    @property
    def can_decide(self) -> bool:
        return self.is_active and not self.is_auditor

    @cached_property
    def owner_groups(self) -> list[str]:
        return [OWNER_OF + agent.name for agent in self.agents.all()]

    def is_in(self, group: str) -> bool:
        """In their own right."""
        return group in (self.owner_groups if group.startswith(OWNER_OF) else self.groups)

    @cached_property
    def covers(self) -> "list[Cover]":
        """Those that have not ended, whether they are the one who is away or the colleague."""
        if self.covers_end_at is None or self.covers_end_at <= timezone.now():
            return []
        return list(Cover.objects.unended().filter(models.Q(absent=self) | models.Q(colleague=self)))

    def covering(self, at: datetime) -> "list[Cover]":
        return [cover for cover in self.covers if cover.colleague_id == self.id and cover.holds_at(at)]

    # What the Django admin asks. Its tables are read-only for everyone.

    @property
    def is_staff(self) -> bool:
        return self.reads_all

    def has_perm(self, permission: str, subject: object = None) -> bool:
        return self.reads_all

    def has_module_perms(self, app_label: str) -> bool:
        return self.reads_all


class PersonalToken(Token):
    PREFIX = "sendoff_person_"

    person = models.ForeignKey(Person, models.PROTECT, related_name="tokens")
    person_id: int


class CoverQuerySet(models.QuerySet["Cover"]):
    def unended(self) -> "CoverQuerySet":
        found = self.filter(ends_at__gt=timezone.now(), absent__is_active=True, colleague__is_active=True)
        return found.select_related("absent", "colleague").order_by("starts_at", "id")


class Cover(models.Model):
    """A colleague decides for someone who is away. Changed through `approvals.actions.cover`."""

    absent = models.ForeignKey(Person, models.PROTECT, related_name="+")
    colleague = models.ForeignKey(Person, models.PROTECT, related_name="+")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()  # brought forward if it is ended early
    granted = models.JSONField(default=list)  # the groups that an admin has consented to
    created_at = models.DateTimeField(default=timezone.now)

    objects: CoverQuerySet = CoverQuerySet.as_manager()  # type: ignore[assignment]
    id: int
    absent_id: int
    colleague_id: int

    def __str__(self) -> str:
        return f"{self.colleague} for {self.absent}"

    def holds_at(self, moment: datetime) -> bool:
        return self.starts_at <= moment < self.ends_at

    @property
    def is_in_effect(self) -> bool:
        return self.holds_at(timezone.now())

    def lends(self, group: str, colleague: Person) -> bool:
        """Only what the absent one holds in their own right, so cover is never passed on."""
        return self.absent.can_decide and self.absent.is_in(group) and (group in self.granted or colleague.is_in(group))

    @property
    def awaiting_consent(self) -> list[str]:
        """The absent one's groups that the colleague cannot decide for yet."""
        held = [*self.absent.groups, *self.absent.owner_groups]
        return [group for group in held if group not in self.granted and not self.colleague.is_in(group)]

    @property
    def awaiting_consent_in_words(self) -> str:
        return ", ".join(group.replace(OWNER_OF, "the agent ") for group in self.awaiting_consent)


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
    cover = models.ForeignKey(Cover, models.PROTECT, null=True, db_index=False, related_name="+")  # if for another

    operation_id: UUID
    person_id: int
    cover_id: int | None

    class Meta:
        indexes = [
            models.Index(fields=["person", "id"], name="decision_by_person"),
            models.Index(fields=["cover", "id"], name="decision_by_cover", condition=models.Q(cover__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"{self.kind} of version {self.version}"

    def facts(self) -> dict[str, str]:
        """What its event carries. `decision` seals the row; `comment` is a digest, so that the words can be purged."""
        sealed = [self.version, self.digest, self.review_round, self.person_id, self.kind, self.via, self.created_at]
        if self.cover_id:
            sealed.append(self.cover_id)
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


class Counter(models.Model):
    """One `total` or `count` of a rule. Whoever counts a version locks this row."""

    id = models.TextField(primary_key=True)  # see `Rule.counters`
    read_to = models.BigIntegerField(default=0)  # the versions up to this id have been counted

    objects = LoadManager["Counter"]()

    def __str__(self) -> str:
        return self.id


class Tally(models.Model):
    """What one version adds to a running total, and what other operations had added when it was counted."""

    counter = models.TextField()
    key = models.TextField()  # a keyed hash of the counter and the values of `by`
    operation = models.ForeignKey(Operation, models.PROTECT, db_index=False, related_name="+")
    version = models.IntegerField()
    amount = models.TextField(null=True)  # an exact decimal; None if it cannot be read, or has been purged
    others_total = models.TextField()
    others_count = models.IntegerField()
    others_unreadable = models.IntegerField()
    retired = models.BooleanField(default=False)  # it can never count again

    operation_id: UUID

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "version", "key"], name="one_tally_each")]
        indexes = [models.Index(fields=["counter", "key"], name="tally_unretired", condition=models.Q(retired=False))]

    def __str__(self) -> str:
        return f"tally of version {self.version}"


class UnknownSend(Operation):
    """Gives the unknown queue an entry of its own in the Django admin."""

    class Meta:
        proxy = True
