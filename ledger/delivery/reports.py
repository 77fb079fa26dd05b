"""What a provider says of a send after taking it, whether it posts that or has to be asked."""

from adapters.outcome import Outcome, Report
from content.masking import excerpt
from ledger.calls import retry
from ledger.config import Channel
from ledger.delivery import lookups, results
from ledger.gate import Gate
from ledger.models import Attempt, Operation
from ledger.states import State
from ledger.transitions import Change, doubt

MAX_FOLLOW_UPS = 11  # with waits that triple, about a day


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


def claim(change: Change, channel: Channel) -> list[lookups.Search]:
    searches = []
    for operation in change.lock(Operation.objects.due_for_follow_up(channel.name, change.now)[:1]):
        if channel.adapter.follows_up:
            searches.append(lookups.start(change, operation, channel))
        else:
            operation.look_up_at = None
    return searches


def record_asked(change: Change, search: lookups.Search, answer: Report | Outcome) -> None:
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
