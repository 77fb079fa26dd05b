"""Who is asking, and what they may see and do. The browser, the admin, Slack and the API all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from approvals.config import config
from approvals.models import Person, PersonalToken
from approvals.policies import quorum
from ledger import seals
from ledger.models import Agent, AgentToken, Operation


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

    @property
    def reads_all(self) -> bool:
        return isinstance(self.who, Person) and self.who.reads_all

    def may_use(self, channel: str) -> bool:
        return not self.channels or channel in self.channels


def authenticate(secret: str, via: str) -> Caller | None:
    """Read on every request, so that a revocation holds at once."""
    holder: Agent | Person
    model = PersonalToken if secret.startswith(PersonalToken.PREFIX) else AgentToken
    for token in model.objects.load(digest=[seals.token_digest(secret)]):
        if isinstance(token, AgentToken):
            [holder] = Agent.objects.load(id=[token.agent_id])
        else:
            [holder] = Person.objects.load(id=[token.person_id])
        if holder.is_active and token.revoked_at is None and not token.suspended:
            return Caller(holder, via, tuple(filter(None, token.channels.split(","))))
    return None


def is_in_audience(person: Person, audience: str) -> bool:
    if not audience:
        return True
    groups = audience.split(",")
    if any(map(person.is_in, groups)):
        return True
    return any(cover.lends(group, person) for cover in person.covering(timezone.now()) for group in groups)


def owned_channels(person: Person) -> list[str]:
    """The channels whose trouble is handed to this person. Admins see all of it anyway."""
    if person.is_auditor:
        return []
    return [name for name, channel in config().channels.items() if channel.owner in person.groups]


def may_see(caller: Caller, operation: Operation) -> bool:
    who = caller.who
    if not who.is_active or not caller.may_use(operation.channel):
        return False
    if isinstance(who, Agent):
        return operation.agent_id == who.pk
    if who.reads_all or is_in_audience(who, operation.audience):
        return True
    return operation.needs_attention_since is not None and operation.channel in owned_channels(who)


def may_approve(caller: Caller, operation: Operation, at: datetime) -> bool:
    """Also to edit. Being an admin is not enough where a policy names a group."""
    who = caller.who
    return (
        isinstance(who, Person) and caller.may_use(operation.channel) and quorum.is_eligible(who, operation.current, at)
    )


def may_stop(caller: Caller, operation: Operation, at: datetime) -> bool:
    """To reject, request changes or revoke. Any admin may, since none of them sends anything."""
    return may_resolve(caller, operation) or may_approve(caller, operation, at)


def may_resolve(caller: Caller, operation: Operation) -> bool:
    return caller.is_admin and caller.may_use(operation.channel)


def unsatisfiable_rules(everyone: Sequence[Person]) -> list[tuple[str, str]]:
    """The name of each rule that today's people cannot meet, with a sentence that says why."""
    return [
        (name, sentence)
        for name, rule in config().named_rules
        for sentence in quorum.unsatisfiable_rule(rule, everyone)
    ]
