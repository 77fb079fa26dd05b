"""Who is asking, whichever interface they came through."""

from dataclasses import dataclass

from approvals.models import Person, PersonalToken
from ledger.models import Agent, AgentToken, Token
from ledger.sql import rows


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
    holder: type[Agent] | type[Person]
    holder, token, column = (
        (Agent, AgentToken, "agent_id")
        if secret.startswith(AgentToken.PREFIX)
        else (Person, PersonalToken, "person_id")
    )
    valid = f"JOIN {token._meta.db_table} k ON k.{column} = t.id WHERE k.digest = %s AND k.revoked_at IS NULL"
    found = rows.select(
        holder, f"{valid} AND NOT k.suspended AND t.is_active", Token.digest_of(secret), also="k.channels"
    )
    return Caller(found[0], via, tuple(filter(None, found[0].__dict__["also"].split(",")))) if found else None
