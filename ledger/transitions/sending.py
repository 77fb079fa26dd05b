"""Starting an attempt, and writing down how it ended."""

from datetime import datetime, timedelta

from adapters import exact
from adapters.outcome import Outcome
from content.masking import excerpt
from ledger import seals
from ledger.config import Channel, config
from ledger.models import Attempt, Operation
from ledger.seals import keyed_hash
from ledger.states import State
from ledger.transitions import doubt
from ledger.transitions.change import Change

# A call that respects its time-out still needs a moment to report back.
GRACE = 2.0


def key_scope(channel: Channel) -> tuple[str, float]:
    dedupe = channel.adapter.dedupe()
    if dedupe is None:
        return "", 0
    return keyed_hash("dedupe", dedupe.scope), dedupe.retention


def lease_end(change: Change, attempt: Attempt, channel: Channel, timeout: float | None = None) -> datetime:
    """A lease is never renewed past the time-out, so a call that hangs becomes unknown like a dead worker's.

    `timeout` is the performer's own, and replaces only the channel's default.
    """
    if timeout is None or channel.config.retry.states("timeout"):
        timeout = channel.config.retry.timeout
    return min(change.later(config().lease), attempt.started_at + timedelta(seconds=timeout + GRACE))


def begin(change: Change, operation: Operation, channel: Channel, holder: str, actor: str) -> Attempt:
    operation.attempts += 1
    operation.deadline_at = operation.deadline_at or change.later(channel.config.retry.deadline)
    scope, retention = key_scope(channel)
    attempt = Attempt(
        operation_id=operation.id,
        number=operation.attempts,
        version=operation.version,
        route=channel.name,
        request_id=operation.request_id,
        holder=holder,
        started_at=change.now,
        key_scope=scope,
        key_retention=retention,
    )
    change.add(attempt)
    change.move(operation, State.SENDING, "attempt.started", actor, **seals.of_attempt(attempt))
    operation.holds_slot = True
    operation.lease_until = lease_end(change, attempt, channel)
    return attempt


def is_in_flight(operation: Operation, attempt: Attempt) -> bool:
    return operation.state == State.SENDING and operation.attempts == attempt.number


def end(change: Change, attempt: Attempt, outcome: Outcome) -> dict[str, object]:
    """Write the attempt's result. Returns the facts that its event must carry."""
    attempt.ended_at, attempt.verdict = change.now, outcome.verdict.value
    attempt.stage, attempt.remote_id = excerpt(outcome.stage, 200), excerpt(outcome.remote_id, 500)
    attempt.detail, attempt.reply = excerpt(outcome.detail, 1000), excerpt(outcome.reply)
    return {"attempt": attempt.number, "verdict": attempt.verdict, "result": result_digest(attempt)}


def result_digest(attempt: Attempt) -> str:
    return exact.sha256(exact.canonical([attempt.stage, attempt.remote_id, attempt.detail, attempt.reply]))


def wait_to_retry(change: Change, operation: Operation, wait: float, actor: str, **facts: object) -> None:
    change.move(operation, State.APPROVED, "attempt.failed", actor, **facts)
    operation.retrying = True
    operation.next_attempt_at = change.later(wait)


def divert(change: Change, operation: Operation, fallback: str, actor: str, **facts: object) -> None:
    operation.route = fallback
    doubt.grant_fresh_limits(operation)
    if operation.state != State.APPROVED:
        change.move(operation, State.APPROVED, "operation.diverted", actor, route=fallback, **facts)
    else:
        change.note(operation, "operation.diverted", actor, route=fallback, **facts)
    operation.holds_slot = operation.retrying = False
    operation.next_attempt_at = operation.start_from(change.now)
    change.moved = True
