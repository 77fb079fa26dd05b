"""What a restored backup must forget that it knew: anything may have happened after it was taken."""

from datetime import datetime

from ledger.models import Operation
from ledger.reasons import Code, reason
from ledger.states import State
from ledger.transitions import doubt
from ledger.transitions.change import Change


def begin(change: Change, actor: str, taken_at: datetime) -> None:
    """Pause, and mark every new operation as possibly already sent."""
    control = change.lock_control()
    control.paused = True
    control.restored_at = change.now
    control.backup_taken_at = taken_at
    change.note_system("backup.restored", actor, taken_at=taken_at)


def cast_doubt(change: Change, operation: Operation, actor: str) -> None:
    """It keeps its request id, so a look-up still finds what went out. Only a person can have it sent now."""
    operation.restored_at = change.now
    if operation.state in (State.APPROVED, State.SENDING):
        operation.retry_blocked = reason(Code.RESTORED)
        operation.set_cause(reason(Code.RESTORED))
        doubt.become_unknown(change, operation, actor, barred=True, restored=True)
        return
    if operation.state == State.UNKNOWN:
        # Its attempts may no longer be the only ones, so neither a key nor an empty look-up makes a repeat safe.
        doubt.block_retries(change, operation, reason(Code.RESTORED), actor)
        operation.resend_asked = False
    else:
        change.note(operation, "operation.restored", actor)
    if operation.state in (State.UNKNOWN, State.PENDING):  # the others can have left only under another request id
        operation.look_up_at, operation.lookups = change.now, 0


def clear(change: Change, actor: str) -> None:
    """Operations that have the mark keep it."""
    control = change.lock_control()
    if control.restored_at is not None:
        control.restored_at = None
        change.note_system("restore.cleared", actor)
