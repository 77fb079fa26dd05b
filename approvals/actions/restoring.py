"""After a restore. `actor` has been authorised by the interface: an admin's page, or the command line."""

from datetime import datetime

from django.contrib.sessions.models import Session
from django.db import transaction

from approvals.actions.answers import Refusal
from approvals.actions.controls import note
from approvals.models import PersonalToken
from ledger.models import AgentToken, Operation
from ledger.states import OPEN
from ledger.transitions import Change, restoring, transact

# To be shown wherever an admin reconfirms.
WHAT_CAME_BACK = (
    "Access is as it was when the backup was taken. People and agents who were deactivated since are active again, "
    "and revoked tokens, old roles, groups and passwords are back. Check the people, "
    "and reconfirm only the tokens that should still work."
)
AT_ONCE = 500

AnyToken = AgentToken | PersonalToken


@transaction.atomic
def distrust(actor: str, taken_at: datetime) -> None:
    """Make a database that has just been restored safe to start."""
    ids = list(Operation.objects.filter(state__in=OPEN).values_list("id", flat=True))
    for start in range(0, len(ids), AT_ONCE):

        def apply(change: Change, start: int = start) -> None:
            for operation in change.operations(ids[start : start + AT_ONCE]).values():
                restoring.cast_doubt(change, operation, actor)

        transact(apply)
    for model in (AgentToken, PersonalToken):
        model.objects.filter(revoked_at=None).update(suspended=True)
    Session.objects.all().delete()
    transact(lambda change: restoring.begin(change, actor, taken_at))


def suspended_tokens() -> list[AnyToken]:
    waiting = {"suspended": True, "revoked_at": None}
    return [
        *AgentToken.objects.filter(**waiting).select_related("agent").order_by("agent__name", "id"),
        *PersonalToken.objects.filter(**waiting).select_related("person").order_by("person__email", "id"),
    ]


def holder_of(token: AnyToken) -> str:
    holder = token.agent if isinstance(token, AgentToken) else token.person
    return holder.actor


@transaction.atomic
def reconfirm(actor: str, token: AnyToken) -> None:
    """Let a restored token work again. `access.revoke_token` is the other answer."""
    if type(token).objects.filter(pk=token.pk, suspended=True, revoked_at=None).update(suspended=False):
        note(actor, "token.reconfirmed", holder=holder_of(token), token=token.hint)


def clear(actor: str) -> None:
    """Stop marking new operations as possibly already sent. It does not resume sending."""
    # An agent that comes back may propose again what it proposed after the backup, and that needs the mark.
    if count := len(suspended_tokens()):
        waiting = f"{count} restored tokens are" if count > 1 else "1 restored token is"
        raise Refusal(409, "tokens_suspended", f"{waiting} still suspended. Reconfirm or revoke each one first.")
    transact(lambda change: restoring.clear(change, actor))
