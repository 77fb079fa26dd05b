from urllib.parse import urlsplit

from django.db import models

from approvals.config import absolute
from approvals.models import Person
from ledger.models import AgentToken


def resource() -> str:
    return absolute("/mcp")


class Connection(models.Model):
    """A person's consent that an app acts as an agent.

    Its `token` holds the agent and the channels, and is revoked, or suspended after a restore, like any other.
    Nobody is told that token's secret. The app gets credentials, which only /mcp takes.
    """

    token = models.OneToOneField(AgentToken, models.PROTECT, primary_key=True, related_name="connection")
    person = models.ForeignKey(Person, models.PROTECT, related_name="+")
    resource = models.TextField()  # the audience: where /mcp was when they agreed
    client_id = models.TextField()
    client_name = models.TextField()  # as the app calls itself
    redirect_uri = models.TextField()
    code_challenge = models.TextField()

    credentials: "models.Manager[Credential]"

    def __str__(self) -> str:
        return self.client_name

    @property
    def host(self) -> str | None:
        """Where its access went."""
        return urlsplit(self.redirect_uri).hostname

    @property
    def is_for_this_address(self) -> bool:
        return self.resource == resource()


class Credential(models.Model):
    """Only the hash of its secret is stored."""

    class Kind(models.TextChoices):
        CODE = "code"
        ACCESS = "access"
        REFRESH = "refresh"

    digest = models.CharField(max_length=64, unique=True)
    kind = models.TextField(choices=Kind.choices)
    connection = models.ForeignKey(Connection, models.CASCADE, related_name="credentials")
    expires_at = models.DateTimeField(db_index=True)
    spent_at = models.DateTimeField(null=True)  # it is kept, so that a second use is noticed

    def __str__(self) -> str:
        return f"{self.kind} {self.pk}"
