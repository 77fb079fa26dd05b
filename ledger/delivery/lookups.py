"""Settles unknown sends without a person: look it up; else repeat it if that is safe; else leave it to an admin."""

from dataclasses import dataclass
from datetime import datetime

from adapters.outcome import Finding, Presence
from content.masking import excerpt
from ledger.calls import retry
from ledger.config import Channel, config
from ledger.delivery import repeats, results
from ledger.gate import Gate
from ledger.models import Operation, with_versions
from ledger.reasons import Code, reason
from ledger.states import State
from ledger.transitions import Change, doubt, sending
from ledger.transitions.change import SYSTEM

AT_ONCE = 8  # per channel and worker
MAX_LOOKUPS = 100  # with the growing waits, about a day
FIRST_WAIT = 0.5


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
    _repeat_if_safe(change, operation, search.channel, absent_at=search.began_at if absent else None)


def _repeat_if_safe(change: Change, operation: Operation, channel: Channel, absent_at: datetime | None) -> None:
    if operation.state != State.UNKNOWN or operation.retry_blocked or operation.expires_at <= change.now:
        return
    doubtful = operation.doubtful_attempts()
    used = operation.attempts_used
    if channel.waits_out_outages:
        used = sum(attempt.number > operation.attempts_before for attempt in doubtful)
    if retry.exhausted(channel.config.retry, used, 0, repeats.time_left(change, operation)):
        return
    proven_from = repeats.absence_counts_from(doubtful, channel)
    if absent_at and proven_from and absent_at >= proven_from:
        doubt.repeat(change, operation, SYSTEM, because="absent")
    elif repeats.key_protects(operation, channel, change.now):
        doubt.repeat(change, operation, SYSTEM, because="key")
    elif absent_at and proven_from:
        operation.look_up_at = min(operation.look_up_at or proven_from, proven_from)
