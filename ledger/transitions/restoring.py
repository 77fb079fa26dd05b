"""What a restored backup must forget that it knew: anything may have happened after it was taken."""

from datetime import datetime

from ledger.models import Control, Operation
from ledger.states import State
from ledger.transitions import doubt
from ledger.transitions.change import Change

MAY_HAVE_LEFT = "Sendoff was restored from a backup, and may have sent this after the backup was taken."
MAY_HAVE_BEEN_RESENT = (
    "That was before the backup that Sendoff was restored from. It may have been resent since, "
    "under another request id: check at the remote before resending it."
)


def begin(change: Change, actor: str, taken_at: datetime | None) -> None:
    """Pause, and mark every new operation as possibly already sent."""
    [control] = change.hold(Control, "")
    control.paused, control.restored_at, control.backup_taken_at = True, change.now, taken_at
    change.note_system("backup.restored", actor, taken_at=taken_at)


def cast_doubt(change: Change, operation: Operation, actor: str) -> None:
    """It keeps its request id, so a look-up still finds what went out. Only a person can have it sent now."""
    operation.restored_at = change.now
    if operation.state in (State.APPROVED, State.SENDING):
        operation.retry_blocked = MAY_HAVE_LEFT
        doubt.become_unknown(change, operation, MAY_HAVE_LEFT, actor, barred=True, restored=True)
        return
    if operation.state == State.UNKNOWN:
        # Its attempts may no longer be the only ones, so neither a key nor an empty look-up makes a repeat safe.
        doubt.bar(change, operation, MAY_HAVE_LEFT, actor)
        operation.resend_asked = False
    else:
        change.note(operation, "operation.restored", actor)
    if operation.state == State.FAILED and MAY_HAVE_BEEN_RESENT not in operation.detail:
        operation.detail = f"{operation.detail} {MAY_HAVE_BEEN_RESENT}".strip()
    if operation.state in (State.UNKNOWN, State.PENDING):  # the others can have left only under another request id
        operation.look_up_at, operation.lookups = change.now, 0


def clear(change: Change, actor: str) -> None:
    """Operations that have the mark keep it."""
    [control] = change.hold(Control, "")
    if control.restored_at is not None:
        control.restored_at = None
        change.note_system("restore.cleared", actor)
