"""What follows from the way an attempt ended. A result belongs to its attempt."""

from collections.abc import Sequence
from typing import Any

from adapters import exact
from adapters.masking import excerpt
from adapters.outcome import Outcome, Report, Verdict
from ledger.calls import breaker, retry
from ledger.config import Channel, config
from ledger.delivery import claims, repeats
from ledger.gate import Gate
from ledger.models import Attempt, Operation
from ledger.states import State
from ledger.transitions import Change, doubt, sending

ARRIVED_AFTER_ALL = "Version {} was delivered after all. Sending a later version as well may be a duplicate."


def record(change: Change, gate: Gate, results: Sequence[tuple[Attempt, Outcome]], actor: str) -> None:
    """Safe to call again with the same results, as after a commit whose answer was lost."""
    if not results:
        return
    change.upstreams(attempt.route for attempt, _ in results)
    operations = change.operations(attempt.operation_id for attempt, _ in results)
    stored = {row.id: row for row in change.hold(Attempt, "WHERE t.id IN %s", [attempt.id for attempt, _ in results])}
    for made, outcome in results:
        if (attempt := stored.get(made.id)) and attempt.ended_at is None:
            _record(change, gate, operations[attempt.operation_id], attempt, outcome, actor)


def _record(change: Change, gate: Gate, operation: Operation, attempt: Attempt, outcome: Outcome, actor: str) -> None:
    facts = sending.end(change, attempt, outcome)
    channel, in_flight = config().routes.get(attempt.route), sending.is_in_flight(operation, attempt)
    if in_flight:
        operation.verdict = attempt.verdict
    if outcome.verdict == Verdict.DONE:
        receipt = {"remote_id": attempt.remote_id, "reply": attempt.reply}
        if outcome.value is not None:
            receipt["result"] = exact.canonical(outcome.value)  # as text, because a JSON column rounds numbers
        _succeed(change, gate, operation, attempt, receipt, actor, facts)
        _end_call(change, operation, attempt.route, Verdict.DONE)
    elif not in_flight:
        change.note(operation, "attempt.ended_late", actor, **facts)
    elif outcome.verdict == Verdict.UNKNOWN or channel is None:
        lose_track(change, operation, attempt.detail, actor, **facts)
    else:
        _not_sent(change, gate, operation, channel, attempt, outcome, actor, facts)


def lose_track(change: Change, operation: Operation, detail: str, actor: str, **facts: Any) -> None:
    """The attempt in flight may or may not have arrived."""
    channel = config().routes.get(operation.route)
    replays_only = channel and not channel.adapter.lookup()
    wait = retry.backoff(channel.config.retry.backoff, operation.attempts_used) if channel and replays_only else 0
    operation.verdict = Verdict.UNKNOWN.value
    _end_call(change, operation, operation.route, Verdict.UNKNOWN)
    doubt.become_unknown(change, operation, detail, actor, wait=wait, **facts)


def _not_sent(
    change: Change,
    gate: Gate,
    operation: Operation,
    channel: Channel,
    attempt: Attempt,
    outcome: Outcome,
    actor: str,
    facts: dict[str, Any],
) -> None:
    policy, used = channel.config.retry, operation.attempts_used
    breaker.hold(change, change.upstreams([channel.name])[channel.name], retry.channel_hold(policy, used, outcome))
    if not operation.in_doubt:
        operation.detail = attempt.detail
    limit = ""
    if outcome.verdict.retryable:
        wait = retry.wait_after(policy, used, outcome)
        limit = operation.barred or retry.exhausted(policy, used, wait, repeats.time_left(change, operation)) or ""
        if not limit:
            sending.wait_to_retry(change, operation, wait, actor, **facts)
            return
    _end_call(change, operation, channel.name, outcome.verdict)
    if outcome.verdict.retryable and (fallback := claims.fallback_for(gate, operation, channel)):
        sending.divert(change, operation, fallback, actor, **facts)
    else:
        doubt.fail(change, operation, f"{attempt.detail} {limit}".strip(), actor, **facts)


def _end_call(change: Change, operation: Operation, route: str, verdict: Verdict) -> None:
    if channel := config().routes.get(route):
        counted = (operation.doubt_at or 0) > operation.attempts_before  # a safe repeat is the same logical call
        upstream = change.upstreams([route])[route]
        breaker.leave(change, upstream, channel.config.breaker, str(operation.id), verdict, counted=counted)


def _succeed(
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
            operation.receipt = operation.receipt | {key: value for key, value in receipt.items() if value}
    else:
        doubt.confirm(
            change, operation, receipt | {"request_id": attempt.request_id}, actor, route=attempt.route, **facts
        )


def late_arrivals(operation: Operation) -> list[str]:
    """The warnings that an earlier version was delivered after it had been replaced."""
    words = ARRIVED_AFTER_ALL.partition("{}")[2]
    return [warning for warning in operation.warnings if warning.endswith(words)]


def hold_newer_version(
    change: Change, gate: Gate, operation: Operation, delivered: int, actor: str, **facts: Any
) -> None:
    change.note(operation, "attempt.arrived_late", actor, **facts)
    warning = ARRIVED_AFTER_ALL.format(delivered)
    if warning in operation.warnings:
        return
    operation.warnings = [*operation.warnings, warning]
    if operation.state in (State.PENDING, State.APPROVED, State.FAILED):
        gate.reopen(change, operation, warning)
    elif operation.state in (State.SENDING, State.UNKNOWN):
        doubt.bar(change, operation, warning, actor)
    elif operation.final:
        operation.detail, operation.trouble_since = warning, change.now
        change.note(operation, "operation.troubled", actor)


def record_report(change: Change, gate: Gate, route: str, request_id: str, report: Report) -> bool:
    """A provider's later word on a send. False if no attempt had that request id."""
    attempt = Attempt.objects.filter(request_id=request_id, route=route).order_by("number").last()
    if attempt is None:
        return False
    operation, actor = change.operations([attempt.operation_id])[attempt.operation_id], f"provider:{route}"
    status, before = excerpt(report.status, 100), operation.receipt or {}
    if operation.state != State.SENT or attempt.version != operation.version:
        receipt = {"remote_id": excerpt(report.remote_id, 500)}
        _succeed(change, gate, operation, attempt, receipt, actor, {"shown_by": "report"})
    # Reports come out of order and more than once; a failure is never overwritten.
    if operation.receipt and attempt.version == operation.version and not before.get("failed"):
        if before.get("status") != status:
            operation.receipt = operation.receipt | {"status": status} | ({"failed": True} if report.failed else {})
            change.note(operation, "operation.troubled" if report.failed else "delivery.reported", actor, status=status)
        if report.failed:
            operation.detail = excerpt(report.detail or f"The provider reports it as {status}.", 1000)
            operation.trouble_since = change.now
    return True
