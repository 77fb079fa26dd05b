"""What follows from the way an attempt ended. A result belongs to its attempt."""

from collections.abc import Sequence
from typing import Any

from adapters import exact
from adapters.outcome import Outcome, Verdict
from ledger.calls import retry
from ledger.config import Channel, config
from ledger.delivery import refusals, repeats
from ledger.gate import Gate
from ledger.models import Attempt, Operation
from ledger.reasons import Code, describe, reason
from ledger.states import State
from ledger.transitions import Change, doubt, sending


def record(change: Change, gate: Gate, results: Sequence[tuple[Attempt, Outcome]], actor: str) -> None:
    """Safe to call again with the same results, as after a commit whose answer was lost."""
    if not results:
        return
    change.upstreams(attempt.route for attempt, _ in results)
    operations = change.operations(attempt.operation_id for attempt, _ in results)
    stored = {row.id: row for row in change.track(Attempt.objects.load(id=[made.id for made, _ in results], lock=True))}
    for made, outcome in results:
        attempt = stored.get(made.id)
        if attempt and attempt.ended_at is None:
            _record(change, gate, operations[attempt.operation_id], attempt, outcome, actor)


def _record(change: Change, gate: Gate, operation: Operation, attempt: Attempt, outcome: Outcome, actor: str) -> None:
    facts = sending.end(change, attempt, outcome)
    channel = config().routes.get(attempt.route)
    in_flight = sending.is_in_flight(operation, attempt)
    if in_flight:
        operation.verdict = attempt.verdict
    if outcome.verdict == Verdict.DONE:
        receipt = {"remote_id": attempt.remote_id, "reply": attempt.reply}
        if outcome.value is not None:
            receipt["result"] = exact.dumps(outcome.value).decode()  # as text, because a JSON column rounds numbers
        succeed(change, gate, operation, attempt, receipt, actor, facts)
        refusals.end_call(change, operation, attempt.route, Verdict.DONE)
    elif in_flight and (outcome.verdict == Verdict.UNKNOWN or channel is None):
        operation.set_cause(detail=attempt.detail)
        lose_track(change, operation, actor, **facts)
    elif in_flight and channel:
        refusals.record(change, gate, operation, channel, attempt, outcome, actor, facts)
    elif channel and _ends_doubt(change, operation, attempt):
        _record_late_refusal(change, gate, operation, channel, attempt, outcome, actor, facts)
    else:
        change.note(operation, "attempt.ended_late", actor, **facts)


def _ends_doubt(change: Change, operation: Operation, attempt: Attempt) -> bool:
    """Whether this result, which came after its lease, leaves no earlier attempt that may have taken effect."""
    if attempt.doubtful or attempt.request_id != operation.request_id or repeats.attempts_may_be_missing(operation):
        return False
    change.flush()
    return all(sending.is_in_flight(operation, other) for other in operation.doubtful_attempts())


def _record_late_refusal(
    change: Change,
    gate: Gate,
    operation: Operation,
    channel: Channel,
    attempt: Attempt,
    outcome: Outcome,
    actor: str,
    facts: dict[str, Any],
) -> None:
    """A known result wins over the doubt that its silence caused, and over what an admin guessed meanwhile."""
    if operation.state == State.UNKNOWN:
        doubt.lift(operation)
        operation.verdict = attempt.verdict
        refusals.record(change, gate, operation, channel, attempt, outcome, actor, facts)
        return
    change.note(operation, "attempt.ended_late", actor, **facts)
    if operation.state in (State.APPROVED, State.SENDING):
        doubt.lift(operation)
    elif operation.state == State.ABANDONED:
        operation.set_cause(reason(Code.REFUSED_AFTER_ALL, said=attempt.detail))
        doubt.ask_for_attention(change, operation, actor)
    elif operation.state == State.SENT and _only_an_admin_said_so(operation):
        doubt.fail_after_sending(change, operation, "refused", attempt.detail, actor)


def _only_an_admin_said_so(operation: Operation) -> bool:
    confirmation = operation.events.filter(kind="operation.sent").order_by("seq").last()
    if confirmation is None or confirmation.facts.get("shown_by") != "admin":
        return False
    return not operation.attempt_set.filter(verdict=Verdict.DONE).exists()


def lose_track(change: Change, operation: Operation, actor: str, **facts: Any) -> None:
    """The attempt in flight may or may not have arrived."""
    channel = config().routes.get(operation.route)
    wait = 0.0
    if channel and not channel.adapter.lookup():  # all that may follow is a repeat under its key
        wait = retry.short_backoff(channel.config, operation.attempts_used)
    operation.verdict = Verdict.UNKNOWN.value
    refusals.end_call(
        change, operation, operation.route, Verdict.UNKNOWN, operation.detail or describe(operation.cause)
    )
    doubt.become_unknown(change, operation, actor, wait=wait, **facts)


def succeed(
    change: Change,
    gate: Gate,
    operation: Operation,
    attempt: Attempt,
    receipt: dict[str, Any],
    actor: str,
    facts: dict[str, Any],
) -> None:
    if attempt.version != operation.version:
        hold_newer_version(change, gate, operation, attempt.version, actor, **facts)
    elif operation.state == State.SENT:
        change.note(operation, "attempt.ended_late", actor, **facts)
        if operation.receipt and not operation.receipt.get("result"):
            had_remote_id = bool(operation.receipt["remote_id"])
            operation.receipt = operation.receipt | {key: value for key, value in receipt.items() if value}
            if not had_remote_id and not operation.failed_after_sending:
                doubt.follow_up(change, operation)
    else:
        doubt.confirm(
            change, operation, receipt | {"request_id": attempt.request_id}, actor, route=attempt.route, **facts
        )


def hold_newer_version(
    change: Change, gate: Gate, operation: Operation, delivered: int, actor: str, **facts: Any
) -> None:
    change.note(operation, "attempt.arrived_late", actor, **facts)
    known = operation.delivered_versions or []
    if delivered in known:
        return
    operation.delivered_versions = [*known, delivered]
    why = reason(Code.ARRIVED_LATE, version=delivered)
    if operation.state in (State.PENDING, State.APPROVED, State.FAILED):
        gate.reopen(change, operation, why)
    elif operation.state in (State.SENDING, State.UNKNOWN):
        doubt.block_retries(change, operation, why, actor)
    elif operation.final:
        operation.set_cause(why)
        doubt.ask_for_attention(change, operation, actor)
