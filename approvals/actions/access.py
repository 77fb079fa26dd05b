"""Agents and tokens. `actor` has been authorised by the interface: an admin's page, or the command line."""

from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from approvals.actions.answers import Refusal, invalid, parsed
from approvals.actions.controls import note
from approvals.config import config
from approvals.models import Person, PersonalToken
from approvals.permissions import authenticate
from content import intake
from ledger.config import Name
from ledger.models import Agent, AgentToken, Token


class _NewAgent(intake.Loose):
    name: Name


@transaction.atomic
def add_agent(actor: str, name: str, channels: Sequence[str] = ()) -> tuple[Agent, str]:
    """Returns the agent and its first token, which is not stored and cannot be shown again."""
    parsed(_NewAgent, {"name": name})
    agent, created = Agent.objects.get_or_create(name=name)
    if not created:
        raise Refusal(409, "exists", f"There is already an agent named {name}. Give it a new token instead.")
    note(actor, "agent.added", agent=name)
    return agent, issue_token(actor, agent, channels)


@transaction.atomic
def set_agent_active(actor: str, agent: Agent, active: bool) -> None:
    """An inactive agent's tokens are refused, and its apps are disconnected. Its operations stay as they are."""
    if Agent.objects.filter(pk=agent.pk, is_active=not active).update(is_active=active):
        note(actor, "agent.activated" if active else "agent.deactivated", agent=agent.name)
        revoke_lapsed_connections(actor)


def _granted_channels(holder: Agent | Person) -> set[str] | None:
    """Those that an agent was added with, which its first token records. None stands for all."""
    if isinstance(holder, Agent):
        first = AgentToken.objects.filter(agent=holder).order_by("id").first()
        if first and first.channels:
            return set(first.channels.split(","))
    return None


def default_channels(holder: Agent | Person) -> list[str] | None:
    """For a new token that names none: what the holder's tokens may use now, within the grant. None stands for all."""
    # Revoked tokens are never deleted, so the last one still tells.
    held = holder.tokens.order_by("id")  # type: ignore[union-attr]
    if isinstance(holder, Agent):
        held = held.filter(connection=None)  # an app is given some of the agent's channels, and adds none
    tokens: list[Token] = list(held)
    current = [token for token in tokens if token.revoked_at is None] or tokens[-1:]
    granted = _granted_channels(holder)
    if current and all(token.channels for token in current):
        held = {name for token in current for name in token.channels.split(",")}
        return sorted(name for name in held if granted is None or name in granted)
    if granted is None:
        return None
    return sorted(granted)


def _channels_for_new_token(holder: Agent | Person, asked: Sequence[str], widen: bool) -> Sequence[str]:
    unknown = [name for name in asked if name not in config().channels]
    if unknown:
        raise invalid([intake.fault(("channels",), f"there is no channel {name!r}") for name in unknown])
    if widen:
        return asked
    if not asked:
        usual = default_channels(holder)
        if usual == []:
            raise Refusal(409, "wider", f"The tokens of {holder} are for channels that it was not added with.")
        return usual or []
    granted = _granted_channels(holder)
    if granted is not None and not granted.issuperset(asked):
        more = ", ".join(sorted(set(asked) - granted))
        raise Refusal(409, "wider", f"{holder} was given only {', '.join(sorted(granted))}, not {more}.")
    return asked


@transaction.atomic
def issue_token(actor: str, holder: Agent | Person, channels: Sequence[str] = (), *, widen: bool = False) -> str:
    """Without `channels`, it gets `default_channels`. With `widen`, it gets any that are named, or else all."""
    channels = _channels_for_new_token(holder, channels, widen)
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


def describe_channels(secret: str) -> str:
    """What a token that has just been issued may use, as a sentence."""
    caller = authenticate(secret, "api")
    if caller and caller.channels:
        return f"It may use only {', '.join(caller.channels)}."
    return "It may use all channels."


@transaction.atomic
def revoke_token(actor: str, token: AgentToken | PersonalToken) -> None:
    if type(token).objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        holder = token.agent if isinstance(token, AgentToken) else token.person
        note(actor, "token.revoked", holder=holder.actor, token=token.hint)


def may_connect(person: Person, agent: Agent) -> bool:
    """Whether an app may act as this agent on this person's word."""
    return agent.is_active and person.can_decide and (person.is_admin or agent.owner_id == person.pk)


def connectable_agents(person: Person) -> list[Agent]:
    return [agent for agent in Agent.objects.order_by("name") if may_connect(person, agent)]


def revoke_lapsed_connections(actor: str) -> None:
    """After a change to a person or an agent. It is for good: undoing the change brings no app back."""
    connected = AgentToken.objects.filter(revoked_at=None, connection__isnull=False)
    for token in connected.select_related("agent", "connection__person"):
        if not may_connect(token.connection.person, token.agent):
            revoke_token(actor, token)
