"""Asks the remote: about an unknown send, to settle it without a person, and about a sent one that may still fail."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from adapters.outcome import Bounce, Finding, Outcome, Presence, Report
from content.masking import excerpt, one_line
from ledger.calls import retry
from ledger.config import Channel, config
from ledger.delivery import claims, results
from ledger.delivery.claims import Gate
from ledger.models import Attempt, Operation, with_versions
from ledger.reasons import Code, reason
from ledger.states import State
from ledger.transitions import Change, doubt, sending
from ledger.transitions.change import SYSTEM

AT_ONCE = 8  # per channel and worker
MAX_LOOKUPS = 100  # with the growing waits, about a day
FIRST_WAIT = 0.5
MAX_QUOTED = 3
MAX_FOLLOW_UPS = 11  # with waits that triple, about a day


@dataclass(frozen=True)
class Search:
    operation: Operation
    channel: Channel
    began_at: datetime


def can_look_up(operation: Operation) -> bool:
    """A changed destination is another place, where finding nothing would mean nothing."""
    channel = config().routes.get(operation.route)
    first = config().routes.get(operation.channel)
    return bool(channel and first and channel.adapter.lookup() and first.destination == operation.current.destination)


def claim(change: Change, channel: Channel, room: int) -> list[Search]:
    due = Operation.objects.due_for_look_up(channel.name, change.now)[:room]
    searches = []
    for operation in with_versions(change.lock(due)):
        if can_look_up(operation):
            searches.append(start(change, operation, channel))
        else:
            operation.look_up_at = None
            _repeat_if_safe(change, operation, channel, absent_at=None)
    return searches


def start(change: Change, operation: Operation, channel: Channel) -> Search:
    """If no answer is recorded in time, another worker asks again."""
    operation.look_up_at = change.later(min(channel.config.retry.timeout + sending.GRACE, config().lease))
    return Search(operation, channel, change.now)


def record(change: Change, gate: Gate, search: Search, finding: Finding, actor: str) -> None:
    asked = search.operation
    operation = change.operation(asked.id)
    if finding.presence == Presence.FOUND and operation.version != asked.version:
        results.hold_newer_version(change, gate, operation, asked.version, actor, shown_by="lookup")
    elif finding.presence == Presence.FOUND and operation.state != State.SENT:
        receipt = {
            "request_id": asked.request_id,
            "remote_id": excerpt(finding.remote_id, 500),
            "reply": excerpt(finding.reply),
        }
        doubt.confirm(change, operation, receipt, actor, route=asked.route, shown_by="lookup")
    elif operation.look_up_at and not operation.final and operation.attempts == asked.attempts:
        _still_unknown(change, operation, search, finding, actor)


def _still_unknown(change: Change, operation: Operation, search: Search, finding: Finding, actor: str) -> None:
    absent = finding.presence == Presence.ABSENT
    found = reason(Code.ABSENT)
    if not absent:
        found = reason(Code.NO_ANSWER, detail=excerpt(finding.detail, 1000))
    if not operation.finding or operation.finding["code"] != found["code"]:
        change.note(operation, "lookup.made", actor, presence=finding.presence.value)
    operation.finding = found
    operation.lookups += 1
    wait = max(retry.backoff(FIRST_WAIT, operation.lookups), min(finding.retry_after or 0, retry.MAX_HOLD))
    operation.look_up_at = change.later(wait)
    # Whatever left before a restore has arrived by now, so one answer is enough for what only waits for review.
    if operation.lookups >= MAX_LOOKUPS or (absent and operation.state != State.UNKNOWN):
        operation.look_up_at = None
    absent_at = search.began_at if absent and finding.conclusive else None
    _repeat_if_safe(change, operation, search.channel, absent_at)


def _repeat_if_safe(change: Change, operation: Operation, channel: Channel, absent_at: datetime | None) -> None:
    if operation.state != State.UNKNOWN or operation.retry_blocked or operation.expires_at <= change.now:
        return
    doubtful = operation.doubtful_attempts()
    used = operation.attempts_used
    if channel.waits_out_outages:
        used = sum(attempt.number > operation.attempts_before for attempt in doubtful)
    if retry.exhausted(channel.config.retry, used, 0, claims.time_left(change, operation)):
        return
    proven_from = claims.absence_counts_from(doubtful, channel)
    if absent_at and proven_from and absent_at >= proven_from:
        doubt.repeat(change, operation, SYSTEM, because="absent")
    elif claims.key_protects(operation, channel, change.now):
        doubt.repeat(change, operation, SYSTEM, because="key")
    elif absent_at and proven_from:
        operation.look_up_at = min(operation.look_up_at or proven_from, proven_from)


def record_posted(change: Change, gate: Gate, route: str, request_id: str, report: Report) -> bool:
    """False if no attempt had that request id."""
    attempt = Attempt.objects.filter(request_id=request_id, route=route).order_by("number").last()
    if attempt is None:
        return False
    operation = change.operation(attempt.operation_id)
    if operation.state != State.SENT or attempt.version != operation.version:
        receipt = {"remote_id": excerpt(report.remote_id, 500)}
        results.succeed(change, gate, operation, attempt, receipt, f"provider:{route}", {"shown_by": "report"})
    if attempt.version == operation.version:
        _apply(change, operation, report)
    return True


def record_bounces(
    change: Change, gate: Gate, attempt: Attempt, bounces: Sequence[Bounce], recipients: int
) -> list[Bounce]:
    """`bounces` name different recipients of the attempt's version, which has so many. Returns those that are news.

    Whoever got the mail can forge a report. So one only ever shows that the mail left, and never frees it to go again.
    """
    operation = change.operation(attempt.operation_id)
    actor = f"provider:{attempt.route}"
    if attempt.version != operation.version:
        if len(bounces) < recipients and attempt.version not in (operation.delivered_versions or ()):
            results.hold_newer_version(change, gate, operation, attempt.version, actor, shown_by="report")
        return list(bounces)
    if operation.state != State.SENT:
        results.succeed(change, gate, operation, attempt, {}, actor, {"shown_by": "report"})
    receipt = operation.receipt or {}
    bounced = list(receipt.get("bounced", ()))
    known = {each["address"] for each in bounced}
    new = [bounce for bounce in bounces if bounce.address not in known]
    if not new:
        return []
    bounced += [{"address": each.address, "status": each.status, "reason": one_line(each.reason, 300)} for each in new]
    operation.receipt = receipt | {"bounced": bounced, "not_bounced": recipients - len(bounced)}
    facts: dict[str, object] = {"bounced": len(new)}
    if not operation.failed_after_sending:
        facts["status"] = "bounced"  # which the charts count as a failure, so only once
    operation.receipt |= {"status": "bounced", "failed": True}
    operation.set_cause(detail=_who_did_not_get_it(bounced))
    operation.look_up_at = None
    doubt.ask_for_attention(change, operation, actor, **facts)
    change.moved = True
    return new


def _who_did_not_get_it(bounced: Sequence[dict[str, str]]) -> str:
    """The addresses come first, since a notice shortens this. The receipt has every reason."""
    named = ", ".join(f"{each['address']} ({each['status']})" for each in bounced)
    reasons = list(dict.fromkeys(each["reason"] for each in bounced if each["reason"]))
    quotes = [f"A report says: “{reason}”." for reason in reasons[:MAX_QUOTED]]
    return " ".join([f"It did not reach {named}.", *quotes])


def claim_follow_up(change: Change, channel: Channel) -> list[Search]:
    searches = []
    for operation in change.lock(Operation.objects.due_for_follow_up(channel.name, change.now)[:1]):
        if channel.adapter.follows_up:
            searches.append(start(change, operation, channel))
        else:
            operation.look_up_at = None
    return searches


def record_asked(change: Change, search: Search, answer: Report | Outcome) -> None:
    operation = change.operation(search.operation.id)
    if operation.look_up_at is None:  # a posted report came first
        return
    change.moved = True  # what follows it may now go
    if isinstance(answer, Outcome) and answer.verdict.throttled:
        operation.look_up_at = change.later(min(answer.retry_after or doubt.FIRST_FOLLOW_UP, retry.MAX_HOLD))
        return
    operation.lookups += 1
    operation.look_up_at = change.later(min(doubt.FIRST_FOLLOW_UP * 3**operation.lookups, retry.MAX_HOLD))
    if isinstance(answer, Report):
        _apply(change, operation, answer)
    if operation.lookups >= MAX_FOLLOW_UPS or (isinstance(answer, Outcome) and not answer.verdict.retryable):
        operation.look_up_at = None


def _apply(change: Change, operation: Operation, report: Report) -> None:
    """Reports come out of order and more than once; a failure is never overwritten."""
    if not operation.receipt or operation.failed_after_sending:
        return
    status, actor = excerpt(report.status, 100), f"provider:{operation.route}"
    if report.failed:
        detail = excerpt(report.detail or f"The provider reports it as {status}.", 1000)
        doubt.fail_after_sending(change, operation, status, detail, actor)
    elif operation.receipt.get("status") != status:
        operation.receipt = operation.receipt | {"status": status}
        change.note(operation, "delivery.reported", actor, status=status)
    if report.final:
        operation.look_up_at, change.moved = None, True
