"""On an `agent` channel the agent is the worker: it claims the approved version, performs it, and reports."""

from typing import Any, Literal
from uuid import UUID

from pydantic import Field

from adapters import exact
from adapters.outcome import Outcome, Report, Verdict
from approvals import timing
from approvals.actions.answers import (
    Refusal,
    agent_of,
    find,
    in_transaction,
    parsed,
    stale,
    too_late,
)
from approvals.actions.bodies import VersionNumber
from approvals.actions.revise import channel_of
from approvals.gate import gate
from approvals.permissions import Caller
from content import intake
from ledger.config import Channel
from ledger.delivery import claims, lookups, rate, results
from ledger.models import Attempt, Operation
from ledger.states import State
from ledger.transitions import Change, sending, transact

_NOT_YET = "It is approved, but may not start yet."
_VERDICTS = {
    "done": Verdict.DONE,
    "error": Verdict.DONE,
    "retry": Verdict.UNREACHABLE,
    "failed": Verdict.INVALID,
    "unknown": Verdict.UNKNOWN,
}
LONGEST_CALL = 7 * 86400


class Holder(intake.Loose):
    nonce: str = Field(
        min_length=8, max_length=255, description="Random, new for each attempt, and kept for its retries"
    )


class Heartbeat(Holder):
    timeout: float | None = Field(
        None,
        ge=1,
        le=LONGEST_CALL,
        description="Seconds that the call may run in all, unless the channel sets `retry.timeout`",
    )


class ClaimRequest(Holder):
    version: VersionNumber


class OutcomeReport(Holder):
    outcome: Literal["done", "error", "retry", "failed", "unknown"] = Field(
        description="`error`: it ran, and reported an error. `retry` and `failed` promise that nothing took effect"
    )
    result: Any = Field(None, description="With `done` or `error`: any JSON, returned in `receipt.result` from then on")
    detail: str = Field("", max_length=10_000)


def _read(caller: Caller, id: UUID | str, model: type[Holder], body: Any) -> tuple[Operation, Channel, Any, str]:
    agent_of(caller)
    operation = find(caller, id)
    channel = channel_of(operation)
    if not channel.adapter.performed_by_agent:
        raise Refusal(409, "not_yours_to_perform", "Sendoff delivers on this channel itself.", operation)
    fields = parsed(model, body)
    return operation, channel, fields, f"{caller.actor}#{exact.sha256(fields.nonce)}"


def _attempt_of(operation: Operation, holder: str) -> Attempt | None:
    return Attempt.objects.filter(operation=operation, holder=holder).first()


def _renew(
    change: Change, operation: Operation, attempt: Attempt | None, channel: Channel, timeout: float | None = None
) -> Operation:
    if attempt is None or not sending.is_in_flight(operation, attempt):
        raise Refusal(409, "claim_lost", f"This nonce holds no claim: the operation is {operation.state}.", operation)
    operation.lease_until = sending.lease_end(change, attempt, channel, timeout)
    return operation


def claim(caller: Caller, id: UUID | str, body: Any) -> Operation:
    """Exactly one nonce wins. Asking again with it is safe, so a lost reply loses nothing."""
    seen, channel, fields, holder = _read(caller, id, ClaimRequest, body)

    def apply(change: Change) -> Operation:
        change.upstreams([channel.name])
        operation = change.operation(seen.id)
        if attempt := _attempt_of(operation, holder):
            return _renew(change, operation, attempt, channel)
        change.require_current_config()
        if operation.version != fields.version:
            raise stale(operation, fields.version)
        approved = operation.state == State.APPROVED
        if approved and claims.claim(change, gate, channel, holder, caller.actor, operation.id):
            return operation
        if operation.state == State.APPROVED:
            start = operation.start_from(rate.turn(channel, change.now))
            message = " ".join(filter(None, [_NOT_YET, timing.sentence_for(operation), "Ask again."]))
            raise Refusal(409, "not_yet", message, operation, retry_after=max((start - change.now).total_seconds(), 1))
        raise too_late(operation)

    return in_transaction(apply)


def keep_claim(caller: Caller, id: UUID | str, body: Any) -> Operation:
    seen, channel, fields, holder = _read(caller, id, Heartbeat, body)

    def apply(change: Change) -> Operation:
        operation = change.operation(seen.id)
        return _renew(change, operation, _attempt_of(operation, holder), channel, fields.timeout)

    return in_transaction(apply)


def report_outcome(caller: Caller, id: UUID | str, body: Any) -> Operation:
    """Safe to repeat, and accepted late: only the first report of an attempt counts."""
    seen, _, fields, holder = _read(caller, id, OutcomeReport, body)
    if (attempt := _attempt_of(seen, holder)) is None:
        raise Refusal(409, "claim_lost", "This nonce never held a claim.", seen)
    verdict, with_error = _VERDICTS[fields.outcome], fields.outcome == "error"
    outcome = Outcome(verdict, fields.detail, "performed by the agent", value=fields.result, with_error=with_error)

    def apply(change: Change) -> Operation:
        results.record(change, gate, [(attempt, outcome)], caller.actor)
        return change.operation(seen.id)

    return transact(apply)


def take_report(channel: str, request_id: str, report: Report) -> bool:
    """Record a provider's signed word on a send. False if there was no such send."""
    return transact(lambda change: lookups.record_posted(change, gate, channel, request_id, report))
