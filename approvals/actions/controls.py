"""An admin's switches, and the steps after a restore. `actor` has been authorised by the interface."""

from datetime import datetime

from django.contrib.sessions.models import Session
from django.db import transaction

from approvals.actions.answers import Refusal
from approvals.models import PersonalToken
from ledger.calls import health
from ledger.models import AgentToken, Operation
from ledger.states import OPEN
from ledger.transitions import Change, restoring, transact

WAITS_ENDED = "waits.ended"  # tells workflows and the judge to stop waiting for that upstream
# To be shown wherever an admin reconfirms.
WHAT_CAME_BACK = (
    "Access is as it was when the backup was taken. People and agents who were deactivated since are active again, "
    "and revoked tokens, old roles, groups and passwords are back. Check the people, "
    "and reconfirm only the tokens that should still work."
)
AT_ONCE = 500

AnyToken = AgentToken | PersonalToken


def set_paused(actor: str, channel: str | None, paused: bool) -> None:
    """Pause or resume one channel or, with None, everything. Sends in flight finish; look-ups go on."""

    def apply(change: Change) -> None:
        switch = change.upstream(channel) if channel else change.lock_control()
        if switch.paused != paused:
            switch.paused, change.moved = paused, True
            change.note_system("delivery.paused" if paused else "delivery.resumed", actor, channel=channel)

    transact(apply)


def reset_breaker(actor: str, name: str) -> None:
    """Close a breaker and end every wait for its remote, once that is known to be back."""

    def apply(change: Change) -> None:
        upstream = change.upstream(name)
        health.lift(change, upstream)
        health.close(change, upstream, actor)
        for operation in change.lock(Operation.objects.filter(route=name, next_attempt_at__gt=change.now)):
            operation.next_attempt_at = operation.start_from(change.now)
        change.note_system(WAITS_ENDED, actor, upstream=name)
        change.moved = True

    transact(apply)


def note(actor: str, kind: str, **facts: object) -> None:
    """Put something on the audit trail that concerns no single operation."""
    transact(lambda change: change.note_system(kind, actor, **facts))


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
