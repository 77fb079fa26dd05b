"""Who is asking, whichever interface they came through."""

from dataclasses import dataclass

from django.db.models import Q, QuerySet

from approvals.models import Person, PersonalToken
from ledger import seals
from ledger.models import Agent, AgentToken


@dataclass(frozen=True)
class Caller:
    who: Agent | Person
    via: str  # "browser", "admin", "slack", "api", "mcp", "workflow"
    channels: tuple[str, ...] = ()  # a token's limit; all channels if empty

    @property
    def actor(self) -> str:
        return self.who.actor

    @property
    def is_admin(self) -> bool:
        return isinstance(self.who, Person) and self.who.is_admin

    def may_use(self, channel: str) -> bool:
        return not self.channels or channel in self.channels


def authenticate(secret: str, via: str) -> Caller | None:
    """Read on every request, so that a revocation holds at once."""
    valid = Q(digest=seals.token_digest(secret), revoked_at=None, suspended=False)
    if secret.startswith(AgentToken.PREFIX):
        tokens: QuerySet = AgentToken.objects.select_related("agent")
    else:
        tokens = PersonalToken.objects.select_related("person")
    for token in tokens.filter(valid):
        holder = token.agent if isinstance(token, AgentToken) else token.person
        if holder.is_active:
            return Caller(holder, via, tuple(filter(None, token.channels.split(","))))
    return None
