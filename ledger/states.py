"""The states of an operation and the moves between them."""

from django.db import models


class State(models.TextChoices):
    PENDING = "pending"
    CHANGES_REQUESTED = "changes_requested"
    APPROVED = "approved"
    SENDING = "sending"
    SENT = "sent"
    FAILED = "failed"
    UNKNOWN = "unknown"
    REJECTED = "rejected"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    ABANDONED = "abandoned"
    ANSWERED = "answered"  # only a question


RAN_WITH_ERROR = "ran_with_error"  # as a receipt's `status`

FINAL = frozenset({State.SENT, State.REJECTED, State.CANCELLED, State.EXPIRED, State.ABANDONED, State.ANSWERED})
OPEN = frozenset(State) - FINAL
# Nothing is in flight, so the operation can still be changed or withdrawn, unless it is in doubt.
CHANGEABLE = frozenset({State.PENDING, State.CHANGES_REQUESTED, State.APPROVED, State.FAILED})
# Only a restore has an operation looked up that is not unknown.
LOOKED_UP = frozenset({State.UNKNOWN, State.PENDING, State.CHANGES_REQUESTED, State.FAILED})

_CHANGED_OR_WITHDRAWN = {State.PENDING, State.CANCELLED, State.EXPIRED}
_MOVES: dict[str, set[State]] = {
    State.PENDING: _CHANGED_OR_WITHDRAWN | {State.APPROVED, State.REJECTED, State.CHANGES_REQUESTED, State.ANSWERED},
    State.CHANGES_REQUESTED: _CHANGED_OR_WITHDRAWN,
    State.APPROVED: _CHANGED_OR_WITHDRAWN | {State.SENDING, State.FAILED, State.UNKNOWN},
    State.SENDING: {State.APPROVED, State.FAILED, State.UNKNOWN},
    State.UNKNOWN: {State.APPROVED, State.FAILED, State.ABANDONED},
    State.FAILED: _CHANGED_OR_WITHDRAWN | {State.APPROVED},
}


def may_move(source: str, target: str) -> bool:
    """A late success makes any state `sent`."""
    return target in _MOVES.get(source, ()) or (target == State.SENT and source != State.SENT)
