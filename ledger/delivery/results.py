"""What follows from the way an attempt ended. A result belongs to its attempt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from adapters import exact
from adapters.outcome import Outcome, Verdict
from ledger.calls import budget, health, retry
from ledger.config import Channel, config
from ledger.delivery import claims, rate
from ledger.delivery.claims import Gate
from ledger.models import Attempt, Operation, Upstream
from ledger.reasons import Code, describe, reason
from ledger.states import RAN_WITH_ERROR, State
from ledger.transitions import Change, doubt, sending


def record(change: Change, gate: Gate, results: Sequence[tuple[Attempt, Outcome]], actor: str) -> None:
    """Safe to call again with the same results, as after a commit whose answer was lost."""
    change.upstreams(attempt.route for attempt, _ in results)
    operations = change.operations(attempt.operation_id for attempt, _ in results)
    stored = {row.id: row for row in change.track(Attempt.objects.load(id=[made.id for made, _ in results], lock=True))}
    rate.count_from_end(change, [attempt for attempt in stored.values() if attempt.ended_at is None])
    for made, outcome in results:
        attempt = stored.get(made.id)
        if attempt and attempt.ended_at is None:
            facts = sending.end(change, attempt, outcome)
            _Result(change, gate, operations[attempt.operation_id], attempt, outcome, actor, facts).record()


@dataclass(frozen=True)
class _Result:
    change: Change
    gate: Gate
    operation: Operation
    attempt: Attempt
    outcome: Outcome
    actor: str
    facts: dict[str, Any]  # which exactly one event must carry

    def record(self) -> None:
        change, operation, attempt = self.change, self.operation, self.attempt
        channel = config().routes.get(attempt.route)
        in_flight = sending.is_in_flight(operation, attempt)
        if in_flight:
            operation.verdict = attempt.verdict
        if attempt.verdict == Verdict.DONE:
            self._record_performed()
        elif in_flight and channel and not attempt.doubtful:
            self._record_refusal(channel)
        elif in_flight:
            operation.set_cause(detail=attempt.detail)
            lose_track(change, operation, self.actor, **self.facts)
        elif channel and self._ends_doubt():
            self._record_late_refusal(channel)
        else:
            change.note(operation, "attempt.ended_late", self.actor, **self.facts)

    def _record_performed(self) -> None:
        """An action's own error is a known outcome, and shows that the channel works. So no admin is called."""
        change, operation, attempt, facts = self.change, self.operation, self.attempt, self.facts
        receipt: dict[str, Any] = {"remote_id": attempt.remote_id, "reply": attempt.reply}
        if self.outcome.value is not None:
            receipt["result"] = exact.dumps(self.outcome.value).decode()  # a JSON column would round numbers
        if self.outcome.with_error:
            receipt |= {"status": RAN_WITH_ERROR, "failed": True}
            facts = facts | {"with_error": True}
        succeed(change, self.gate, operation, attempt, receipt, self.actor, facts)
        if self.outcome.with_error and operation.ran_with_error:
            operation.set_cause(detail=attempt.detail)
        end_call(change, operation, attempt.route, Verdict.DONE)

    def _record_refusal(self, channel: Channel) -> None:
        """The attempt certainly had no effect. What follows is a wait, the fallback, or failure."""
        change, operation, verdict, said = self.change, self.operation, self.outcome.verdict, self.attempt.detail
        if not operation.in_doubt:
            operation.set_cause(detail=said)
        if not verdict.retryable:
            end_call(change, operation, channel.name, verdict, said)
            doubt.fail(change, operation, reason(Code.REFUSED, said=said), self.actor, **self.facts)
            return
        upstream = change.upstream(channel.name)
        upstream.detail = said
        is_trial = upstream.trial == str(operation.id)
        is_free = is_trial or verdict.throttled
        if is_free:
            self._waive(channel, is_trial)
        wait = self._wait(channel, upstream)
        limit = operation.retry_blocked or claims.limit_reached(change, operation, channel, wait)
        # The first attempts make one logical call. Whatever waits longer leaves its slot to the next in line.
        used, allowed = operation.attempts_used, channel.config.retry.attempts
        if is_trial or (not is_free and (used == allowed or (limit and used < allowed))):
            end_call(change, operation, channel.name, verdict)
        is_spent = limit or (not is_free and used >= allowed)
        if is_spent and (fallback := claims.fallback_for(self.gate, operation, channel)):
            sending.divert(change, operation, fallback, self.actor, **self.facts)
        elif limit:
            doubt.fail(change, operation, limit | {"said": said}, self.actor, **self.facts)
        else:
            sending.wait_to_retry(change, operation, wait, self.actor, **self.facts)
            # So an outage opens the breaker before the whole backlog has spent its attempts.
            operation.holds_slot = not is_free and not is_spent

    def _waive(self, channel: Channel, is_trial: bool) -> None:
        """The attempt only showed that the channel is not ready, so it costs the operation nothing."""
        operation = self.operation
        operation.attempts_waived += 1
        if operation.run:
            budget.refund(budget.run(self.change, (operation.agent_id, operation.run)), channel.config.cost)
        # The rest of the backlog waits with no deadline running, and this one was merely first in line.
        if (is_trial or self.outcome.verdict == Verdict.OVER_QUOTA) and not channel.config.retry.states("deadline"):
            operation.deadline_at = None

    def _wait(self, channel: Channel, upstream: Upstream) -> float:
        """Never less than the remote asked for."""
        operation, outcome = self.operation, self.outcome
        if outcome.verdict.throttled:
            health.hold(self.change, upstream, channel.config, outcome, channel.config.concurrency)
        elif not channel.waits_out_outages:
            return retry.wait_after(channel.config.retry, operation.attempts_used, outcome)
        if outcome.verdict == Verdict.OVER_QUOTA and operation.deadline_at is None:
            return 0  # the channel's hold does the waiting, and a fallback may step in at once
        # Its own wait grows too, so one that the remote singles out does not hold up the others.
        own_wait = retry.short_backoff(channel.config, operation.attempts - operation.attempts_before)
        return max(own_wait, outcome.retry_after or 0)

    def _ends_doubt(self) -> bool:
        """Whether this result, which came after its lease, leaves no earlier attempt that may have taken effect."""
        operation, attempt = self.operation, self.attempt
        if attempt.doubtful or attempt.request_id != operation.request_id or claims.attempts_may_be_missing(operation):
            return False
        self.change.flush()
        return all(sending.is_in_flight(operation, other) for other in operation.doubtful_attempts())

    def _record_late_refusal(self, channel: Channel) -> None:
        """A known result wins over the doubt that its silence caused, and over what an admin guessed meanwhile."""
        change, operation, attempt = self.change, self.operation, self.attempt
        if operation.state == State.UNKNOWN:
            doubt.lift(operation)
            operation.verdict = attempt.verdict
            self._record_refusal(channel)
            return
        change.note(operation, "attempt.ended_late", self.actor, **self.facts)
        if operation.state in (State.APPROVED, State.SENDING):
            doubt.lift(operation)
        elif operation.state == State.ABANDONED:
            operation.set_cause(reason(Code.REFUSED_AFTER_ALL, said=attempt.detail))
            doubt.ask_for_attention(change, operation, self.actor)
        elif operation.state == State.SENT and _only_an_admin_said_so(operation):
            doubt.fail_after_sending(change, operation, "refused", attempt.detail, self.actor)


def end_call(change: Change, operation: Operation, route: str, verdict: Verdict, detail: str = "") -> None:
    """Tell the breaker how a logical call ended."""
    if channel := config().routes.get(route):
        counted = (operation.doubt_at or 0) > operation.attempts_before  # a safe repeat is the same logical call
        upstream = change.upstream(route)
        if detail and verdict.blames_remote:
            upstream.detail = detail
        health.leave(change, upstream, channel.config.breaker, str(operation.id), verdict, counted=counted)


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
    end_call(change, operation, operation.route, Verdict.UNKNOWN, operation.detail or describe(operation.cause))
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
        receipt["request_id"] = attempt.request_id
        doubt.confirm(change, operation, receipt, actor, route=attempt.route, **facts)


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
