"""Who may see and do what. The browser, the admin, Slack and the API all ask here."""

from datetime import datetime

from approvals.callers import Caller
from approvals.config import config
from approvals.models import Person
from approvals.policies import quorum
from ledger.models import Agent, Operation


def is_in_audience(person: Person, audience: str) -> bool:
    return not audience or not set(audience.split(",")).isdisjoint(person.groups)


def owned_channels(person: Person) -> list[str]:
    """The channels whose trouble is handed to this person. Admins see all of it anyway."""
    return [name for name, channel in config().channels.items() if channel.owner in person.groups]


def may_see(caller: Caller, operation: Operation) -> bool:
    who = caller.who
    if not who.is_active or not caller.may_use(operation.channel):
        return False
    if isinstance(who, Agent):
        return operation.agent_id == who.pk
    if who.is_admin or is_in_audience(who, operation.audience):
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
