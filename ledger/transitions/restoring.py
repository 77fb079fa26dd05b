"""What a restored backup must forget that it knew: anything may have happened after it was taken."""

from ledger.models import Control, Operation
from ledger.states import State
from ledger.transitions import doubt
from ledger.transitions.change import Change

MAY_HAVE_LEFT = "Sendoff was restored from a backup, and may have sent this after the backup was taken."
MAY_HAVE_BEEN_RESENT = (
    "That was before the backup that Sendoff was restored from. It may have been resent since, "
    "under another request id: check at the remote before resending it."
)
AT_RISK = (State.APPROVED, State.SENDING, State.UNKNOWN, State.FAILED)


def begin(change: Change, actor: str, **facts: object) -> None:
    """Pause, and mark every open and new operation as possibly already sent."""
    [control] = change.hold(Control, "")
    control.paused, control.restored_at = True, change.now
    change.note_system("backup.restored", actor, **facts)


def cast_doubt(change: Change, operation: Operation, actor: str) -> None:
    """It keeps its request id, so a look-up still finds what went out. Only an admin can have it sent again."""
    if operation.state == State.FAILED:
        if MAY_HAVE_BEEN_RESENT not in operation.detail:
            operation.detail = f"{operation.detail} {MAY_HAVE_BEEN_RESENT}".strip()
            change.note(operation, "operation.restored", actor)
    elif operation.state == State.UNKNOWN:
        # Its attempts may no longer be the only ones, so neither a key nor an empty look-up makes a repeat safe.
        doubt.bar(change, operation, MAY_HAVE_LEFT, actor)
        operation.resend_asked, operation.lookups, operation.due_at = False, 0, change.now
    else:
        operation.barred = MAY_HAVE_LEFT
        doubt.become_unknown(change, operation, MAY_HAVE_LEFT, actor, barred=True, restored=True)


def clear(change: Change, actor: str) -> None:
    [control] = change.hold(Control, "")
    if control.restored_at is not None:
        control.restored_at = None
        change.note_system("restore.cleared", actor)
