"""Agents and tokens. `actor` has been authorised by the interface: an admin's page, or the command line."""

from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from adapters import intake
from approvals.actions.answers import Refusal, answer_of, done, invalid
from approvals.actions.controls import note
from approvals.config import config
from approvals.models import Person, PersonalToken
from ledger.config import Name
from ledger.models import Agent, AgentToken, Token


class _NewAgent(intake.Loose):
    name: Name


@transaction.atomic
def add_agent(actor: str, name: str, channels: Sequence[str] = ()) -> tuple[Agent, str]:
    """Returns the agent and its first token, which is not stored and cannot be shown again."""
    done(answer_of(intake.parse, _NewAgent, {"name": name}))
    agent, created = Agent.objects.get_or_create(name=name)
    if not created:
        raise Refusal(409, "exists", f"There is already an agent named {name}. Give it a new token instead.")
    note(actor, "agent.added", agent=name)
    return agent, issue_token(actor, agent, channels)


@transaction.atomic
def set_agent_active(actor: str, agent: Agent, active: bool) -> None:
    """An inactive agent's tokens are refused. Its operations stay as they are."""
    if Agent.objects.filter(pk=agent.pk, is_active=not active).update(is_active=active):
        note(actor, "agent.activated" if active else "agent.deactivated", agent=agent.name)


@transaction.atomic
def issue_token(actor: str, holder: Agent | Person, channels: Sequence[str] = ()) -> str:
    if unknown := [name for name in channels if name not in config().channels]:
        raise invalid([intake.fault(("channels",), f"there is no channel {name!r}") for name in unknown])
    if not holder.is_active:
        raise Refusal(409, "inactive", f"{holder} has been deactivated.")
    limit = ",".join(channels)
    token: Token
    if isinstance(holder, Agent):
        token, secret = AgentToken.issue(agent=holder, channels=limit)
    else:
        token, secret = PersonalToken.issue(person=holder, channels=limit)
    note(actor, "token.issued", holder=holder.actor, token=token.hint, channels=list(channels))
    return secret


@transaction.atomic
def revoke_token(actor: str, token: AgentToken | PersonalToken) -> None:
    if type(token).objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        holder = token.agent if isinstance(token, AgentToken) else token.person
        note(actor, "token.revoked", holder=holder.actor, token=token.hint)
