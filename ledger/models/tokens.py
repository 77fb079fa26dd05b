import secrets
from typing import Any, ClassVar, Self

from django.db import models
from django.utils import timezone

from ledger import seals
from ledger.models.operations import Agent
from ledger.sql.rows import LoadManager


class Token(models.Model):
    """A bearer token. Only its hash is stored."""

    PREFIX: ClassVar[str]

    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=4, help_text="The token's last characters")
    channels = models.TextField(blank=True, help_text="The only channels it may use, joined by commas; all if empty")
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True, blank=True)
    suspended = models.BooleanField(default=False, help_text="Restored from a backup and not yet reconfirmed")

    objects: Any = LoadManager()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.PREFIX}…{self.hint}"

    @classmethod
    def issue(cls, **fields: Any) -> tuple[Self, str]:
        secret = cls.PREFIX + secrets.token_hex(32)
        token = cls(digest=seals.token_digest(secret), hint=secret[-4:], **fields)
        token.save()
        return token, secret


class AgentToken(Token):
    PREFIX = "sendoff_agent_"

    agent = models.ForeignKey(Agent, models.PROTECT, related_name="tokens")
    agent_id: int
