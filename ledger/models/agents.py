import hashlib
import secrets
from typing import Any, ClassVar, Self

from django.db import models
from django.utils import timezone

from ledger.models.base import LoadManager


class Agent(models.Model):
    name = models.CharField(max_length=64, unique=True)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = LoadManager["Agent"]()

    def __str__(self) -> str:
        return self.name

    @property
    def actor(self) -> str:
        return f"agent:{self.name}"


class Token(models.Model):
    """A bearer token. Only its hash is stored; 256 random bits need no slow hash."""

    PREFIX: ClassVar[str]

    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=4, help_text="The token's last characters")
    channels = models.TextField(blank=True, help_text="The only channels it may use, joined by commas; all if empty")
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True, blank=True)
    suspended = models.BooleanField(default=False, help_text="Restored from a backup and not yet reconfirmed")

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.PREFIX}…{self.hint}"

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

    @classmethod
    def issue(cls, **fields: Any) -> tuple[Self, str]:
        secret = cls.PREFIX + secrets.token_hex(32)
        token = cls(digest=cls.digest_of(secret), hint=secret[-4:], **fields)
        token.save()
        return token, secret


class AgentToken(Token):
    PREFIX = "sendoff_agent_"

    agent = models.ForeignKey(Agent, models.PROTECT, related_name="tokens")
    agent_id: int
