"""Into and out of `unknown`. Doubt sticks until delivery is shown or an admin says that there was none."""

from typing import Any

from ledger.config import config
from ledger.models import Operation
from ledger.models.operations import new_id
from ledger.states import State
from ledger.transitions.change import Change

FIRST_FOLLOW_UP = 1.0


def become_unknown(
    change: Change, operation: Operation, detail: str, actor: str, *, wait: float = 0, **facts: Any
) -> None:
    """After `wait` the worker looks it up, or repeats it if that is safe."""
    operation.doubt_at, operation.detail = operation.attempts, detail
    operation.needs_idempotency_key, operation.lookups = False, 0
    change.move(operation, State.UNKNOWN, "operation.unknown", actor, **facts)
    operation.look_up_at = change.later(wait)


def bar(change: Change, operation: Operation, reason: str, actor: str) -> None:
    """Forbid further automatic attempts of something that is in flight or in doubt."""
    if operation.final or operation.retry_blocked == reason:
        return
    operation.retry_blocked = reason
    if operation.state == State.APPROVED:
        become_unknown(change, operation, operation.detail, actor, barred=True)
    else:
        change.note(operation, "operation.barred", actor)


def fail(change: Change, operation: Operation, detail: str, actor: str, **facts: Any) -> None:
    """No further attempt is allowed. It has failed only if no earlier one may have arrived."""
    if operation.in_doubt:
        operation.retry_blocked = detail
        become_unknown(change, operation, operation.detail, actor, barred=True, **facts)
    else:
        operation.detail = detail
        change.move(operation, State.FAILED, "operation.failed", actor, **facts)


def confirm(change: Change, operation: Operation, receipt: dict[str, Any], actor: str, **facts: Any) -> None:
    """The current version arrived, whatever was decided meanwhile."""
    route = facts.pop("route", operation.route)
    operation.receipt = {"request_id": operation.request_id, "channel": route, "remote_id": "", "reply": ""} | receipt
    operation.route, operation.doubt_at, operation.detail, operation.retry_blocked = route, None, "", ""
    change.move(operation, State.SENT, "operation.sent", actor, **facts)
    follow_up(change, operation)


def follow_up(change: Change, operation: Operation) -> None:
    """Where its provider may still fail it, have the worker ask."""
    channel = config().routes.get(operation.route)
    if channel and channel.adapter.follows_up and operation.receipt and operation.receipt["remote_id"]:
        operation.look_up_at, operation.lookups = change.later(FIRST_FOLLOW_UP), 0


def fail_after_sending(change: Change, operation: Operation, status: str, detail: str, actor: str) -> None:
    """It stays `sent`, so that nothing resends it by mistake."""
    operation.receipt = (operation.receipt or {}) | {"status": status, "failed": True}
    operation.detail, operation.needs_attention_since, operation.look_up_at = detail, change.now, None
    change.note(operation, "operation.troubled", actor, status=status)
    change.moved = True


def repeat(change: Change, operation: Operation, actor: str, *, needs_idempotency_key: bool) -> None:
    """Try again under the same request id and the same limits, because that is safe."""
    operation.needs_idempotency_key = needs_idempotency_key
    change.move(
        operation, State.APPROVED, "operation.repeating", actor, because="key" if needs_idempotency_key else "absent"
    )
    operation.due_at = change.now


def resend(change: Change, operation: Operation, actor: str, **facts: Any) -> None:
    """An admin's order."""
    if operation.state == State.FAILED:
        operation.request_id, operation.route = str(new_id()), operation.channel
    grant_fresh_limits(operation)
    change.move(operation, State.APPROVED, "operation.resent", actor, **facts)
    operation.due_at = change.now


def rule_out(change: Change, operation: Operation, actor: str, **facts: Any) -> None:
    """An admin found that it did not arrive."""
    operation.doubt_at, operation.verdict = None, ""
    fail(change, operation, "An admin checked and found that it was not delivered.", actor, **facts)


def lift(operation: Operation) -> None:
    """Every attempt has turned out to have had no effect."""
    operation.doubt_at, operation.needs_idempotency_key, operation.finding = None, False, ""


def abandon(change: Change, operation: Operation, actor: str, **facts: Any) -> None:
    change.move(operation, State.ABANDONED, "operation.abandoned", actor, **facts)


def grant_fresh_limits(operation: Operation) -> None:
    operation.attempts_before, operation.attempts_waived, operation.deadline_at = operation.attempts, 0, None
    operation.retry_blocked, operation.needs_idempotency_key, operation.finding = "", False, ""
