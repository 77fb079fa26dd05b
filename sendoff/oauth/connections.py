"""Making and ending connections, and the credentials that an app holds for one."""

import secrets
from collections.abc import Sequence
from datetime import timedelta
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals.actions import access
from approvals.actions.controls import note
from approvals.config import config
from approvals.models import Person
from approvals.permissions import Caller, authenticate
from ledger import seals
from ledger.models import Agent, AgentToken
from ledger.transitions.change import SYSTEM
from sendoff.oauth.clients import Client
from sendoff.oauth.models import Connection, Credential, resource

Kind = Credential.Kind

PREFIX = "sendoff_oauth_"
LIFETIMES = {Kind.CODE: timedelta(minutes=5), Kind.ACCESS: timedelta(hours=1), Kind.REFRESH: timedelta(days=90)}
GRACE = timedelta(minutes=1)  # an app may lose the answer to a refresh, or refresh from two places at once
MAX_CREDENTIALS = 1000  # of one connection


def live() -> QuerySet[Connection]:
    return Connection.objects.filter(token__revoked_at=None).select_related("token__agent", "person")


def channels_of(agent: Agent) -> list[str]:
    """Those that a connection can be given."""
    held = access.default_channels(agent)
    return [name for name in config().routes if held is None or name in held]


@transaction.atomic
def connect(
    person: Person, agent: Agent, channels: Sequence[str], client: Client, redirect_uri: str, challenge: str
) -> Connection:
    assert channels  # a token without any may use all
    token, _ = AgentToken.issue(agent=agent, channels=",".join(channels))
    facts = {"app": client.name, "host": urlsplit(redirect_uri).hostname}
    note(person.actor, "token.issued", holder=agent.actor, token=token.hint, channels=list(channels), **facts)
    return Connection.objects.create(
        token=token,
        person=person,
        resource=resource(),
        client_id=client.client_id,
        client_name=client.name,
        redirect_uri=redirect_uri,
        code_challenge=challenge,
    )


def new_secret() -> str:
    return PREFIX + secrets.token_hex(32)


def store(connection: Connection, kind: Credential.Kind, secret: str) -> None:
    expires_at = timezone.now() + LIFETIMES[kind]
    connection.credentials.create(digest=seals.token_digest(secret), kind=kind, expires_at=expires_at)


def find(secret: str) -> Credential | None:
    unexpired = Credential.objects.filter(digest=seals.token_digest(secret), expires_at__gt=timezone.now())
    return unexpired.select_related("connection__token__agent", "connection__person").first()


def usable(secret: str, kind: Credential.Kind) -> Credential | None:
    """Read on every request, so that a revocation holds at once."""
    credential = find(secret)
    if credential is None or credential.kind != kind:
        return None
    connection = credential.connection
    token = connection.token
    if token.revoked_at or token.suspended or not connection.is_for_this_address:
        return None
    if not access.may_connect(connection.person, token.agent):
        return None
    return credential


def caller_at_mcp(secret: str) -> Caller | None:
    """By an access token, or by an ordinary one."""
    if not secret.startswith(PREFIX):
        return authenticate(secret, "mcp")
    credential = usable(secret, Kind.ACCESS)
    if credential is None:
        return None
    token = credential.connection.token
    return Caller(token.agent, "mcp", tuple(token.channels.split(",")))


@transaction.atomic
def exchange(credential: Credential, access_token: str, refresh_token: str) -> bool:
    """Spend a code or a refresh token on new tokens. A second use means that it was copied, and ends the connection."""
    connection = Connection.objects.select_for_update().get(pk=credential.connection.pk)
    now = timezone.now()
    held = connection.credentials.all()
    if held.filter(pk=credential.pk, spent_at=None).exists():
        # All of them: a repeat within the grace has left two, and only one may go on.
        held.filter(kind=credential.kind, spent_at=None).update(spent_at=now)
    elif not held.filter(pk=credential.pk, kind=Kind.REFRESH, spent_at__gt=now - GRACE).exists():
        access.revoke_token(SYSTEM, connection.token)
        return False
    store(connection, Kind.ACCESS, access_token)
    store(connection, Kind.REFRESH, refresh_token)
    held.filter(pk__in=list(held.order_by("-pk").values_list("pk", flat=True)[MAX_CREDENTIALS:])).delete()
    return True
