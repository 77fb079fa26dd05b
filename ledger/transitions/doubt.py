"""Into and out of `unknown`. Doubt sticks until delivery is shown or an admin says that there was none."""

from typing import Any, Literal

from ledger.config import config
from ledger.models import Operation
from ledger.models.operations import new_id
from ledger.reasons import Code, Reason, reason
from ledger.states import State
from ledger.transitions.change import Change

FIRST_FOLLOW_UP = 1.0


def become_unknown(change: Change, operation: Operation, actor: str, *, wait: float = 0, **facts: Any) -> None:
    """After `wait` the worker looks it up, or repeats it if that is safe."""
    operation.doubt_at = operation.attempts
    operation.needs_idempotency_key = False
    operation.lookups = 0
    change.move(operation, State.UNKNOWN, "operation.unknown", actor, **facts)
    operation.look_up_at = change.later(wait)


def block_retries(change: Change, operation: Operation, why: Reason, actor: str) -> None:
    """Forbid further automatic attempts of something that is in flight or in doubt."""
    if operation.final or operation.retry_blocked == why:
        return
    operation.retry_blocked = why
    if operation.state == State.APPROVED:
        become_unknown(change, operation, actor, barred=True)
    else:
        change.note(operation, "operation.barred", actor)


def fail(change: Change, operation: Operation, why: Reason, actor: str, **facts: Any) -> None:
    """No further attempt is allowed. It has failed only if no earlier one may have arrived."""
    if operation.in_doubt:
        operation.retry_blocked = why
        become_unknown(change, operation, actor, barred=True, **facts)
    else:
        operation.set_cause(why)
        change.move(operation, State.FAILED, "operation.failed", actor, **facts)


def confirm(change: Change, operation: Operation, receipt: dict[str, Any], actor: str, **facts: Any) -> None:
    """The current version arrived, whatever was decided meanwhile."""
    operation.route = facts.pop("route", operation.route)
    usual = {"request_id": operation.request_id, "channel": operation.route, "remote_id": "", "reply": ""}
    operation.receipt = usual | receipt
    operation.doubt_at = operation.retry_blocked = None
    operation.set_cause(None)
    change.move(operation, State.SENT, "operation.sent", actor, **facts)
    follow_up(change, operation)


def follow_up(change: Change, operation: Operation) -> None:
    """Where its provider may still fail it, have the worker ask."""
    channel = config().routes.get(operation.route)
    if channel and channel.adapter.follows_up and operation.receipt and operation.receipt["remote_id"]:
        operation.look_up_at = change.later(FIRST_FOLLOW_UP)
        operation.lookups = 0


def ask_for_attention(change: Change, operation: Operation, actor: str, **facts: Any) -> None:
    """News about a final operation, which its channel's owner should see."""
    operation.needs_attention_since = change.now
    change.note(operation, "operation.troubled", actor, **facts)


def fail_after_sending(change: Change, operation: Operation, status: str, detail: str, actor: str) -> None:
    """It stays `sent`, so that nothing resends it by mistake."""
    operation.receipt = (operation.receipt or {}) | {"status": status, "failed": True}
    operation.set_cause(detail=detail)
    operation.look_up_at = None
    ask_for_attention(change, operation, actor, status=status)
    change.moved = True


def repeat(change: Change, operation: Operation, actor: str, *, because: Literal["key", "absent"]) -> None:
    """Try again under the same request id and the same limits, because that is safe."""
    operation.needs_idempotency_key = because == "key"
    change.move(operation, State.APPROVED, "operation.repeating", actor, because=because)
    channel = config().channels.get(operation.route)
    if channel and channel.rate:  # its deadline runs, so it must not wait behind the whole queue
        operation.retrying = True


def resend(change: Change, operation: Operation, actor: str, **facts: Any) -> None:
    """An admin's order."""
    if operation.state == State.FAILED:
        operation.request_id = str(new_id())
        operation.route = operation.channel
    grant_fresh_limits(operation)
    start_grace(change, operation)
    change.move(operation, State.APPROVED, "operation.resent", actor, **facts)


def rule_out(change: Change, operation: Operation, actor: str, **facts: Any) -> None:
    """An admin found that it did not arrive."""
    operation.doubt_at = None
    operation.verdict = ""
    fail(change, operation, reason(Code.RULED_OUT), actor, **facts)


def lift(operation: Operation) -> None:
    """Every attempt has turned out to have had no effect."""
    operation.doubt_at = operation.finding = None
    operation.needs_idempotency_key = False


def abandon(change: Change, operation: Operation, actor: str, **facts: Any) -> None:
    change.move(operation, State.ABANDONED, "operation.abandoned", actor, **facts)


def start_grace(change: Change, operation: Operation) -> None:
    """A person has just released it. If its time has passed, they know that it goes now."""
    channel = config().routes.get(operation.channel)
    if operation.send_at and channel:
        operation.late_at = operation.start_from(change.now) + channel.grace


def grant_fresh_limits(operation: Operation) -> None:
    operation.attempts_before = operation.attempts
    operation.attempts_waived = 0
    operation.deadline_at = operation.retry_blocked = operation.finding = None
    operation.needs_idempotency_key = False
