from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from ledger.models import Token


class PersonManager(BaseUserManager["Person"]):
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
